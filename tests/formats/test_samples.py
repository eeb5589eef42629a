"""KubeBlocks' own configuration files."""

import pytest

from tests.formats.support import editor, values
from tests.support import samples

pytestmark = samples.needed

FILES = [("postgresql", "pg14.conf"), ("properties", "pg14.conf"), ("redis", "redis.conf"), ("ini", "wesql.cnf")]


def sample(file):
    return (samples.ROOT / "reconfigure" / "configs" / file).read_bytes().decode()


@pytest.mark.parametrize(("name", "file"), FILES)
def test_each_parameter_is_changed_on_its_own_line_only(name, file):
    text = sample(file)
    for key, setting in editor(name).read(text).items():
        if not key.startswith("["):
            edited = editor(name).set(text, key, "7 7 7")
            pairs = enumerate(zip(text.split("\n"), edited.split("\n"), strict=True), 1)
            assert [number for number, (old, new) in pairs if old != new] == [setting.line]
            assert values(name, edited) == values(name, text) | {key: "7 7 7"}


def test_properties_treats_a_postgresql_file_as_postgresql_does():
    text = sample("pg14.conf")
    assert values("properties", text) == values("postgresql", text)
    for parameter, value in [("work_mem", "64MB"), ("search_path", '"$user", it\'s'), ("new", "'a b'"), ("new", "1")]:
        assert editor("properties").set(text, parameter, value) == editor("postgresql").set(text, parameter, value)
