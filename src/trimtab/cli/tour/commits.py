"""The tour's opening: a commit to an ordinary Deployment goes live, and a bad one is stopped."""

import asyncio
import json
from collections import Counter

from trimtab.changes.api import GUARD
from trimtab.cli import guarding
from trimtab.cli.tour.guide import Guide, reason_of
from trimtab.errors import TrimtabError
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import tasks
from trimtab.views import lookup

_NAME = "web"
_GUARD, _SUBJECT = f"{_NAME}.deployment", f"deployment/{_NAME}"


async def show(guide: Guide, *, has_webhook: bool) -> None:
    guide.heading("Deploy an ordinary web server, with one annotation", "kubectl apply -f examples/web.yaml")
    for kind, obj in zip((CONFIG_MAP, DEPLOYMENT, SERVICE), guide.example("web.yaml"), strict=True):
        await guide.client.apply(kind, obj, manager="trimtab-demo")
    await guide.until(DEPLOYMENT, rollout.is_complete, _NAME)
    await guide.until(GUARD, lambda obj: reason_of(obj) == "Ready", _GUARD)
    guide.command(f"trimtab guard {_SUBJECT}")
    await guarding.guard(guide.client, _SUBJECT, guide.namespace, 60, restart=False, yes=False)
    await guide.show_page(f"{_NAME}:http")

    answers: Counter[bool] = Counter()
    await tasks.race(_commit_twice(guide, has_webhook=has_webhook), _keep_asking(guide, answers))
    guide.say(
        f"Through both commits the page was fetched {answers.total()} times, and {answers[False]} of those failed."
    )


async def _commit_twice(guide: Guide, *, has_webhook: bool) -> None:
    await _commit(
        guide, "Commit a change: it is tried on one pod, and then spreads", GREETING="Hello from a good commit"
    )
    await guide.until(GUARD, lambda obj: dig(obj, "status", "liveRevision") == 2, _GUARD)
    guide.say(f"Live after {guide.seconds:.1f} s.")
    await guide.show_page(f"{_NAME}:http")

    await _commit(guide, "Commit a mistake: it gets no further than that pod", GREETING="Broken", ROOT="/nowhere")
    await guide.until(GUARD, lambda obj: reason_of(obj) == "RolledBack", _GUARD)
    await guide.show_why(_SUBJECT)
    if has_webhook:
        await _replace_a_pod(guide)
    await guide.show_page(f"{_NAME}:http")


async def _commit(guide: Guide, heading: str, **values: str) -> None:
    change: Object = {"data": values}
    guide.heading(heading, f"kubectl patch configmap {_NAME} -p '{json.dumps(change)}'")
    await guide.client.patch(CONFIG_MAP, guide.example("web.yaml")[0], change, manager="trimtab-demo")


async def _replace_a_pod(guide: Guide) -> None:
    reader = lookup.Reader(guide.client, guide.namespace)
    pod = next(filter(objects.controller, await reader.select(POD, {"matchLabels": {"app": _NAME}})))
    guide.heading("Lose a pod while the mistake is still in the ConfigMap", f"kubectl delete pod {objects.name(pod)}")
    version = dig(await reader.read(DEPLOYMENT, _NAME), "metadata", "resourceVersion")
    if not await guide.client.delete(POD, pod):
        raise TrimtabError(f"step {guide.step}: {objects.title(pod)} was gone already")
    await guide.until(
        DEPLOYMENT, lambda o: o["metadata"]["resourceVersion"] != version and rollout.is_complete(o), _NAME
    )
    guide.say(f"Its successor got the last good files, and was ready after {guide.seconds:.1f} s.")


async def _keep_asking(guide: Guide, answers: Counter[bool]) -> None:
    while True:
        try:
            page = await guide.client.request("GET", SERVICE.path(guide.namespace, f"{_NAME}:http", "proxy/"))
            answers[page.startswith(b"Hello")] += 1
        except ApiError:
            answers[False] += 1
        await asyncio.sleep(0.2)
