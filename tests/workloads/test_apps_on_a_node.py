"""Applications whose pods really run."""

import pytest

from tests.support import apps, build
from tests.support.apps import app, component, entry, reaches, scaler
from tests.support.programs import operating, trimtab
from tests.support.space import eventually
from trimtab import programs
from trimtab.cli.examples import EXAMPLES
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CLAIM, DEPLOYMENT, POD, REPLICA_SET, SERVICE
from trimtab.workloads import kinds

pytestmark = pytest.mark.real_node


async def pods(space):
    running = [pod for pod in await space.all(POD) if not objects.is_terminating(pod)]
    return {
        objects.uid(pod): sum(c["restartCount"] for c in pod["status"].get("containerStatuses", ())) for pod in running
    }


def command(space, *arguments):
    return trimtab(*arguments, "-n", space.name, "--kubeconfig", space.cluster.kubeconfig)


async def test_scaling_restarts_nothing_and_an_empty_list_removes_everything_but_data(node):
    auto = apps.trait(kinds.AUTOSCALER_TRAIT, minReplicas=1, maxReplicas=3)
    others = [entry("auto", auto), entry("plain", apps.volume(size="1Mi"))]
    await node.put(
        component(), component("auto"), component("plain", apps.plain()), app(entry("web", scaler(1)), *others)
    )
    await reaches(node, "Ready")
    before = await pods(node)
    assert len(before) == len(await node.all(REPLICA_SET)) == 3

    await node.edit(DEPLOYMENT, {"spec": {"replicas": 2}}, "auto", "scale")  # as its autoscaler would
    await node.put(app(entry("web", scaler(2)), *others, metadata={"annotations": {"edited": "yes"}}))
    await reaches(node, "Ready")
    await node.edit(DEPLOYMENT, {"spec": {"replicas": 3}}, "web", "scale")
    await node.until(DEPLOYMENT, lambda obj: obj["spec"]["replicas"] == 2, "web")
    assert before.items() <= (await pods(node)).items()
    assert len(await node.all(REPLICA_SET)) == 3
    assert (await node.get(DEPLOYMENT, "auto"))["spec"]["replicas"] == 2

    await node.put(app())
    assert objects.condition(await reaches(node, "Ready"), "Synced")["status"] == "True"

    async def is_empty():
        return not [obj for kind in (*kinds.MEMBERS, DEPLOYMENT, SERVICE, POD) for obj in await node.all(kind)]

    await eventually(is_empty)
    assert await node.names(CLAIM) == ["plain-0-data"]


async def test_fault_20_a_component_edit_reaches_every_application_and_a_crash_is_named_in_each(node):

    await node.put(component(called="metadata.name"))
    await node.put(*(app(entry(values={"called": each}), name=each) for each in ("one", "two")))
    for each in ("one", "two"):
        await reaches(node, "Ready", name=each)

    await node.put(
        component("web", build.workload(build.web(script="echo no disk; exit 3"), name=""), called="metadata.name")
    )
    for each in ("one", "two"):
        await reaches(node, "CrashLoop", f"ContainerizedWorkload/{each}: ", name=each)
    await node.reaches("CrashLoop", "one", "no disk")  # the cause can come before its log
    why = await command(node, "why", "appconfig/one")
    assert why.code == 1
    assert "  ContainerizedWorkload/one  Stalled (CrashLoop)" in why.out
    assert why.out.count("no disk") == 1

    await node.put(component("web", build.workload(build.web("two"), name=""), called="metadata.name"))
    for each in ("one", "two"):
        await reaches(node, "Ready", name=each)
        await node.page("two", each)


@pytest.fixture
def tofu():
    programs.own_or_pinned("tofu")


async def test_the_example_provisions_passes_an_output_on_and_runs_a_workflow(tofu, idle_node, tmp_path):
    await idle_node.put(*manifests.parse((EXAMPLES / "shop.yaml").read_bytes(), "shop.yaml"))
    async with operating(idle_node, EnvironmentSettings(source_roots=(EXAMPLES,), workdir=tmp_path)):
        await reaches(idle_node, "Ready", "3 of 3", "shop")
        await idle_node.page("Orders go to amqp://shop.example.com/orders\n", "storefront")
    tree = (await command(idle_node, "status")).out
    assert len(await idle_node.all(REPLICA_SET)) == 2
    for line in (
        "\n├── ContainerizedWorkload/storefront  Ready",
        "│   │   ├── Pod/storefront-",
        "── Environment/queues  Ready",
    ):
        assert line in tree
    assert tree.count("SonataFlow/checkout") == 1
