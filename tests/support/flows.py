"""Small SonataFlows for tests, and a stand-in for their engine."""

from tests.support import build
from trimtab.kube import objects
from trimtab.kube.objects import dig
from trimtab.local import images
from trimtab.runtime import status
from trimtab.workflows.kinds import PLATFORM, WORKFLOW
from trimtab.workflows.render.pod import DEV_ROOT

STAND_IN, CRASHING = "stand-in:1", "stand-in:crashing"
_COMMANDS = {
    # It runs no workflow. It serves the health paths, the mounted definition, and the other mounted files.
    STAND_IN: f"""mkdir -p /tmp/www/q/health; cd /tmp/www; touch q/health/live q/health/ready q/health/started
        ln -sf {DEV_ROOT}/app.sw.json app; ln -sfn {DEV_ROOT} files; trap exit TERM; httpd -f -p 8080 & wait $!""",
    CRASHING: "echo 'ERROR: the stand-in cannot start'; exit 1",
}
DATABASE = {"postgresql": {"secretRef": {"name": "db"}, "serviceRef": {"name": "pg"}}}


def image(name, archive):
    return images.build(name, archive, command=["sh", "-c", _COMMANDS[name]])


def state(name="Hello", **fields):
    return {"name": name, "type": "inject", "data": {"say": "hello"}} | (fields or {"end": True})


def workflow(profile="dev", *, name="app", image=STAND_IN, container=None, pod=None, flow=None, metadata=None, **spec):
    notes = {"sonataflow.org/profile": profile} | dig(metadata, "annotations", default={})
    main = ({"image": image} if image else {}) | (container or {})
    own = {"flow": flow or {"states": [state()]}, "podTemplate": {"container": main} | (pod or {})}
    return build.manifest(WORKFLOW, name, (metadata or {}) | {"annotations": notes}, spec=own | spec)


def quick(profile="dev", container=None, **options):
    """For a real node: upstream's probes take at least 15 s to pass."""
    probes = {
        "startupProbe": {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 90},
        "readinessProbe": {"periodSeconds": 1},
    }
    return workflow(
        profile, container=probes | (container or {}), pod={"securityContext": {"runAsUser": 65534}}, **options
    )


def platform(name="platform", metadata=None, **spec):
    return build.manifest(PLATFORM, name, metadata, spec=spec)


async def run(space, manifest):
    """Apply a workflow, and return it once the operator has made a pass over that spec."""
    applied = await space.apply(manifest, WORKFLOW)
    return await space.until(WORKFLOW, status.is_current, objects.name(applied))


async def reaches(space, reason, saying="", name="app"):
    return await space.reaches(reason, name, saying, WORKFLOW)


def running(obj):
    found = objects.condition(obj, "Running")
    return found["status"], found.get("reason", "")


def main_container(child):
    return child["spec"]["template"]["spec"]["containers"][-1]


def unsupported(obj):
    return objects.condition(obj, "Unsupported").get("message", "")
