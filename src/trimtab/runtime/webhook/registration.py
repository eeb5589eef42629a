"""Telling the API server of a webhook that runs outside the cluster. Inside, the chart does that."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import structlog
from yarl import URL

from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import MUTATING_WEBHOOKS, POD
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names, tasks
from trimtab.runtime.settings import Webhook
from trimtab.runtime.webhook import certificates

log = structlog.get_logger()

TIMEOUT_SECONDS = 3

_HELD = {"matchLabels": {marks.HELD: "true"}}
_CONTROLLERS = [
    "system:kube-controller-manager",  # unless it runs each with an account of its own
    *(f"system:serviceaccount:kube-system:{each}-controller" for each in ("statefulset", "replicaset", "daemon-set")),
]
_LIFETIME = timedelta(days=3650)  # its key ends with the process
_REMOVAL_SECONDS = 2.0


def hooks() -> list[Object]:
    """All but where they are and which namespaces they see. The chart's are generated from these."""

    def hook(name: str, operation: str) -> Object:
        return {
            "name": f"{name}.trimtab.dev",
            "admissionReviewVersions": ["v1"],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
        }

    by_a_controller = {"name": "by-a-controller", "expression": f"request.userInfo.username in {_CONTROLLERS}"}
    deletion = {"matchConditions": [by_a_controller]}
    return [
        hook("pods", "CREATE"),
        hook("rollouts", "DELETE") | deletion,
        hook("held", "DELETE") | deletion | {"failurePolicy": "Fail", "objectSelector": _HELD},
    ]


def configuration(webhook: Webhook, port: int, bundle: str) -> Object:
    """It is named after its address, so a restart takes over what a killed process left."""
    url = str(URL.build(scheme="https", host=webhook.address[0], port=port, path="/"))
    terms = [
        {"key": "kubernetes.io/metadata.name", "operator": operator, "values": sorted(listed)}
        for operator, listed in (("In", webhook.namespaces), ("NotIn", webhook.excluded))
        if listed
    ]
    where = {"clientConfig": {"url": url, "caBundle": bundle}, "namespaceSelector": {"matchExpressions": terms}}
    name = f"trimtab-{names.digest(url, 10)}"
    return {
        "apiVersion": MUTATING_WEBHOOKS.api_version,
        "kind": MUTATING_WEBHOOKS.name,
        "metadata": {"name": name, "labels": {marks.MANAGED: "true"}},
        "webhooks": [hook | where for hook in hooks()],
    }


async def keep(client: Client, webhook: Webhook, port: int, tls: ssl.SSLContext) -> None:
    """Register, and withdraw when cancelled."""
    certificate = await certificates.issue(webhook.address[0], datetime.now(UTC), _LIFETIME)
    certificate.load_into(tls)
    manifest = configuration(webhook, port, certificate.bundle)
    try:
        await client.apply(MUTATING_WEBHOOKS, manifest)
        log.info("registered the webhook", name=objects.name(manifest))
        await asyncio.Future()
    except asyncio.CancelledError:  # also during the write, which may have gone through
        await _withdraw(client, webhook, manifest)
        raise


async def _withdraw(client: Client, webhook: Webhook, manifest: Object) -> None:
    name = objects.name(manifest)
    fix = f"kubectl delete mutatingwebhookconfiguration {name}"
    try:
        async with asyncio.timeout(_REMOVAL_SECONDS):
            if await _holds_a_pod(client, webhook):
                await client.apply(MUTATING_WEBHOOKS, manifest | {"webhooks": manifest["webhooks"][-1:]})
                log.warning("a part of the webhook stays, since it keeps a rollout from losing data", to_remove=fix)
            else:
                await client.request("DELETE", MUTATING_WEBHOOKS.path(name=name))
    except (KubeError, TimeoutError) as error:
        if not (isinstance(error, ApiError) and error.code == 404):
            log.warning("cannot remove the webhook", error=str(error) or "no answer in time", fix=fix)


async def _holds_a_pod(client: Client, webhook: Webhook) -> bool:
    places: list[str | None] = [*webhook.namespaces] or [None]
    queries = (Query(POD, namespace, objects.label_selector(_HELD), metadata_only=True) for namespace in places)
    return any(await tasks.limited(map(client.select, queries)))
