"""Which pod gets which files, as a table."""

import pytest
from msgspec.structs import replace

from tests.changes.test_steps import START, at, pod
from trimtab.changes import isolation
from trimtab.changes.api import Isolation
from trimtab.changes.copies import allotment
from trimtab.changes.copies.pods import Pods
from trimtab.changes.history.change import Baseline, Change, Method, Roll, Rollout
from trimtab.changes.history.record import History, Rejection, Template
from trimtab.changes.sources import template
from trimtab.kube import objects

LIVE, NEXT = 4, 5
TEMPLATES = {"older": Template(2), "old": Template(LIVE)}


def marked(name, text):
    """`text` is its template, and then the revision that it was released with, and `shut` or `down`."""
    made_from, *more = text.split()
    found = pod(name, "down" if "down" in more else "ready", exits=3 * ("down" in more))
    found["metadata"]["labels"] = {isolation.ISOLATED: "Guard", "controller-revision-hash": made_from}
    found["metadata"]["annotations"] = {isolation.STARTED_WITH: more[0]} if more else {}
    if "shut" in more or (made_from == "new" and not more):
        found["spec"]["readinessGates"] = [{"conditionType": isolation.PROVEN_GATE}]
    return found


def running(phase="Trying", action="Restart", *, rolls=False, replacement="Evict", **fields):
    method, roll = (
        Method(action, replacement=replacement, revision=NEXT),
        Roll("new", ("new",), "old") if rolls else None,
    )
    run = replace(Rollout(method, Baseline(), START, written=True, roll=roll), **fields)
    return Change("c", NEXT, "Edit", START, phase, contents=("id",), rollout=run)


@pytest.mark.parametrize(
    ("change", "at_once", "given", "expected"),
    [
        pytest.param(None, 1, "old, older, old 1", "4 2 4", id="each gets what last succeeded with its template"),
        pytest.param(running(), 1, "old 4, old, old", "4 5 4", id="of two new pods, one is the trial"),
        pytest.param(running(), 1, "old 5, old", "5 4", id="and no second one while that lives"),
        pytest.param(running(written=False), 1, "old", "4", id="none before the change has begun"),
        pytest.param(running(replacement="Surge"), None, "old", "4", id="or if the trial is on an extra pod"),
        pytest.param(running(action="Reload", reloaded=("1",)), 1, "old 4, old 4, old", "4 5 4", id="a reload"),
        pytest.param(running("Spreading"), 1, "old 4, old, old", "4 5 5", id="after the trial, every new pod"),
        pytest.param(running("RollingBack", reloaded=("0",)), 1, "old 4, old 5, old", "4 4 4", id="a rollback"),
        pytest.param(None, None, "old 4, new, new", "4 wait wait", id="a new template waits for its change"),
        pytest.param(running(rolls=True), None, "old 4, new, new", "4 5,shut wait", id="whose first pod is held"),
        pytest.param(running(rolls=True), 1, "old 4, new 5 shut, new", "4 5,shut 4", id="a lost pod is not kept down"),
        pytest.param(running(rolls=True), None, "old 4 down, new, new", "4 5 5", id="with nothing to protect"),
        pytest.param(running("Spreading", rolls=True), None, "old, new 5 shut, new", "4 5 5", id="a proven template"),
        pytest.param("failed", None, "old 4, new", "4 wait", id="a failed one starts no more pods of a Deployment"),
        pytest.param("failed", 1, "old 4, new, new", "4 4,shut 4", id="and one shut gate holds a StatefulSet"),
        pytest.param("failed", 1, "new, new 4 shut", "4 stays", id="unless no older pod is left"),
        pytest.param(None, 1, "old 4, gone 5 shut", "4 delete", id="a pod that is stuck on a template of the past"),
        pytest.param(None, 1, "old 4, gone", "4 4", id="but not one that its controller has made anew"),
    ],
)
def test_allotments(change, at_once, given, expected):
    everyone = [marked(str(index), text) for index, text in enumerate(given.split(", "))]
    history = History((change,) if isinstance(change, Change) else (), LIVE, template="old", templates=TEMPLATES)
    history.rejected = {"Template": Rejection("c", "Failed", "", "new")} if change == "failed" else {}
    pods = Pods(
        everyone, {name: name for name in given.replace(",", "").split()}, "old", "new" if "new" in given else "old"
    )
    found = allotment.allot(allotment.Situation(history, pods, at(100), at_once))

    def shown(each):
        if each.is_stuck or (each.revision is None and isolation.is_waiting(each.pod)):
            return "delete" if each.is_stuck else "wait"
        return f"{each.revision or 'stays'}{',shut' * (isolation.is_shut(each.pod) and not each.opens)}"

    assert " ".join(map(shown, sorted(found, key=lambda each: objects.name(each.pod)))) == expected


@pytest.mark.parametrize(
    ("reason", "at_once", "older", "places", "started"),
    [
        pytest.param("Frozen", 1, [1], [0, 2], [0, 2], id="a lost pod and a further one of a StatefulSet"),
        pytest.param("AwaitingApproval", 1, [1], [0, 2], [0], id="unapproved, only where no rollout has been"),
        pytest.param("OutsideWindow", 1, ["a"], ["a", "b"], ["b"], id="on a node that has no older pod"),
        pytest.param("AwaitingApproval", 1, ["a"], ["b"], [], id="and there not unapproved"),
        pytest.param("Frozen", None, ["a"], ["b"], [], id="none of a Deployment"),
    ],
)
def test_which_pods_of_a_held_template_start(reason, at_once, older, places, started):
    def placed(place, text):
        made = marked(f"{text[:3]}-{place}", text)
        if isinstance(place, int):
            made["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = str(place)
        else:
            terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [place]}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            made["spec"]["affinity"] = {"nodeAffinity": required}
        return made

    everyone = [*(placed(each, "old 4") for each in older), *(placed(each, "new") for each in places)]
    history = History((), LIVE, template="old", templates=TEMPLATES)
    history.rejected = {"Template": Rejection("c", reason, "", "new", asking="approve" * ("Approval" in reason))}
    pods = Pods(everyone, {"old": "old", "new": "new"}, "old", "new")
    found = allotment.allot(allotment.Situation(history, pods, at(100), at_once, is_held=True))
    given = {objects.name(each.pod): (each.revision, each.is_untried) for each in found[len(older) :] if each.revision}
    assert given == {f"new-{each}": (LIVE, True) for each in started}


def test_every_kind_of_reference_is_redirected_but_for_those_that_are_left():
    def spec(suffix):
        def ref(name):
            return {"name": name + suffix}

        variables = {"env": [{"valueFrom": {"configMapKeyRef": ref("c")}}], "envFrom": [{"configMapRef": ref("d")}]}
        projected = [{"configMap": ref("b")}, {"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "a"}}]
        volumes = [{"configMap": ref("a")}, {"projected": {"sources": projected}}, {"configMap": {"name": "left"}}]
        return {
            "containers": [{"envFrom": [{"configMapRef": ref("a")}]}],
            "initContainers": [variables],
            "volumes": volumes,
        }

    given, guard = {"metadata": {}, "spec": spec("")}, {"kind": "Guard", "metadata": {"name": "g"}}
    made = isolation.redirected(given, guard, Isolation(leaves=("left",)), "x", is_gated=False)
    assert made["spec"] == spec("-x") | {"schedulingGates": [{"name": isolation.FILES_GATE}]}
    assert (isolation.copies(made), given["spec"]) == ({name: f"{name}-x" for name in "abcd"}, spec(""))
    assert isolation.redirected(given, guard, Isolation(obstacle="a quota"), "x", is_gated=False) is None


@pytest.mark.parametrize(
    ("key", "is_same"),
    [("kubectl.kubernetes.io/restartedAt", True), ("trimtab.dev/restart", True), ("checksum/config", False)],
)
def test_a_restart_stamp_makes_no_new_template(key, is_same):
    plain = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": []}}
    stamped = {"metadata": {"labels": {"a": "b", "pod-template-hash": "1"}, "annotations": {key: "1"}}}
    held = template.of({"spec": {"template": plain | stamped}})
    assert (template.digest(held) == template.digest(plain)) is is_same


def test_a_template_is_not_forgotten_while_a_pod_below_a_partition_has_it():
    history = History()
    for number in range(15):
        history.prove(str(number), in_use={"1"})
    assert list(history.templates) == ["1", *map(str, range(5, 15))]


@pytest.mark.parametrize(
    ("given", "expected"),
    [("old 4, new, new", ["1"]), ("old 4 down, new", []), ("new 4, new", [])],
    ids=["the first is held", "unless no older pod serves", "and one of the same template is not older"],
)
def test_what_is_held_while_no_guard_can_try_a_template(given, expected):
    everyone = [marked(str(index), text) for index, text in enumerate(given.split(", "))]
    assert list(map(objects.name, allotment.untried(everyone, 1))) == expected
