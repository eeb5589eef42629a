"""What the services' images and pods have in common."""

from tests.support.databases import manifests, system
from tests.support.databases.bitnami import common
from trimtab import programs
from trimtab.local import images


def installed(at, *names):
    return images.installed(map(programs.find, names), at)


def account(name, number):
    return {
        "/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{name}:x:{number}:{number}::/nonexistent:/bin/false\n".encode(),
        "/etc/group": f"root:x:0:\n{name}:x:{number}:\n".encode(),
    }


def bitnami_image(tag, archive, program, files, folders, **options):
    """`folders` are those under /opt/bitnami that are on PATH."""
    path = ":".join([*(f"/opt/bitnami/{folder}" for folder in folders), system.PATH])
    env = {"PATH": path, "HOME": "/", "BITNAMI_APP_NAME": program}
    return images.build(tag, archive, files=system.debian() | files, env=env, user=str(common.USER), **options)


def bitnami_pod(*writable, **container):
    """The fields of a Service that runs as Bitnami's charts run it: it can write only to these folders."""
    mounts = [manifests.mount("empty-dir", path, path.strip("/").replace("/", "-")) for path in writable]
    return {
        "container_fields": {"securityContext": common.CONFINED, "volumeMounts": mounts} | container,
        "pod_fields": {
            "volumes": [{"name": "empty-dir", "emptyDir": {}}] if writable else [],
            "securityContext": {"fsGroup": common.USER},
            "automountServiceAccountToken": False,
        },
    }
