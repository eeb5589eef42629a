"""A program that crashes later than its trial lasts, with the default trial."""

import pytest

from tests.changes.test_steps import START, at, pod
from tests.support.component import TEXT
from tests.support.isolated import GOOD, Isolated, workload
from tests.support.space import message
from trimtab.changes.api import CHANGE
from trimtab.changes.history.change import Baseline, Change, Method, Rollout
from trimtab.changes.history.record import History
from trimtab.changes.rollout import probation
from trimtab.kube.kinds import DEPLOYMENT, STATEFUL_SET
from trimtab.runtime import marks

LATE = TEXT.replace("fine", "late").replace("1", "9")


@pytest.mark.parametrize(
    ("origin", "baseline", "trial", "has_one"),
    [
        pytest.param("Edit", Baseline(), None, True, id="an edit"),
        pytest.param("Request", Baseline(), None, False, id="a request"),
        pytest.param("Edit", Baseline(unwell=("a",)), None, False, id="a repair"),
        pytest.param("Edit", Baseline(databases=("conf/main",)), None, False, id="a database"),
        pytest.param("Edit", Baseline(), 0, False, id="no trial"),
    ],
)
def test_which_changes_have_a_probation(origin, baseline, trial, has_one):
    change = Change("c", 2, origin, START, "Spreading", total=1, rollout=Rollout(Method("Restart"), baseline, START))
    assert bool(probation.of(History((change,), live=1), trial, START)) == has_one


@pytest.mark.parametrize(
    ("exits", "culprit"),
    [
        pytest.param([0, 0, 0], None, id="well"),
        pytest.param([1, 1, 0], "0", id="most of them"),
        pytest.param([0, 0, 5], None, id="one of several is not the change's fault"),
        pytest.param([1], None, id="one exit can be chance"),
        pytest.param([2], "0", id="but not two"),
    ],
)
def test_a_relapse(exits, culprit):
    pods = [pod(str(n), "down", exits=count - 1) if count else pod(str(n)) for n, count in enumerate(exits)]
    run = Rollout(Method("Restart"), Baseline(), START, confirmed={str(n): 0 for n in range(len(exits))})
    newcomer = pod("new", "down", exits=9)  # which was never confirmed
    found = probation.relapse(run, [newcomer, *pods], at(30))
    assert (found and found.pod["metadata"]["name"]) == culprit


@pytest.mark.parametrize(("unready", "is_relapse"), [(1, False), (2, True)])
def test_most_pods_failing_their_readiness_probe_is_a_relapse(unready, is_relapse):
    pods = [pod(str(n), "unready" if n < unready else "ready") for n in range(3)]
    run = Rollout(Method("Reload"), Baseline(), START, confirmed=dict.fromkeys("012", 0))
    assert bool(probation.relapse(run, pods, at(100))) == is_relapse


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)
async def test_an_edit_is_undone_even_after_it_has_succeeded(hooked, kind):
    app = await Isolated.start(hooked, workload(kind), trial="")
    await app.commit(LATE)
    assert "FATAL: too late" in message(await app.reaches("RolledBack"))
    await app.serves("1")
    assert (await app.text(), await app.changes()) == (LATE, ["Succeeded", "RolledBack"])
    await app.delete_pods()
    await app.serves("1")
    await app.commit(GOOD)
    await app.serves("2")
    await app.reaches("Ready")


@pytest.mark.real_node
@pytest.mark.long
async def test_so_is_a_template_if_the_workload_asks(hooked):
    manifest = workload(DEPLOYMENT)
    manifest["metadata"]["annotations"] = manifest["metadata"]["annotations"] | {marks.ROLLBACK: "true"}
    app = await Isolated.start(hooked, manifest, trial="1s")
    await app.commit(LATE, checksum="2")
    await hooked.reaches("Succeeded", "app-deployment-2", kind=CHANGE)
    await app.reaches("RolledBack", "most of the pods failed soon after it was live")
    await app.serves("1")
    assert await app.changes() == ["Succeeded", "RolledBack"]
    assert not (await hooked.get(DEPLOYMENT))["spec"]["template"]["metadata"].get("annotations")


@pytest.mark.real_node
@pytest.mark.long
async def test_a_template_that_stays_is_still_called_failed_between_its_crashes(hooked):
    app = await Isolated.start(hooked, workload(), trial="1s")
    (container,) = app.manifest["spec"]["template"]["spec"]["containers"]
    good = container["command"][-1]
    container["command"][-1] = "(sleep 20; kill 1) & " + good
    await hooked.apply(app.manifest, STATEFUL_SET)
    await app.reaches("Failed", "rollout undo")
    await app.serves("1")
    await hooked.until(STATEFUL_SET, lambda obj: obj["status"].get("readyReplicas") == 2)
    await app.reaches("Failed", "rollout undo")

    container["command"][-1] = good
    await hooked.apply(app.manifest, STATEFUL_SET)
    await app.reaches("Ready")
    assert {pod["spec"]["containers"][0]["command"][-1] for pod in await app.pods()} == {good}
