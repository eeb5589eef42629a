"""Container images made from programs on this machine, for a node that can reach no registry."""

import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from trimtab.errors import TrimtabError, UsageError
from trimtab.programs import cache, find, library_path

BUSYBOX = "busybox:1.35"  # on every real node, and a public image too, so manifests that use it run anywhere

_BASE_FILES = {
    "/etc/passwd": b"root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n",
    "/etc/group": b"root:x:0:\nnogroup:x:65534:\n",
    "/etc/nsswitch.conf": b"hosts: files dns\n",
}
_BASE_DIRECTORIES = {"/tmp": 0o1777, "/root": 0o755, "/home": 0o755, "/var/www": 0o755}


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


@dataclass(frozen=True)
class Link:
    target: str


Content = bytes | Path | Folder | Link


def build(
    name: str,
    archive: Path,
    *,
    programs: Iterable[Path] = (),
    files: Mapping[str, Content] | None = None,
    entrypoint: Sequence[str] = (),
    command: Sequence[str] = ("sh",),
    env: Mapping[str, str] | None = None,
    stop_signal: str = "SIGTERM",
    user: str = "",
    workdir: str = "",
    shell: bool = True,
) -> Path:
    """Write an image as `docker save` would, and return `archive`. The same input gives the same bytes.

    The image holds `programs` in /bin, the libraries they link, and busybox unless `files` brings a shell or
    `shell` is false. `files` maps paths in the image to their content, or to a file or folder to copy.
    """
    with tempfile.TemporaryFile() as layer:
        with tarfile.open(fileobj=layer, mode="w") as tar:
            _fill(_Layer(tar), programs, files or {}, shell)
        layer.seek(0)
        config = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
            "config": {
                "Entrypoint": list(entrypoint),
                "Cmd": list(command),
                "Env": [f"{k}={v}" for k, v in {"PATH": "/bin", **(env or {})}.items()],
                "StopSignal": stop_signal,
                "User": user,
                "WorkingDir": workdir,
            },
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.file_digest(layer, 'sha256').hexdigest()}"]},
        }
        tag = name if ":" in name.rpartition("/")[2] else f"{name}:latest"
        manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
        with tarfile.open(archive, "w") as tar:
            _add(tar, "manifest.json", io.BytesIO(json.dumps(manifest).encode()))
            _add(tar, "config.json", io.BytesIO(json.dumps(config).encode()))
            _add(tar, "layer.tar", layer)
    return archive


def names(archive: Path) -> list[str]:
    """Read the names of the images in an archive, which must have some."""
    try:
        with tarfile.open(archive, "r:") as tar:
            manifest = json.load(tar.extractfile("manifest.json") or io.BytesIO())
        tags = [tag for image in manifest for tag in image["RepoTags"] or ()]
    except OSError as error:
        raise UsageError(f"Cannot read {archive}: {error.strerror}.") from error
    except (tarfile.TarError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{archive} is not an uncompressed image archive, as `docker save` writes.") from error
    if not tags:
        raise UsageError(f"The images in {archive} have no name. Save them by name and tag, not by ID.")
    return tags


class _Layer:
    """A file system in a tar. The first entry for a path stands."""

    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self._paths = {"/"}

    def directory(self, path: str, mode: int = 0o755) -> None:
        self._special(path, tarfile.DIRTYPE, mode)

    def link(self, path: str, target: str) -> None:
        self._special(path, tarfile.SYMTYPE, 0o777, target)

    def copy(self, path: str, source: Content) -> None:
        if isinstance(source, Folder):
            self.directory(path, source.mode)
        elif isinstance(source, Link):
            self.link(path, source.target)
        elif isinstance(source, Path) and source.is_dir():
            self.directory(path)
            for child in sorted(source.iterdir()):
                self.copy(f"{path}/{child.name}", child)
        elif name := self._claim(path):
            executable = source.startswith(b"#!") if isinstance(source, bytes) else os.access(source, os.X_OK)
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as content:
                _add(self._tar, name, content, 0o755 if executable else 0o644)

    def _special(self, path: str, kind: bytes, mode: int, target: str = "") -> None:
        if name := self._claim(path):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, mode, target
            self._tar.addfile(entry)

    def _claim(self, path: str) -> str | None:
        absolute = PurePosixPath("/", path)
        if str(absolute) in self._paths:
            return None
        self._paths.add(str(absolute))
        self.directory(str(absolute.parent))
        return str(absolute).lstrip("/")


def _fill(layer: _Layer, programs: Iterable[Path], files: Mapping[str, Content], shell: bool) -> None:
    for path, mode in _BASE_DIRECTORIES.items():
        layer.directory(path, mode)
    for path, content in {**_BASE_FILES, **installed(programs), **files}.items():
        layer.copy(path, content)
    if shell and "/bin/sh" not in files:
        _add_busybox(layer)


def _add_busybox(layer: _Layer) -> None:
    busybox = find("busybox")
    for path, content in installed([busybox]).items():
        layer.copy(path, content)
    for applet in subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split():
        layer.link(f"/bin/{applet}", "busybox")
    layer.link("/usr/bin/env", "/bin/busybox")


def installed(programs: Iterable[Path], at: str = "/bin") -> dict[str, Content]:
    """The files that an image needs to have these programs in the folder `at`."""
    files: dict[str, Content] = {}
    for program in programs:
        files = {f"{at}/{program.name}": program, **libraries(program, at), **files}
    return files


def libraries(program: Path, at: str = "/bin") -> dict[str, Path]:
    """Map where a program will look for each library, once it is in the folder `at`, to where the library is now."""
    program = program.resolve()
    env = os.environ | {"LD_LIBRARY_PATH": unpacked} if (unpacked := library_path(program)) else None
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, env=env).stdout  # fails if it is static
    if missing := re.findall(r"(\S+) => not found", listing):
        raise TrimtabError(f"{program} needs {', '.join(missing)}, which this machine does not have.")
    paths = re.findall(r"^\s*(?:\S+ => )?(/.*) \(0x", listing, re.MULTILINE)

    def in_image(path: str) -> str:
        # A library that was unpacked with a Debian program goes where its package would put it.
        path = re.sub(rf"^{re.escape(str(cache()))}/debian/[^/]+", "", path)
        # A conda program finds its own libraries in ../lib, wherever it is.
        return os.path.normpath(path.replace(f"{program.parent}/../", f"{at}/../"))

    return {in_image(path): Path(path) for path in paths}


def _add(tar: tarfile.TarFile, name: str, content: IO[bytes], mode: int = 0o644) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = content.seek(0, os.SEEK_END), mode
    content.seek(0)
    tar.addfile(entry, content)
