"""The namespaces that a real node lives in.

The kubelet expects to own a machine, so it gets one: its own processes, mounts, network and cgroups. When PID 1 of
that machine ends, the kernel kills every process in it, and its mounts and links go with them.
"""

import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from trimtab.local import cgroups, linux
from trimtab.local.state import State

NODE_NAME = "trimtab"
NODE_IP = "10.244.0.1"
POD_NETWORK = "10.244.0.0/16"
SERVICE_NETWORK = "10.96.0.0/16"
BRIDGE = "trimtab0"
VAR_LIB = "var/lib"  # in the private folder: what the node sees as /var/lib

# The kubelet would set these for the whole host. It is shown plain files that hold what it wants instead.
_GLOBAL_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_REFUSED = (
    "This machine does not allow a real node ({}). In a container, it takes --privileged. Use `--node simulated`."
)


def run(state: State, init: Callable[[], None]) -> None:
    """Call `init` as PID 1 of a new sandbox. On return, no process is left in it."""
    try:
        linux.unshare(linux.CLONE_NEWPID)
    except OSError as error:
        sys.exit(_REFUSED.format(error))
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        linux.die_with_parent()
        try:
            _enter(state)
        except (OSError, subprocess.CalledProcessError) as error:
            print(_REFUSED.format(error), file=sys.stderr)
        else:
            init()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)  # the caller's clean-up is for the parent to do, from outside


def _enter(state: State) -> None:
    settings = state.read_settings()
    os.umask(0o022)  # pods run as any user; the private folder keeps the host's users out
    cgroups.join(map(Path, settings["cgroups"]))
    linux.unshare(
        linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC | linux.CLONE_NEWCGROUP
    )
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)  # from here on, no mount reaches the host
    _mount_kernel(state)
    _mount_folders(state, keep=[Path(program).parent.parent for program in settings["programs"].values()])
    _cover(state, "/etc/resolv.conf", f"nameserver {NODE_IP}\n")
    _cover(state, "/etc/hosts", f"127.0.0.1 localhost\n{NODE_IP} {NODE_NAME}\n")
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SHARED)  # the kubelet insists
    _set_up_network(settings["programs"]["busybox"])


def _mount_kernel(state: State) -> None:
    v2 = cgroups.is_v2()
    linux.mount("proc", "/proc", "proc")
    for name, value in _GLOBAL_SYSCTLS.items():
        _cover(state, f"/proc/sys/{name}", f"{value}\n")
    linux.unmount("/sys")  # covering it would leave the host's cgroups in the mount table, where runc looks
    linux.mount("sysfs", "/sys", "sysfs")
    if v2:
        linux.mount("cgroup2", cgroups.ROOT, "cgroup2")
        cgroups.delegate(cgroups.ROOT)
        return
    linux.mount("tmpfs", cgroups.ROOT, "tmpfs", options="mode=755")
    for controllers in filter(None, cgroups.memberships()):
        target = cgroups.ROOT / controllers.removeprefix("name=")
        target.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        linux.mount("cgroup", target, "cgroup", options=options)


def _mount_folders(state: State, keep: list[Path]) -> None:
    """Replace the folders that a node writes to, keeping in sight what we need from them (a home in /var/lib, say)."""
    needed = {*keep, state.root, Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parent.parent}
    handles = {path: os.open(path, os.O_PATH) for path in sorted(path.resolve() for path in needed)}
    for name in (VAR_LIB, "var/log"):
        Path(name).mkdir(parents=True, exist_ok=True)  # relative, as the private folder's path may be covered
        linux.mount(name, f"/{name}", flags=linux.MS_BIND)
    linux.mount("tmpfs", "/run", "tmpfs", options="mode=755")
    for path, handle in handles.items():
        if not path.exists():
            path.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{handle}", path, flags=linux.MS_BIND)
        os.close(handle)


def _cover(state: State, path: str, content: str) -> None:
    """Show the sandbox other content in a file of the host's."""
    target = Path(path).resolve()
    if target.is_relative_to("/run"):  # systemd links resolv.conf to there, and our /run is empty
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    if target.exists():
        cover = state.write(f"covers/{target.name}", content)
        cover.chmod(0o644)  # pods on the node's network get a copy, mode and all
        linux.mount(cover, target, flags=linux.MS_BIND)


def _set_up_network(busybox: str) -> None:
    """Make one bridge. With no default route, whatever tries to leave fails at once instead of timing out."""
    socket.sethostname(NODE_NAME)
    for command in (
        "link set lo up",
        f"link add {BRIDGE} type bridge",
        f"link set {BRIDGE} address 02:00:0a:f4:00:01",  # or it changes as pods come and go
        f"link set {BRIDGE} up",
        f"address add {NODE_IP}/16 dev {BRIDGE}",
        f"route add {SERVICE_NETWORK} dev {BRIDGE} src {NODE_IP}",
    ):
        subprocess.run([busybox, "ip", *command.split()], check=True)
