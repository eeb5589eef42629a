"""When pods, files or the engine's own Secrets are not as they should be."""

from datetime import UTC, datetime

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, Component, constraint, toy
from tests.support.programs import operating, trimtab, within
from tests.support.space import eventually, message
from trimtab.changes.history import store
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.kinds import POD, SECRET, SERVICE_ACCOUNT
from trimtab.kubeblocks.api import CONFIGURATION, REQUEST
from trimtab.kubeblocks.feature import FEATURE

NGINX = """events {}
http {
  server {
    location /healthz { return 200 "ok"; }
    location / { return 200 "v1"; }
  }
}
"""


@pytest.fixture
def chosen():
    return [FEATURE]


@pytest.mark.real_node
@pytest.mark.parametrize("how", ["a commit", pytest.param("a rollback", marks=pytest.mark.long)])
async def test_a_repair_does_not_wait_for_the_pods_that_a_reload_has_made_unready(node, how):
    workload = toy()
    probe = {"exec": {"command": ["sh", "-c", "! { [ -e /tmp/late ] && grep -q 'level = 9' /tmp/live; }"]}}
    workload["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe | {
        "periodSeconds": 1,
        "timeoutSeconds": 10,
    }
    app = await Component.start(node, workload)
    await app.reaches("Ready")
    await app.edit_text(TEXT.replace("1", "9"))
    await app.settled(2)
    await app.run("touch", "/tmp/late")  # the harm shows only now
    for name in ("app-0", "app-1"):
        await node.until(POD, lambda pod: not is_ready(pod), name)
    await app.reaches("ReadinessProbeFailed", "revision 2 is live, but")

    lives = await app.lives()
    if how == "a commit":
        await app.edit_text(TEXT)
    else:
        assert (await trimtab("config", "rollback", "sts/app", *within(node))).code == 0
    await app.reaches("Ready", "revision 3 is live")
    assert (await app.live("level"), await app.changed_since(lives)) == (["1"] * 2, [])


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [(NGINX, '"ok"', '"fine"'), (NGINX, "events {}", "events { }"), ("server a:1\nserver b:1\n", "a:1", "a:2")],
)
async def test_a_file_that_its_format_misreads_is_compared_whole_and_restored_byte_for_byte(space, text, old, new):
    app = await Component.start(space, files={FILE: text}, progressDeadlineSeconds=1)
    await app.reaches("Ready")
    await app.edit_text(text.replace(old, new))
    failed = await app.reaches("RolledBack", "no progress")  # there are no pods here
    assert (failed["status"]["revisions"][0]["summary"], await app.text()) == ("app.conf replaced", text)


async def test_a_file_with_blocks_takes_no_parameters(space):
    app = await Component.start(space, files={FILE: NGINX})
    assert "app.conf has blocks, which properties files do not" in message(await app.change({"events": "x"}, "Failed"))


@pytest.mark.real_node
@pytest.mark.parametrize("lost", ["its revision", pytest.param("the history", marks=pytest.mark.long)])
async def test_a_deleted_secret_does_not_make_a_failing_value_the_users(idle_node, chosen, lost):
    node, app = idle_node, await Component.start(idle_node, trialSeconds=600)
    async with operating(node, chosen=chosen):
        name = await app.ask({"level": "2"})
        await node.reaches("Progressing", name, "watching pod app-1", REQUEST)
    running = (await app.history()).running
    own = [s for s in await node.all(SECRET) if store.content_in(s) == running.contents[0]]
    await node.delete(SECRET, objects.name(own[0]) if lost == "its revision" else "app-statefulset-history")
    if lost == "the history":
        await node.delete(REQUEST, name)

    async with operating(node, chosen=chosen):
        if lost == "the history":
            await app.reaches("PodsBehind", "2 of the pods may still run a change")
            assert await app.text() == TEXT
            return
        assert message(await app.ended(name, "Failed")).startswith("the Secret with its revision was deleted")
        await app.reaches("Ready", "revision 1 is live")
        assert (await app.text(), await app.live("level")) == (TEXT, ["1"] * 2)
        assert await app.changes() == ["Succeeded", "RolledBack"]


async def test_an_edit_for_a_new_image_stays_while_that_rolls_out(space):
    name = await constraint(space, immutableParameters=["mode"])
    app = await Component.start(space, constraint_name=name)
    await app.reaches("Ready")
    workload = await space.get(app.kind)
    template = workload["spec"]["template"]
    pod = build.manifest(POD, "app-0", template["metadata"] | build.owned_by(workload), spec=template["spec"])
    await space.apply(build.manifest(SERVICE_ACCOUNT, "default"), SERVICE_ACCOUNT)
    await space.apply(pod, POD)
    await space.edit(app.kind, [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "new"}])
    await app.edit_text("mode = new\n")
    await app.reaches("Refused", "It is in the ConfigMap")

    async def is_due():
        return (await app.history()).rejected["Edit"].take_out_at < datetime.now(UTC)

    await eventually(is_due)
    await space.settle("shop-db", CONFIGURATION)
    assert await app.text() == "mode = new\n"
    await space.complete_rollout(app.kind)
    await app.has_text(TEXT)
