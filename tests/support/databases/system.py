"""The shell and tools of the real images, taken from this machine. Scripts that pass on busybox can fail on these."""

import shutil
from pathlib import Path

from trimtab.local import images

PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/bin"

_EVERYWHERE = """
[ awk base64 basename bash cat chgrp chmod chown chroot cp cut date dd df dirname du echo env expr false find getent
grep head id ln ls md5sum mkdir mkfifo mktemp mv nproc od printenv printf pwd readlink realpath rm rmdir sed seq
sha256sum sleep sort stat sync tail tee test timeout touch tr true uname uniq wc whoami xargs
"""
_ONLY_DEBIAN = "cmp diff hostname setpriv tar"

GOSU = {
    "/usr/local/bin/gosu": b"""#!/bin/sh
user=$1; shift
HOME=$(getent passwd "${user%:*}" | cut -d: -f6) exec chroot --userspec="$user" --skip-chdir / "$@"
"""
}


def _found(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    assert path, f"the database images need {name}, which this machine does not have"
    return Path(path)


def _system(shell, names):
    tools = images.installed(map(_found, names.split()))
    return tools | {"/bin/sh": _found(shell), "/usr/bin/env": images.Link("/bin/env")}


def debian():
    return _system("dash", _EVERYWHERE + _ONLY_DEBIAN)


def oracle_linux():
    return _system("bash", _EVERYWHERE)


def account(name, home):
    return {
        "/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{name}:x:999:999::{home}:/bin/sh\n".encode(),
        "/etc/group": f"root:x:0:\n{name}:x:999:\n".encode(),
    }
