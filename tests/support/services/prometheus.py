"""Prometheus, as a program to reload and as the watcher of a namespace's pods."""

import json
import re
from dataclasses import replace

from tests.support import build
from tests.support.databases import manifests
from tests.support.services import layout
from tests.support.services.service import UNLOADED, Service, get, http_probe
from trimtab import programs
from trimtab.kube import pods
from trimtab.kube.kinds import DEPLOYMENT, SERVICE, SERVICE_ACCOUNT
from trimtab.local import images

PORT = 9090
WATCHER = "prometheus-watcher"  # for `load_image`

_WATCHER_TAG = "prom/prometheus:v2.34.0"
_WATCHER_PACKAGE = "prometheus==2.34.0"  # Debian's build has no Kubernetes discovery, and this one has no promtool
_HOME = "/opt/bitnami/prometheus"
_RBAC = "rbac.authorization.k8s.io"


def _text(value, more=""):
    return f"""\
global:
  external_labels:
    value: "{value}"
{more}scrape_configs:
  - job_name: self
    static_configs:
      - targets: ["127.0.0.1:{PORT}"]
"""


async def _label(port):
    loaded = json.loads(await get(port, "/api/v1/status/config"))["data"]["yaml"]
    return re.search(r'value: "?(\w+)', loaded)[1]


def _image(tag, archive, found):
    return images.build(
        tag,
        archive,
        programs=found,
        files={"/prometheus": images.Folder(0o777)},
        entrypoint=["/bin/prometheus"],
        command=["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"],
        user="nobody",
        workdir="/prometheus",
    )


def _official_image(archive):
    return _image(OFFICIAL.tag, archive, programs.find_all("prometheus", "promtool").values())


def _bitnami_image(archive):
    """It has a shell, as Bitnami's images of Prometheus 2 have. Their recent ones have none."""
    return layout.bitnami_image(
        BITNAMI.tag,
        archive,
        "prometheus",
        layout.installed(f"{_HOME}/bin", "prometheus", "promtool"),
        ["prometheus/bin"],
        entrypoint=[f"{_HOME}/bin/prometheus"],
        command=[f"--config.file={_HOME}/conf/prometheus.yml", f"--storage.tsdb.path={_HOME}/data"],
        workdir=_HOME,
    )


OFFICIAL = Service(
    name="prometheus",
    tag="prom/prometheus:v2.42.0",
    image=_official_image,
    folder="/etc/prometheus",
    file="prometheus.yml",
    config=_text,
    typo=_text(UNLOADED, "  scrape_intervall: 5s\n"),
    # The failed reload is applied in part, so the value does change.
    unloadable=_text(UNLOADED, "  query_log_file: /missing/queries.log\n"),
    port=PORT,
    ask=_label,
    probe=http_probe(PORT, "/-/ready"),
)
BITNAMI = replace(
    OFFICIAL,
    name="prometheus-bitnami",
    tag="bitnami/prometheus:2.42.0",
    image=_bitnami_image,
    folder=f"{_HOME}/conf",
    **layout.bitnami_pod(
        "/tmp",
        "/bitnami/prometheus/data",
        args=[
            f"--config.file={_HOME}/conf/prometheus.yml",
            "--storage.tsdb.path=/bitnami/prometheus/data",
            f"--web.listen-address=:{PORT}",
        ],
    ),
)
SERVICES = [OFFICIAL, BITNAMI]


def watcher_image(archive):
    return _image(_WATCHER_TAG, archive, [programs.conda_prefix(_WATCHER_PACKAGE) / "bin" / "prometheus"])


def watching(*, port="metrics", path="/metrics", rules="groups: []\n"):
    """A Prometheus that scrapes, every second, each pod of its own namespace that has a port of that name.

    Every object is named `prometheus`. Samples get the labels `pod` and `namespace`, and `rules` is a rule file.
    """
    job = {
        "job_name": "pods",
        "metrics_path": path,
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"own_namespace": True}}],
        "relabel_configs": [
            {"source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": port, "action": "keep"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
        ],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [job],
    }
    name, labels = "prometheus", {"app": "prometheus"}
    container = {
        "name": name,
        "image": _WATCHER_TAG,
        "readinessProbe": OFFICIAL.probe | {"periodSeconds": 1},
        "volumeMounts": [manifests.mount("conf", OFFICIAL.folder)],
    }
    pod = {
        "containers": [container],
        "volumes": [manifests.files_volume("conf", name)],
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": 1,
    }
    rbac = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name}}
    reading = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": SERVICE_ACCOUNT.name, "name": name}],
    }
    return [
        build.manifest(SERVICE_ACCOUNT, name),
        rbac | {"kind": "Role", "rules": [reading]},
        rbac | {"kind": "RoleBinding"} | binding,
        manifests.config_map(name, {OFFICIAL.file: json.dumps(config), "rules.yml": rules}),
        build.manifest(SERVICE, name, spec={"selector": labels, "ports": [{"name": "http", "port": PORT}]}),
        build.rollout(DEPLOYMENT, name, pod, labels, replicas=1),
    ]


async def query(client, pod, expression):
    """The result of an instant query, from the Prometheus in that pod."""
    async with pods.forward(client, pod, PORT) as tunnel:
        return json.loads(await get(tunnel.port, "/api/v1/query", query=expression))["data"]["result"]
