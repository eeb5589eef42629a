import platform
import subprocess
from pathlib import Path

import pytest

from trimtab import programs


@pytest.mark.skipif(not programs.fetchable(), reason="programs are pinned only on x86-64 Linux")
def test_a_program_has_its_pinned_version_whatever_is_on_the_path(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", "")

    assert programs.KUBERNETES in subprocess.check_output([programs.find("kubectl"), "version", "--client"], text=True)


def test_elsewhere_programs_come_from_the_path_and_all_missing_ones_are_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "etcd").touch(0o755)

    assert programs.find("etcd") == tmp_path / "etcd"
    with pytest.raises(programs.MissingProgramsError, match="Missing kubelet, runc: ") as caught:
        programs.find_all("etcd", "kubelet", "runc")
    assert "trimtab demo --context NAME" in caught.value.advice


@pytest.mark.skipif(not programs.fetchable(), reason="programs are fetched only on x86-64 Linux")
def test_a_failed_fetch_is_explained_and_not_remembered(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("apt-get", "dpkg"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'E: no network' >&2; exit 100\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    for _ in range(2):
        with pytest.raises(programs.MissingProgramsError, match=r"Missing runc: could not fetch it \(E: no network\)"):
            programs.find("runc")
