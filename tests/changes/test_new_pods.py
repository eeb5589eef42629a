"""What the pods that come after a bad edit start with."""

import pytest

from tests.support import flows
from tests.support.component import TEXT, Component, constraint, toy
from tests.support.guarded import Guarded
from tests.support.space import message
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, POD, STATEFUL_SET


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.parametrize("kind", [STATEFUL_SET, DEPLOYMENT], ids=lambda kind: kind.name)
async def test_a_bad_file_with_a_new_image_has_failed_since_only_the_file_goes_back(node, load_image, kind):
    load_image(flows.STAND_IN)
    app = await Guarded.start(node, toy(kind))
    await app.reaches("Ready")
    await app.edit_text(TEXT.replace("fine", "crash"))
    await node.edit(
        kind, [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": flows.STAND_IN}]
    )

    failed = await app.reaches("Failed", "FATAL: no such mode")
    assert (
        f"The old files are back, but pods now run them with the new image {flows.STAND_IN}, which Trimtab does not "
        "take back. Correct the files, or put the earlier image back"
    ) in message(failed)
    await app.whole()
    assert (await app.text(), await app.live("mode")) == (TEXT, ["fine"] * 2)
    assert await app.changes() == ["Succeeded", "Failed"]


@pytest.mark.real_node
@pytest.mark.long
async def test_after_a_refused_edit_a_new_pod_starts_with_the_last_good_file(node):
    app = await Component.start(
        node, toy(replicas=1), constraint_name=await constraint(node, immutableParameters=["mode"])
    )
    await app.reaches("Ready")
    await app.edit_text(TEXT.replace("fine", "crash"))
    await app.reaches("Refused", "It is taken out of the ConfigMap")
    old = objects.uid(await node.get(POD, "app-0"))
    await node.delete(POD, "app-0")
    await node.until(POD, lambda pod: objects.uid(pod) != old and is_ready(pod), "app-0")
    assert (await app.live("mode"), await app.changes()) == (["fine"], ["Succeeded", "Refused"])
