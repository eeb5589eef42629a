from pathlib import Path

import pytest

from trimtab.errors import TrimtabError
from trimtab.local import cgroups


def hierarchy(root: Path, handed_down: dict[str, str]) -> None:
    for path, controllers in handed_down.items():
        (root / path).mkdir(exist_ok=True)
        (root / path / "cgroup.subtree_control").write_text(controllers)


@pytest.mark.parametrize(("in_slice", "expected"), [("cpu memory pids", "user.slice"), ("memory pids", ".")])
def test_version_2_uses_the_nearest_ancestor_with_the_controllers(tmp_path: Path, in_slice: str, expected: str) -> None:
    hierarchy(tmp_path, {".": "cpuset cpu io memory pids", "user.slice": in_slice, "user.slice/session.scope": ""})

    assert cgroups.delegating_ancestor(tmp_path, "/user.slice/session.scope") == tmp_path / expected


def test_controllers_that_the_host_does_not_hand_down_are_asked_for_and_not_taken(tmp_path: Path) -> None:
    hierarchy(tmp_path, {".": "memory"})

    with pytest.raises(TrimtabError, match=r"echo \+cpu \+memory \+pids"):
        cgroups.delegating_ancestor(tmp_path, "/")

    assert (tmp_path / "cgroup.subtree_control").read_text() == "memory"
