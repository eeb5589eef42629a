"""On real pods: the operator dies after every single thing that it does, and a new one takes over."""

import pytest

from tests.faults import faults, scenarios
from tests.faults.faults import Fault
from tests.faults.world import World
from tests.support.component import TEXT, Component, toy
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, STATEFUL_SET

pytestmark = pytest.mark.real_node


class Relentless:
    """A trigger that kills after each write or signal, unless an operator has already died of it in this step."""

    def __init__(self):
        self.deaths, self._survivable = 0, set()

    def passing(self, who, what):
        if what.endswith("-history"):  # the step is on record, so the next one begins
            self._survivable.clear()
        if who != faults.OPERATOR or what in self._survivable or what.endswith(faults.REPORT):
            return None
        self._survivable.add(what)
        self.deaths += 1
        return Fault.KILL_AFTER


@pytest.mark.parametrize(
    ("kind", "change", "phase"),
    [
        pytest.param(STATEFUL_SET, {"level": "2"}, "Succeed", marks=pytest.mark.long),
        pytest.param(STATEFUL_SET, {"mode": "other"}, "Succeed", marks=pytest.mark.long),
        (STATEFUL_SET, {"mode": "crash"}, "Failed"),
        pytest.param(DEPLOYMENT, {"mode": "crash"}, "Failed", marks=pytest.mark.long),
    ],
    ids=["reload", "restart", "rollback", "rollback of a Deployment"],
)
async def test_killing_the_operator_at_any_step_leads_to_the_same_end(idle_node, tmp_path, kind, change, phase):
    app = await Component.start(idle_node, toy(kind))
    lives, spec, mark = await app.lives(), (await idle_node.get(kind))["spec"], idle_node.audit_mark()
    async with World.around(idle_node, tmp_path, scenarios.NAMED["statefulset"].kinds) as world:
        world.trigger = Relentless()
        await world.operate("reconfigure")
        await app.change(change, phase)

    ((name, value),) = change.items()
    assert world.trigger.deaths >= 12
    assert await app.live(name) == [value if phase == "Succeed" else "fine"] * 2
    assert (await app.text() == TEXT, await app.overrides()) == ((False, change) if phase == "Succeed" else (True, {}))
    expected = {"2": [], "other": ["evict app-1", "evict app-0"], "crash": ["evict app-1", "delete app-1"]}[value]
    assert app.disruptions(mark) == (expected if kind == STATEFUL_SET else ["delete app-trial-2"])
    assert await app.changed_since(lives) == sorted({line.split()[1] for line in app.disruptions(mark)} & lives.keys())
    assert (await idle_node.get(kind))["spec"] == spec
    managers = (await idle_node.get(CONFIG_MAP, "conf"))["metadata"]["managedFields"]
    assert "trimtab" not in [entry["manager"] for entry in managers]
