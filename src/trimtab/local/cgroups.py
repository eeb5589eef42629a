"""A real node's own branch of the host's cgroups, version 1 or 2."""

import contextlib
import errno
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from trimtab.errors import TrimtabError

ROOT = Path("/sys/fs/cgroup")
_NEEDED = {"cpu", "memory", "pids"}


def is_v2(root: Path = ROOT) -> bool:
    return (root / "cgroup.controllers").exists()


def memberships() -> dict[str, str]:
    """Map each hierarchy's controllers ("cpu,cpuacct"; "" for version 2) to this process's cgroup in it."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}


def choose(name: str) -> list[Path]:
    """Say where the node's cgroups belong: as close under the caller's own as can be, so that its limits hold."""
    own = memberships()
    if is_v2():
        return [delegating_ancestor(ROOT, own[""]) / name]
    chosen = []
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        top, mount_point, kind, options = fields[3], Path(fields[4]), fields[-3], set(fields[-1].split(","))
        if kind == "cgroup" and mount_point.parent == ROOT:
            path = next(path for controllers, path in own.items() if set(controllers.split(",")) <= options)
            chosen.append(mount_point / PurePosixPath(path).relative_to(top) / name)
    if not chosen:
        raise TrimtabError(f"A real node needs cgroups, and {ROOT} has none. Use `--node simulated`.")
    return list(dict.fromkeys(chosen))


def delegating_ancestor(root: Path, own: str) -> Path:
    """Find the nearest version 2 cgroup that hands down the controllers we need. One that holds processes cannot."""
    relative = Path(own.lstrip("/"))
    for candidate in (root / path for path in (relative, *relative.parents)):
        if set((candidate / "cgroup.subtree_control").read_text().split()) >= _NEEDED:
            return candidate
    raise TrimtabError(
        "A real node needs the cpu, memory and pids cgroup controllers, and no cgroup above this process hands them "
        f"down. Enable them with `echo +cpu +memory +pids > {root}/cgroup.subtree_control`, or use `--node simulated`."
    )


def join(cgroups: Iterable[Path]) -> None:
    """Make the cgroups and move this process into them."""
    for cgroup in cgroups:
        cgroup.mkdir()
        if not is_v2():
            for name in ("cpuset.cpus", "cpuset.mems"):  # a new cpuset is empty, and so takes no process
                if (cgroup / name).exists():
                    (cgroup / name).write_text((cgroup.parent / name).read_text())
        (cgroup / "cgroup.procs").write_text("0")


def delegate(cgroup: Path) -> None:
    """Hand all of a version 2 cgroup's controllers to its children, for which this process has to leave it."""
    join([cgroup / "node"])
    controllers = (cgroup / "cgroup.controllers").read_text().split()
    (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))


def remove(cgroups: Iterable[Path]) -> None:
    """Remove cgroups and all below them. Their processes must be dead or dying."""
    deadline = time.monotonic() + 30
    for cgroup in cgroups:
        while cgroup.exists():
            try:
                with contextlib.suppress(FileNotFoundError):
                    remove(child for child in cgroup.iterdir() if child.is_dir())
                    cgroup.rmdir()
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    raise TrimtabError(f"Cannot remove the cgroup {cgroup}: {error.strerror}.") from error
                time.sleep(0.05)
