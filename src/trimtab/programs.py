"""Outside programs, fetched into the user's cache on first use. Nothing is installed system-wide."""

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.errors import TrimtabError

# By default the last minor release that takes both cgroup v1 and Debian 12's containerd.
KUBERNETES = os.environ.get("TRIMTAB_KUBERNETES") or "1.34.3"

# Program: the conda-forge package that has it.
CONDA = {
    "caddy": "caddy==2.11.2",
    "coredns": "coredns==1.8.4",
    "cue": "cue==0.16.1",
    "etcd": "etcd==3.4.16",
    "git": "git==2.56.0",
    "helm": "kubernetes-helm==4.2.0",
    "javac": "openjdk==17.0.18",
    "kube-apiserver": f"kubernetes-server=={KUBERNETES}",
    "kube-controller-manager": f"kubernetes-server=={KUBERNETES}",
    "kube-proxy": f"kubernetes-server=={KUBERNETES}",
    "kube-scheduler": f"kubernetes-server=={KUBERNETES}",
    "kubectl": f"kubernetes-client=={KUBERNETES}",
    "kubelet": f"kubernetes-server=={KUBERNETES}",
    "mvn": "maven==3.9.16",
    "mysql": "mysql-client==9.6.0",
    "mysqld": "mysql-server==9.6.0",
    "postgres": "postgresql==18.4",
    "redis-server": "redis-server==8.8.0",
    "tofu": "opentofu==1.11.5",
    "valkey-server": "valkey-server==9.1.0",
    "vault": "vault==2.0.1",
}

# Program: the Debian packages that have it and its libraries, at the versions of the host's own release.
DEBIAN = {
    "bridge": "containernetworking-plugins",
    "busybox": "busybox",  # in the static build, wget crashes on looking up a name
    "containerd": "containerd",
    "ctr": "containerd",
    "haproxy": "haproxy liblua5.3-0 libopentracing-c-wrapper0 libopentracing1",
    "mariadbd": "mariadb-server-core mariadb-client-core libaio1 liburing2 libnuma1 libedit2 libbsd0 libncurses6",
    "nft": "nftables libnftables1 libnftnl11 libmnl0 libxtables12 libjansson4 libedit2 libbsd0",
    "nginx": "nginx",
    "pgbouncer": "pgbouncer libc-ares2 libevent-2.1-7",
    "prometheus": "prometheus",  # conda-forge has no promtool; this build has no Kubernetes discovery
    "promtool": "prometheus",
    "runc": "runc libseccomp2",
    "ssh": "openssh-client libgssapi-krb5-2 libkrb5-3 libk5crypto3 libkrb5support0 libkeyutils1",
    "tini": "tini",
}

# Where distributions keep CNI plugins, which are never on PATH.
_CNI_DIRECTORIES = ("/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni")


class MissingProgramsError(TrimtabError):
    """Programs are neither on this machine nor to be fetched."""

    advice = ". To take the tour on a cluster that you already have, run `trimtab demo --context NAME`."

    def __init__(self, names: list[str], reason: str) -> None:
        super().__init__(f"Missing {', '.join(names)}: {reason}")
        self.names = names


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "trimtab"


def fetchable() -> bool:
    """Tell whether the pinned programs are built for this machine."""
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def find(name: str) -> Path:
    """Return a program's path. The first call may download it, and blocks meanwhile."""
    return find_all(name)[name]


def own_or_pinned(name: str) -> Path:
    """For a tool that the operator runs: the one on PATH, which the administrator chose, else the pinned one."""
    return Path(shutil.which(name) or find(name))


def conda_prefix(spec: str) -> Path:
    """Return the folder in which a conda-forge package, such as `postgresql==14.23`, is installed."""
    return _once(spec.partition("=")[0], cache() / "conda" / spec.replace("==", "-"), lambda to: _install(spec, to))


def find_all(*names: str) -> dict[str, Path]:
    """Find several programs, so that one error can name all that are missing."""
    found = {name: path for name in names if (path := _locate(name))}
    if missing := [name for name in names if name not in found]:
        where = "with apt, on x86-64 Debian or Ubuntu" if fetchable() else "on x86-64 Linux"
        raise MissingProgramsError(missing, f"not on PATH, and Trimtab can fetch programs only {where}")
    return found


def library_path(*programs: Path) -> str:
    """Return the LD_LIBRARY_PATH under which programs find the libraries that were unpacked with them."""
    unpacked = [root for program in programs for root in program.parents if root.parent == cache() / "debian"]
    return os.pathsep.join(str(path) for root in unpacked for path in root.glob("**/lib/*-linux-gnu"))


def _locate(name: str) -> Path | None:
    if name in CONDA and fetchable():
        return conda_prefix(CONDA[name]) / "bin" / name
    if name in DEBIAN and fetchable() and shutil.which("apt-get") and shutil.which("dpkg"):
        packages = DEBIAN[name].split()
        # These link against the host's C library, so a new release of the host needs its own.
        release = platform.freedesktop_os_release().get("VERSION_ID", "")
        key = hashlib.sha256(f"{release} {packages}".encode()).hexdigest()[:8]
        root = _once(name, cache() / "debian" / f"{packages[0]}-{key}", lambda to: _unpack(packages, to))
        directories = [f"{root}{d}" for d in ("/usr/bin", "/usr/sbin", "/bin", *_CNI_DIRECTORIES)]
    else:
        # iproute2 has a `bridge` too.
        directories = list(_CNI_DIRECTORIES) if name == "bridge" else os.get_exec_path()
    path = shutil.which(name, path=os.pathsep.join(directories))
    return Path(path).absolute() if path else None


def _once(name: str, target: Path, fetch: Callable[[Path], None]) -> Path:
    """Fill `target` unless that was done before. Safe against other processes, and against an interrupted try."""
    complete = target / ".complete"
    if complete.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (target.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(target, ignore_errors=True)
                target.mkdir()
                fetch(target)
                complete.touch()
    except Exception as error:  # rattler's errors share no narrower base
        raise MissingProgramsError([name], f"could not fetch it ({str(error).strip()})") from error
    return target


def _install(spec: str, prefix: Path) -> None:
    import rattler  # slow to import, and needed once in a cache's life

    async def install() -> None:
        gateway = rattler.Gateway(cache_dir=prefix.parent / "repodata")
        records = await rattler.solve(
            ["conda-forge"], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=True)

    print(f"Fetching {spec.replace('==', ' ')} from conda-forge", file=sys.stderr)
    # In a thread of its own, because the caller's may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, install()).result()


def _unpack(packages: list[str], root: Path) -> None:
    print(f"Fetching {packages[0]} with apt", file=sys.stderr)
    lists = root.parent / "lists"
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        config = Path(scratch, "apt.conf")
        # The host's sources and proxies apply. Its update hooks would touch the host's own caches.
        config.write_text(
            f'Dir::State::Lists "{lists}"; Dir::Cache "{scratch}"; APT::Sandbox::User "root";\n'
            'Acquire::Languages "none";\n'
            "#clear APT::Update::Pre-Invoke;\n"
            "#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )

        def run(*argv: str | Path) -> None:
            result = subprocess.run(argv, cwd=scratch, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            if result.returncode:
                raise TrimtabError(result.stderr.strip().rpartition("\n")[2])

        try:
            run("apt-get", "-c", config, "download", *packages)
        except TrimtabError:  # no package lists yet, or stale ones
            run("apt-get", "-c", config, "update")
            run("apt-get", "-c", config, "download", *packages)
        for archive in Path(scratch).glob("*.deb"):
            run("dpkg", "-x", archive, root)
