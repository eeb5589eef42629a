"""Which ConfigMap takes the place of which."""

import pytest

from trimtab.changes.sources import renames


@pytest.mark.parametrize(
    ("old", "new", "kept", "expected"),
    [
        pytest.param("conf-a/x", "conf-b/x conf-b/y", "", {"conf-b": "conf-a"}, id="by a file in common"),
        pytest.param("app-conf/x", "app-scripts/y", "", {}, id="and not by their names"),
        pytest.param("a/x", "a/x b/x", "", {}, id="one that stays is not replaced"),
        pytest.param("a/x", "b/x", "a", {}, id="even if it is empty now"),
        pytest.param("web-1/x log-1/x", "log-2/x web-2/x", "", {"web-2": "web-1", "log-2": "log-1"}, id="the nearest"),
        pytest.param("web-1/x", "log-1/x web-2/x", "", {"web-2": "web-1"}, id="each only once"),
    ],
)
def test_a_config_map_replaces_another(old, new, kept, expected):
    assert renames.find(dict.fromkeys(old.split(), ""), dict.fromkeys(new.split(), ""), kept.split()) == expected
