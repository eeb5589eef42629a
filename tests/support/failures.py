"""Workloads that fail on a real node, each in its own way. The tests and a benchmark share them."""

from dataclasses import dataclass, field

from tests.support.build import container, manifest, web
from trimtab.kube.kinds import CLAIM, SECRET, Kind
from trimtab.runtime import marks

QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
CRASH = "seq 1 100; echo FATAL: no such table; exit 3"
HOG = "sleep 1; exec tail /dev/zero"  # containerd misses a kill that comes before it has begun to watch


@dataclass
class Failure:
    container: dict
    reason: str
    words: list[str]
    stalls: bool = True
    spec: dict = field(default_factory=dict)
    given: list[tuple[Kind, dict]] = field(default_factory=list)


def _env(key):
    return container(env=[{"name": "A", "fromSecret": {"name": "db", "key": key}}])


def _file(key):
    return container(config=[{"path": "/db", "fromSecret": {"name": "db", "key": key}}])


_SECRET = [(SECRET, manifest(SECRET, "db", stringData={"user": "hunter2"}))]
_NO_PODS = [(QUOTA, manifest(QUOTA, "small", spec={"hard": {"pods": "0"}}))]
_DATA = {"volumes": [{"name": "data", "mountPath": "/d", "disk": {"required": "1Gi"}}]}
_CLAIM = manifest(
    CLAIM,
    "app-data",
    {"annotations": {marks.OWNER: "ContainerizedWorkload/app"}},
    spec={"storageClassName": "gold", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)

FAILURES = {
    "crash loop": Failure(container(CRASH), "CrashLoop", ["exit code 3", "\n100\nFATAL: no such table"]),
    "out of memory": Failure(
        container(HOG, resources={"memory": {"limits": "32Mi"}}), "OutOfMemory", ["limit of 32Mi"]
    ),
    "image pull": Failure(container(image="127.0.0.1:1/nope:1"), "ImagePullFailed", ["127.0.0.1:1/nope:1", "refused"]),
    "no such program": Failure(container(command=["nope"]), "CannotStart", ['"nope": executable file not found']),
    "missing Secret in a variable": Failure(_env("user"), "MissingSecret", ["Secret db, which does not exist"]),
    "missing Secret in a file": Failure(_file("user"), "MissingSecret", ["Secret db, which does not exist"]),
    "missing key in a variable": Failure(_env("pass"), "MissingKey", ["key pass, which the Secret db"], given=_SECRET),
    "missing key in a file": Failure(_file("pass"), "MissingKey", ["key pass, which the Secret db"], given=_SECRET),
    "failing readiness probe": Failure(
        web(readinessProbe={"httpGet": {"path": "/nope", "port": 8080}, "periodSeconds": 1}),
        "Progressing",
        ["readiness probe (GET /nope on port 8080): status 404"],
        stalls=False,
    ),
    "failing init container": Failure(
        container(),
        "InitContainerFailed",
        ["init container setup", "exit code 3", "FATAL: no such table"],
        spec={"initContainers": [container(CRASH, name="setup")]},
    ),
    "unschedulable": Failure(
        container(resources={"cpu": {"required": 9999}}), "Unschedulable", ["Insufficient cpu"], stalls=False
    ),
    "unbound claim": Failure(
        container(resources=_DATA),
        "UnboundClaim",
        ["app-data", '"gold" not found'],
        stalls=False,
        given=[(CLAIM, _CLAIM)],
    ),
    "quota": Failure(container(), "QuotaExceeded", ["exceeded quota: small"], stalls=False, given=_NO_PODS),
    "quota of a StatefulSet": Failure(
        container(),
        "QuotaExceeded",
        ["exceeded quota: small"],
        stalls=False,
        spec={"type": "statefulset"},
        given=_NO_PODS,
    ),
}


async def prepare(space, failure):
    for kind, obj in failure.given:
        await space.apply(obj, kind)
        if kind == QUOTA:
            await space.until(QUOTA, lambda quota: "used" in quota["status"], "small")


async def explained(space, failure):
    """Wait until the Ready condition has the reason and all the words."""
    for words in failure.words:
        obj = await space.reaches(failure.reason, saying=words)
    return obj
