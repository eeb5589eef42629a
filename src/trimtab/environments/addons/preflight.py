"""Whether a cluster is ready for addons: its pods run, find and reach the API server, and can claim storage."""

from datetime import UTC, datetime

from trimtab.environments.addons import watching
from trimtab.environments.addons.failures import at
from trimtab.environments.errors import PassingError
from trimtab.environments.transcript import Transcript
from trimtab.health import verdict
from trimtab.health.causes import LogSource
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import POD, STORAGE_CLASS
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime.status import State

POD_SECONDS = 60
STORAGE_SECONDS = 600

_KEY = Key("kube-system", "preflight")
_CONTAINER = "curl"
_URL = "https://kubernetes.default"
# Any answer will do, a refusal too, so it needs neither a token nor the cluster's authority.
_SCRIPT = f"until curl --silent --show-error --insecure --max-time 5 --output /dev/null {_URL}; do sleep 1; done"
_IS_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


async def check(client: Client, image: str, transcript: Transcript) -> str:
    """`image` has sh and curl. It returns the step's message."""
    with at(f"pod {_KEY}"):
        await _run_pod(client, image, transcript)
    with at("storage"):
        await watching.until(client, Query(STORAGE_CLASS), _lack_of_default, STORAGE_SECONDS, transcript)
    return "preflight completed"


async def _run_pod(client: Client, image: str, transcript: Transcript) -> None:
    query = watching.named(POD, *_KEY)
    if earlier := await client.get(POD, *_KEY):
        await client.delete(POD, earlier)
        await watching.until(client, query, _lack_of_room, POD_SECONDS, transcript)
    await client.create(POD, _pod(image))
    try:
        await watching.until(client, query, _lack_of_success, POD_SECONDS, transcript)
    except watching.TimedOutError:
        raise PassingError(f"not completed after {POD_SECONDS:g} s: {await _cause(client)}") from None


async def _cause(client: Client) -> str:
    pod = await client.get(POD, *_KEY)
    if pod is None:
        return "somebody has deleted it"
    examiner = Examiner(client, datetime.now(UTC), verdict.IN_STATUS)
    health = await examiner.pod(pod)
    if health.state is not State.READY:
        return f"{health.as_outcome().message} {health.excerpt}".strip()
    output = verdict.excerpt(await examiner.output(LogSource(pod, _CONTAINER, previous=False), 1), verdict.IN_STATUS)
    return f"it runs, but {_URL} does not answer ({output or 'no output'}). Check the cluster's DNS and pod network"


def _pod(image: str) -> Object:
    container = {
        "name": _CONTAINER,
        "image": image,
        "command": ["sh", "-c", _SCRIPT],
        # Enough for the restricted Pod Security Standard.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "metadata": {"namespace": _KEY.namespace, "name": _KEY.name},
        "spec": {
            "containers": [container],
            "restartPolicy": "OnFailure",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,  # the shell ignores SIGTERM
        },
    }


def _lack_of_room(pods: list[Object]) -> str:
    return f"the earlier pod {_KEY} is still being deleted" if any(map(objects.is_terminating, pods)) else ""


def _lack_of_success(pods: list[Object]) -> str:
    is_done = any(dig(pod, "status", "phase") == "Succeeded" for pod in pods)
    return "" if is_done else f"pod {_KEY} has not reached {_URL}"


def _lack_of_default(classes: list[Object]) -> str:
    if any(objects.annotations(obj).get(key) == "true" for obj in classes for key in _IS_DEFAULT):
        return ""
    return f'no StorageClass is the default; annotate one with {_IS_DEFAULT[0]}: "true"'
