"""What Bitnami's images and charts have in common."""

from tests.support.databases import manifests, system
from trimtab.local import images

USER = 1001  # it has no name in the image
_PARTS = {"conf": "app-conf-dir", "etc": "app-conf-dir", "tmp": "app-tmp-dir", "logs": "app-logs-dir"}
CONFINED = {
    "runAsUser": USER,
    "runAsGroup": USER,
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def image(name, archive, program, files, start=None):
    """`start` is the script that the image runs by default."""
    script = f"/opt/bitnami/scripts/{program}/run.sh"
    return images.build(
        name,
        archive,
        files=system.debian() | files | ({script: start} if start else {}),
        command=[script],
        env={"PATH": f"/opt/bitnami/{program}/bin:{system.PATH}", "HOME": "/", "BITNAMI_APP_NAME": program},
        user=str(USER),
    )


def probe(command, period, timeout, failures, delay=0):
    timing = {"periodSeconds": period, "timeoutSeconds": timeout, "failureThreshold": failures}
    return {"exec": {"command": command}, "initialDelaySeconds": delay} | timing


def stateful_set(name, replicas, role, container, volumes, writable):
    """`writable` names the program's folders that are parts of one emptyDir."""
    program = container["name"]
    scratch = {"/tmp": "tmp-dir"} | {f"/opt/bitnami/{program}/{folder}": _PARTS[folder] for folder in writable}
    mounts = [
        *(manifests.mount("empty-dir", path, part) for path, part in scratch.items()),
        manifests.mount("secrets", f"/opt/bitnami/{program}/secrets/"),
        *container["volumeMounts"],
    ]
    env = {"BITNAMI_DEBUG": "false"} | container["env"]
    labels = {"name": program, "instance": "shop", "component": role}
    return manifests.stateful_set(
        name,
        replicas,
        container | {"env": env, "volumeMounts": mounts, "securityContext": CONFINED},
        [*volumes, {"name": "empty-dir", "emptyDir": {}}, {"name": "secrets", "secret": {"secretName": "db"}}],
        labels={f"app.kubernetes.io/{key}": value for key, value in labels.items()},
        securityContext={"fsGroup": USER},
        automountServiceAccountToken=False,
    )
