import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.clusters import require_real_node
from trimtab import programs
from trimtab.errors import UsageError
from trimtab.local import images


@pytest.mark.real_node
def test_an_image_holds_all_that_its_programs_need(tmp_path: Path) -> None:
    require_real_node()  # for chroot
    files = {"/opt/hello": b"#!/usr/bin/env sh\nrunc --version\n"}
    archive = images.build("tool", tmp_path / "tool.tar", programs=[programs.find("runc")], files=files)
    subprocess.run(["tar", "-xf", archive, "layer.tar"], cwd=tmp_path, check=True)
    subprocess.run(["tar", "-xf", "layer.tar"], cwd=tmp_path, check=True)

    output = subprocess.check_output([programs.find("busybox"), "chroot", tmp_path, "/opt/hello"], env={"PATH": "/bin"})

    assert output.startswith(b"runc version")
    assert images.names(archive) == ["tool:latest"]


@pytest.mark.real_node
def test_the_same_input_gives_the_same_image(tmp_path: Path) -> None:
    require_real_node()
    first, second = (images.build("same:1", tmp_path / name) for name in ("first.tar", "second.tar"))

    assert first.read_bytes() == second.read_bytes()


def test_what_is_no_image_archive_is_refused(tmp_path: Path) -> None:
    (tmp_path / "text").write_text("FROM scratch")
    with tarfile.open(tmp_path / "plain.tar", "w") as tar:
        tar.add(tmp_path / "text", "text")

    for name, message in {"absent": "No such file", "text": "docker save", "plain.tar": "docker save"}.items():
        with pytest.raises(UsageError, match=message):
            images.names(tmp_path / name)
