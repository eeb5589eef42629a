"""Workflows on the real SonataFlow engine, and a service for them to call."""

import json
import re
from pathlib import Path

import aiohttp
import pytest

from tests.support import build
from tests.support.engine import images
from tests.support.space import eventually, message, ready
from trimtab import formats
from trimtab.health import pods as health
from trimtab.kube import manifests, objects, pods
from trimtab.kube.kinds import CONFIG_MAP, POD, SERVICE
from trimtab.local.images import BUSYBOX
from trimtab.runtime import status
from trimtab.workflows.flow import definition
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workflows.render.pod import CONTAINER, PORT
from trimtab.workflows.states import REFUSED

START_SECONDS = 500
RACE = "Error invoking subclass method"  # in dev, an instance and its timer can both try to be the first in the index
MARKS = [pytest.mark.engine, pytest.mark.real_node, pytest.mark.timeout(1800)]  # the first test also waits for Maven

# It notes each request, and answers as a healthy service would, with the path that was asked for.
_ANSWER = r"""read -r method path _
while read -r name value && [ -n "$value" ]; do
  value=${value%?}
  case $(echo "$name" | tr A-Z a-z) in
    content-length:) length=$value ;; host:) host=$value ;; ce-type:) type=$value ;; content-type:) form=$value ;;
  esac
done
echo "$method $host$path ${type:--} ${form:--} $(head -c "${length:-0}" | tr -cd ' -~')" >> /tmp/requests
body="{\"status\": \"UP\", \"checks\": [], \"path\": \"$path\"}"
printf 'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n'
printf 'Content-Length: %d\r\n\r\n%s' ${#body} "$body"
"""


def order():
    """The objects of a dev workflow that uses most of what the engine can do."""
    path = Path(__file__).with_name("order.yaml")
    return {objects.name(obj): obj for obj in manifests.parse(path.read_bytes(), str(path))}


def order_image():
    """The archive of a gitops image that contains that workflow."""
    app, specs, subflows = (order()[name] for name in ("app", "specs", "subflows"))
    files = {"specs/shop/stock.yaml": specs["data"]["stock.yaml"], "ship.sw.yaml": subflows["data"]["ship.sw.yaml"]}
    return images.gitops(files | {"app.sw.json": definition.document(app, app["spec"]["flow"])})


def properties(text):
    return build.manifest(CONFIG_MAP, "app-props", data={"application.properties": text})


async def start_backend(space, *services):
    """One pod, behind Services of these names."""
    command = ["sh", "-c", ': > /tmp/requests; exec nc -ll -p 8000 -e sh -c "$0"', _ANSWER]
    spec = {
        "containers": [{"name": "backend", "image": BUSYBOX, "command": command}],
        "terminationGracePeriodSeconds": 0,
    }
    await space.put(build.manifest(POD, "backend", {"labels": {"is": "backend"}}, spec=spec))
    before_it = {"selector": {"is": "backend"}, "ports": [{"name": "web", "port": 80, "targetPort": 8000}]}
    await space.put(*(build.manifest(SERVICE, name, spec=before_it) for name in services))
    await space.until(POD, health.is_ready, "backend")


async def in_backend(space, *command):
    return await pods.execute(space.client, await space.get(POD, "backend"), "backend", command, timeout=120)


async def requests(space):
    """What the backend has got: the method, the address, the CloudEvent's type, the content's type, and the body."""
    return (await in_backend(space, "cat", "/tmp/requests")).out.splitlines()


async def call(space, url, data=None, headers=None):
    """From inside the cluster, since the node's address cannot be reached from outside. With `data`, a POST."""
    options = [
        f"--header={name}: {value}" for name, value in {"Content-Type": "application/json", **(headers or {})}.items()
    ]
    options += [] if data is None else [f"--post-data={json.dumps(data)}"]
    result = await in_backend(space, "wget", "-qO-", *options, url)
    if result.code:
        raise ConnectionError(f"{url}: {result.err}")
    return json.loads(result.out or "null")


async def execute(space, **data):
    """Start an instance at the workflow's endpoint, and return its data."""
    endpoint = (await space.get(WORKFLOW))["status"]["endpoint"]
    if (answer := await call(space, endpoint, data)) is None:  # as in the middle of a reload
        raise ConnectionError(f"{endpoint}: an empty answer")
    return answer["workflowdata"]


async def send(space, url, type_, instance, data):
    """A CloudEvent for an instance that waits."""
    event = {"specversion": "1.0", "id": instance, "source": "test", "type": type_, "kogitoprocrefid": instance}
    await call(space, url, data, {f"ce-{name}": value for name, value in event.items()})


async def pod(space):
    (only,) = (p for p in await space.all(POD) if objects.labels(p).get("app") == "app" and health.is_active(p))
    return only


async def life(space):
    """What changes if the pod is replaced, or its container restarts."""
    found = await pod(space)
    return objects.uid(found), found["status"]["containerStatuses"][0]["restartCount"]


async def ask(space, method, path, **options):
    """The pod itself, ready or not. Returns the status and the text."""
    async with (
        pods.forward(space.client, await pod(space), PORT) as tunnel,
        aiohttp.ClientSession() as session,
        session.request(method, f"http://127.0.0.1:{tunnel.port}{path}", **options) as response,
    ):
        return response.status, await response.text()


async def log(space, previous=False):
    return await space.client.logs(await pod(space), CONTAINER, previous=previous, lines=5000, max_bytes=2**22)


async def reaches(space, *reasons):
    """As `flows.reaches`, with the patience that a JVM takes. It waits for a pass that has seen every edit."""

    def holds(obj):
        return status.is_current(obj) and ready(obj).get("reason") in reasons

    await space.until(WORKFLOW, lambda obj: "status" in obj)
    await space.settle(kind=WORKFLOW)
    return await space.until(WORKFLOW, holds, patience=START_SECONDS)


async def verdict(space, *manifests):
    """Apply them, and wait until the dev engine has loaded or refused them."""
    await space.put(*manifests)
    return await reaches(space, "Ready", REFUSED)


async def loads(space, *manifests):
    obj = await verdict(space, *manifests)
    assert ready(obj)["reason"] == "Ready", message(obj)
    return obj


async def got(space, *words):
    """Wait for the backend to get a request with all these words."""

    async def find():
        return next((line for line in await requests(space) if all(word in line for word in words)), None)

    return await eventually(find)


async def unread(space):
    """The managed properties of which the engine has said that it ignores them."""
    (text,) = (await space.get(CONFIG_MAP, "app-managed-props"))["data"].values()
    ignored = re.findall(r'Unrecognized configuration key "([^"]+)"', await log(space))
    return formats.named("props-plus").read(text).keys() & set(ignored)
