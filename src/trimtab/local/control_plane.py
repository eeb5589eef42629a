"""Credentials and command lines for etcd, the API server, the controller manager and the scheduler."""

import base64
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import trustme

from trimtab.local import egress
from trimtab.local.remote import Process
from trimtab.local.sandbox import NODE_IP, SERVICE_NETWORK
from trimtab.local.state import State

CONTEXT = "trimtab"
AUDIT_LOG = "logs/audit.jsonl"
CA = "pki/ca.crt"
SERVING_CERT, SERVING_KEY = "pki/serving.crt", "pki/serving.key"
COMPONENT_KUBECONFIG = "pki/components.kubeconfig"

LOOPBACK = "127.0.0.1"
QPS = 1000  # the defaults, 20 to 50, would make a benchmark measure the throttle

# A socket in the private folder, where every process starts: no port for other users to find, or for two clusters
# to fight over. It is relative because a socket's path is limited to about 100 bytes, and etcd insists on a "port".
_ETCD = "unix://etcd:2379"
_ETCD_PEER = "unix://etcd:2380"

_LESS_GC = {"GOGC": "300"}  # a test bench is shorter of CPU than of memory

_SIGNING_KEY = "pki/service-accounts.key"
_CLIENT_CERT, _CLIENT_KEY = "pki/client.crt", "pki/client.key"
_CONTROLLERS_KUBECONFIG = "pki/controllers.kubeconfig"
_TOKENS = "pki/tokens.csv"


def write_credentials(state: State, port: int, admin_token: str) -> None:
    """Make a new authority and all that it signs. Its key is never stored."""
    authority = trustme.CA(organization_name="Trimtab local cluster")
    service = ["10.96.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"]
    serving = authority.issue_cert(LOOPBACK, "localhost", NODE_IP, *service, "kubernetes.default.svc.cluster.local")
    client = authority.issue_cert("kube-apiserver", common_name="kube-apiserver")
    state.write(CA, authority.cert_pem.bytes())
    state.write(SERVING_CERT, serving.cert_chain_pems[0].bytes())
    state.write(SERVING_KEY, serving.private_key_pem.bytes())
    state.write(_CLIENT_CERT, client.cert_chain_pems[0].bytes())
    state.write(_CLIENT_KEY, client.private_key_pem.bytes())
    state.write(_SIGNING_KEY, trustme.CA().private_key_pem.bytes())

    # So the audit log tells the cluster's own requests from its user's, and a webhook knows the controllers.
    own = {"system:components": COMPONENT_KUBECONFIG, "system:kube-controller-manager": _CONTROLLERS_KUBECONFIG}
    tokens = {"admin": admin_token} | {user: secrets.token_hex(32) for user in own}
    state.write(_TOKENS, "".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()))
    for user, path in own.items():
        state.write(path, _kubeconfig(port, authority, tokens[user]))
    state.write(state.kubeconfig, _kubeconfig(port, authority, admin_token))


def _kubeconfig(port: int, authority: trustme.CA, token: str) -> dict[str, Any]:
    cluster = {
        "server": f"https://{LOOPBACK}:{port}",
        "certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": {"token": token}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT, "namespace": "default"}}],
    }


def etcd(found: Mapping[str, Path]) -> Process:
    flags = [
        "--data-dir=etcd",
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        f"--listen-peer-urls={_ETCD_PEER}",
        f"--initial-advertise-peer-urls={_ETCD_PEER}",
        f"--initial-cluster=default={_ETCD_PEER}",
        # A lone member still waits out an election before it serves.
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ]
    return Process("etcd", [found["etcd"], *flags], _LESS_GC)


def api_server(
    state: State, found: Mapping[str, Path], port: int, *, isolated: bool, controllers: bool, audit: bool
) -> Process:
    """`isolated` says that it runs in a real node's network namespace, where pods have to reach it."""
    flags = [
        f"--etcd-servers={_ETCD}",
        f"--secure-port={port}",
        f"--bind-address={'0.0.0.0' if isolated else LOOPBACK}",
        f"--advertise-address={NODE_IP}",
        f"--tls-cert-file={SERVING_CERT}",
        f"--tls-private-key-file={SERVING_KEY}",
        f"--token-auth-file={_TOKENS}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        f"--service-account-key-file={_SIGNING_KEY}",
        f"--service-account-signing-key-file={_SIGNING_KEY}",
        f"--service-cluster-ip-range={SERVICE_NETWORK}",
        "--kubelet-preferred-address-types=InternalIP",
        f"--kubelet-certificate-authority={CA}",
        f"--kubelet-client-certificate={_CLIENT_CERT}",
        f"--kubelet-client-key={_CLIENT_KEY}",
        "--feature-gates=WatchList=false",  # streaming lists need a newer etcd
    ]
    # Each waits for a controller: to lift a new node's taint, to make a ServiceAccount, to release a claim.
    waiting = ["TaintNodesByCondition", *([] if controllers else ["ServiceAccount", "StorageObjectInUseProtection"])]
    flags.append(f"--disable-admission-plugins={','.join(waiting)}")
    if isolated:
        flags.append(f"--egress-selector-config-file={state.write('egress.json', egress.CONFIGURATION)}")
    if audit:
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata"}],
        }
        flags += [
            f"--audit-policy-file={state.write('audit-policy.json', policy)}",
            f"--audit-log-path={AUDIT_LOG}",
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=100000",  # megabytes: never rotate under a reader
        ]
    if not isolated:  # with no real node, a privileged pod can do nothing to the host
        flags.append("--allow-privileged")
    return Process("kube-apiserver", [found["kube-apiserver"], *flags], _LESS_GC)


_CONTROLLER_FLAGS = [
    "--leader-elect=false",
    "--secure-port=0",
    f"--kube-api-qps={QPS}",
    f"--kube-api-burst={QPS}",
]


def controller_manager(found: Mapping[str, Path]) -> Process:
    flags = [
        f"--kubeconfig={_CONTROLLERS_KUBECONFIG}",
        f"--service-account-private-key-file={_SIGNING_KEY}",
        f"--root-ca-file={CA}",
        "--flex-volume-plugin-dir=volume-plugins",  # or it makes one in the host's /usr/libexec
        # With one node there is nowhere to evict to, and a busy machine must not get its pods marked unready.
        "--controllers=*,-node-lifecycle-controller",
    ]
    return Process("kube-controller-manager", [found["kube-controller-manager"], *_CONTROLLER_FLAGS, *flags])


def scheduler(found: Mapping[str, Path]) -> Process:
    # If it misses that a pod's claim was bound, it looks again only after this time, by default 5 min.
    flags = ["--pod-max-in-unschedulable-pods-duration=10s", f"--kubeconfig={COMPONENT_KUBECONFIG}"]
    return Process("kube-scheduler", [found["kube-scheduler"], *_CONTROLLER_FLAGS, *flags])
