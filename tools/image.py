"""Build the Dockerfile with buildah and no registry: `python -m tools.image ARCHIVE`.

Its base images are stand-ins, made here under the same names. They live in a store of their own, so that no other
build can take them for the real ones.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from trimtab import programs
from trimtab.errors import TrimtabError
from trimtab.local import images, operator_image

ROOT = Path(__file__).parents[1]
STORE = programs.cache() / "buildah"

_PYTHON = re.compile(r"(?:.*/)?python:(?P<version>[\d.]+)-slim-(?P<release>\w+)")
_OWN_AUTHORITIES = "usr/local/share/ca-certificates"


def build(archive: Path) -> None:
    if os.geteuid() != 0 or not all(map(shutil.which, ("buildah", "debootstrap"))):
        raise TrimtabError("This needs root, buildah and debootstrap. With a registry at hand, use `docker build .`")
    text = (ROOT / "Dockerfile").read_text()
    stages = re.findall(r"^FROM (\S+)(?: AS (\S+))?$", text, re.MULTILINE)
    copied = dict(re.findall(r"^COPY --from=(\S+) (\S+)", text, re.MULTILINE))
    for name, stage in stages:
        if name in _buildah("images", "--format", "{{.Name}}:{{.Tag}}", capture=True).split():
            continue
        with tempfile.TemporaryDirectory(dir=STORE) as scratch:
            if python := _PYTHON.fullmatch(name):
                _python_base(name, python["version"], python["release"], Path(scratch))
            else:
                _program_base(name, programs.find(stage), copied[stage], Path(scratch))
    _build(f"docker.io/library/{operator_image.IMAGE}", ROOT)
    archive.parent.mkdir(parents=True, exist_ok=True)
    archive.unlink(missing_ok=True)  # buildah refuses to replace one
    _buildah("push", "--quiet", operator_image.IMAGE, f"docker-archive:{archive}:{operator_image.IMAGE}")
    _buildah("rmi", "--prune", capture=True)
    print(f"{archive}: {operator_image.IMAGE}, {archive.stat().st_size / 1e6:.0f} MB")


def _program_base(name: str, program: Path, path: str, scratch: Path) -> None:
    archive = images.build(name, scratch / "image.tar", files={path: program}, shell=False)
    _buildah("pull", "--quiet", f"docker-archive:{archive}", capture=True)


def _python_base(name: str, version: str, release: str, scratch: Path) -> None:
    """Debian's own Python, set up as the official image's is: `python` is on PATH, and pip may install."""
    root = scratch / "root"
    packages = f"python{version},python3-pip,ca-certificates,netbase,tzdata"
    # In a mount namespace, so that an interrupted run leaves no /proc mounted in the folder.
    _run("unshare", "--mount", "debootstrap", "--variant=minbase", f"--include={packages}", release, root)
    (root / "usr/local/bin/python").symlink_to(f"/usr/bin/python{version}")
    (root / f"usr/lib/python{version}/EXTERNALLY-MANAGED").unlink()
    for unwanted in ("dev", "var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/man", "usr/share/locale"):
        shutil.rmtree(root / unwanted)
        (root / unwanted).mkdir()
    # Behind a proxy that inspects TLS, pip and uv have to trust whom this machine trusts.
    if Path("/", _OWN_AUTHORITIES).is_dir():
        shutil.copytree(Path("/", _OWN_AUTHORITIES), root / _OWN_AUTHORITIES, dirs_exist_ok=True)
    (root / "etc/uv").mkdir()
    (root / "etc/uv/uv.toml").write_text("system-certs = true\n")
    (scratch / "Dockerfile").write_text(
        "FROM scratch\nCOPY root /\n"
        "ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8\n"
        "RUN update-ca-certificates\n"
    )
    _build(name, scratch)


def _build(name: str, context: Path) -> None:
    # chroot needs no container runtime, and sets up no network on the host.
    _buildah("build", "--pull-never", "--isolation=chroot", "--tag", name, context)


def _buildah(*arguments: str | Path, capture: bool = False) -> str:
    return _run("buildah", "--root", STORE / "images", "--runroot", STORE / "run", *arguments, capture=capture)


def _run(*command: str | Path, capture: bool = False) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE if capture else sys.stderr, text=True)
    if result.returncode:
        raise TrimtabError(f"`{' '.join(map(str, command))}` failed; its own message is above")
    return result.stdout or ""


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1] if len(sys.argv) > 1 else "dist/trimtab.tar"))
    except TrimtabError as error:
        sys.exit(str(error))
