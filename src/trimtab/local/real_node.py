"""Configuration and command lines for a node that really runs pods."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from trimtab import programs
from trimtab.errors import TrimtabError
from trimtab.local import control_plane, images
from trimtab.local.remote import Process
from trimtab.local.sandbox import BRIDGE, NODE_IP, NODE_NAME, POD_NETWORK, VAR_LIB
from trimtab.local.state import State

PROGRAMS = ("kubelet", "kube-proxy", "coredns", "containerd", "ctr", "runc", "bridge", "nft", "busybox")
PAUSE = "trimtab.local/pause:1"

# The host cannot reach these ports, but the API server can, on its behalf.
PROXY_HEALTH = f"/api/v1/nodes/http:{NODE_NAME}:10256/proxy/healthz"
DNS_HEALTH = f"/api/v1/nodes/http:{NODE_NAME}:8181/proxy/ready"

_SOCKET = "containerd.sock"


def containerd(state: State, found: Mapping[str, Path]) -> Process:
    network = {
        "cniVersion": "0.4.0",
        "name": "trimtab",
        "type": "bridge",
        "bridge": BRIDGE,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": POD_NETWORK, "gateway": NODE_IP},
    }
    networks = state.write("cni/10-trimtab.conf", network).parent
    config = f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # it writes to the host's /opt
grpc.address = "/{VAR_LIB}/{_SOCKET}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true  # a host that is itself a container may not lower it
disable_apparmor = true  # profiles are loaded for the whole host
disable_hugetlb_controller = true
cni.bin_dir = {json.dumps(str(found["bridge"].parent), ensure_ascii=False)}
cni.conf_dir = {json.dumps(str(networks), ensure_ascii=False)}
"""
    path = state.write("containerd.toml", config)
    return Process("containerd", [found["containerd"], "--config", path], _environment(found))


def kubelet(state: State, found: Mapping[str, Path]) -> Process:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix:///{VAR_LIB}/{_SOCKET}",
        "tlsCertFile": state.root / control_plane.SERVING_CERT,
        "tlsPrivateKeyFile": state.root / control_plane.SERVING_KEY,
        # Only the API server holds a client certificate, so whoever is let in may do anything.
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": False},
            "x509": {"clientCAFile": state.root / control_plane.CA},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [NODE_IP],
        "clusterDomain": "cluster.local",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        # The disk is the host's, and may well be nearly full. An image that is collected cannot be pulled again.
        "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "maxPods": 250,
        "serializeImagePulls": False,
        "registryPullQPS": 0,
        **dict.fromkeys(["kubeAPIQPS", "kubeAPIBurst", "eventRecordQPS", "eventBurst"], control_plane.QPS),
    }
    flags = [
        f"--config={state.write('kubelet.json', config)}",
        f"--kubeconfig={state.root / control_plane.COMPONENT_KUBECONFIG}",
        f"--node-ip={NODE_IP}",
    ]
    return Process("kubelet", [found["kubelet"], *flags], _environment(found))


def kube_proxy(state: State, found: Mapping[str, Path]) -> Process:
    config = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": state.root / control_plane.COMPONENT_KUBECONFIG},
        "mode": "nftables",
        # Masquerading brings answers back through the node, whether or not the host has loaded br_netfilter.
        "nftables": {"masqueradeAll": True, "minSyncPeriod": "50ms"},
        # Zero leaves the host's settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
    if programs.KUBERNETES.startswith("1.30."):  # the mode is on by default from 1.31
        config["featureGates"] = {"NFTablesProxyMode": True}
    path = state.write("kube-proxy.json", config)
    return Process("kube-proxy", [found["kube-proxy"], "--config", path], _environment(found))


def coredns(state: State, found: Mapping[str, Path]) -> Process:
    config = f"""\
cluster.local in-addr.arpa {{
    bind {NODE_IP}
    ready {NODE_IP}:8181
    kubernetes {{
        kubeconfig {control_plane.COMPONENT_KUBECONFIG} {control_plane.CONTEXT}
        pods insecure
    }}
}}
. {{
    bind {NODE_IP}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""
    return Process("coredns", [found["coredns"], "-conf", state.write("Corefile", config)])


def takes_images(state: State) -> bool:
    return (state.root / VAR_LIB / _SOCKET).exists()


def load_built_in_images(state: State) -> None:
    for name, command in ((PAUSE, ["sleep", "2147483647"]), (images.BUSYBOX, ["sh"])):
        archive = images.build(name, state.root / "image.tar", command=command)
        load(state, archive)
        archive.unlink()


def load(state: State, archive: Path) -> None:
    ctr = state.read_settings()["programs"]["ctr"]
    result = subprocess.run(
        [ctr, "--address", _SOCKET, "--namespace", "k8s.io", "images", "import", archive.absolute()],
        cwd=state.root / VAR_LIB,  # the socket's full path may be too long to connect to
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise TrimtabError(f"Cannot load {archive}: {result.stderr.strip().removeprefix('ctr: ')}")


def _environment(found: Mapping[str, Path]) -> dict[str, str]:
    helpers = [found[name] for name in ("containerd", "runc", "nft")]
    path = [*(str(helper.parent) for helper in helpers), "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
    return {"PATH": os.pathsep.join(path), "LD_LIBRARY_PATH": programs.library_path(*helpers)}
