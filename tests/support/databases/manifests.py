"""What the databases' manifests have in common."""

from tests.support import build
from trimtab.kube.kinds import CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET

PASSWORD = "s3cret pass'word"
FROM_SECRET = {"secretKeyRef": {"name": "db", "key": "password"}}


def secret(**more):
    return build.manifest(SECRET, "db", stringData={"password": PASSWORD} | more)


def config_map(name, files):
    return build.manifest(CONFIG_MAP, name, data=files)


def primary(pod, port, target=None):
    """The Service that clients write to. It names a pod, since no label tells a role."""
    ports = [{"port": port, "targetPort": target or port}]
    spec = {"selector": {"statefulset.kubernetes.io/pod-name": pod}, "ports": ports}
    return build.manifest(SERVICE, "primary", spec=spec)


def headless(name, port, **spec):
    usual = {"clusterIP": "None", "selector": {"run": name}, "ports": [{"port": port}]}
    return build.manifest(SERVICE, name, spec=usual | spec)


def variables(env):
    return [{"name": name, "value" if isinstance(value, str) else "valueFrom": value} for name, value in env.items()]


def mount(volume, path, sub_path=None):
    return {"name": volume, "mountPath": path} | ({"subPath": sub_path} if sub_path else {})


def files_volume(name, source=None, **more):
    return {"name": name, "configMap": {"name": source or name} | more}


def default_probe(*command):
    return {"exec": {"command": list(command)}}


def stateful_set(name, replicas, container, volumes, *, labels=None, **pod):
    """It has a claim named `data`."""
    container = container | {"env": variables(container.get("env", {}))}
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    return build.rollout(
        STATEFUL_SET,
        name,
        {"containers": [container], "volumes": volumes} | pod,
        {"run": name} | (labels or {}),
        replicas=replicas,
        serviceName=name,
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[claim],
    )


def unreplicated(replicas, conf, data, probe, **container):
    """Servers that know nothing of each other, with a quick probe. It needs the ConfigMap `conf` and the Secret."""
    container |= {
        "name": "db",
        "volumeMounts": [mount("conf", conf), mount("data", data), mount("secret", "/secret")],
        "readinessProbe": {"exec": {"command": ["sh", "-c", probe]}, "periodSeconds": 1, "timeoutSeconds": 10},
    }
    volumes = [files_volume("conf"), {"name": "secret", "secret": {"secretName": "db"}}]
    return stateful_set("app", replicas, container, volumes)
