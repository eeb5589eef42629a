"""KubeBlocks' own charts. They are not ours to keep, so $KUBEBLOCKS_CHARTS must name a checkout's `deploy` folder."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from tests.support import clusters
from tests.support.clusters import Member
from tests.support.helm import helm
from tests.support.programs import operating, trimtab
from tests.support.space import Space, message
from trimtab.kube import manifests, objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import DEPLOYMENT, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER, CONSTRAINT

CHARTS = Path(os.environ.get("KUBEBLOCKS_CHARTS", "/nonexistent"))
pytestmark = [pytest.mark.long, pytest.mark.skipif(not CHARTS.is_dir(), reason="needs $KUBEBLOCKS_CHARTS")]

# With their default values. docs/operators/clusters.md says why.
NOT_INSTALLED = {"foxlake", "neon", "mongodb-sharding"}
NOT_RUN = {"orioledb": "there is no Cluster/etcd", "mysql": "not valid YAML", "tdengine": "$(SVC_PORT_tdengine)"}


def names():
    return sorted(folder.name.removesuffix("-cluster") for folder in CHARTS.glob("*-cluster"))


@pytest.fixture
def charts(tmp_path):
    """A copy, with the one dependency that lies beside them in place."""
    copy = shutil.copytree(CHARTS, tmp_path / "deploy")
    for chart in copy.glob("*-cluster/Chart.yaml"):
        if "kblib" in chart.read_text():
            shutil.copytree(copy / "kblib", chart.parent / "charts/kblib", dirs_exist_ok=True)
    return copy


@pytest.mark.timeout(900)
async def test_helm_installs_them_and_their_workloads_are_made(own_cluster, chosen, charts):
    problems = {}
    async with connect(own_cluster.kubeconfig, user_agent="test") as client:
        space = Space(own_cluster, client, "default")

        async def install(release, chart):
            done = await helm("install", release, charts / chart, "--kubeconfig", own_cluster.kubeconfig)
            if done.code:
                problems[chart.removesuffix("-cluster")] = done.err

        async def problem_of(name):
            def has_an_answer(obj):
                reason = objects.condition(obj, "Ready").get("reason")
                return obj["status"].get("appliedGeneration") or reason not in (None, "Progressing")

            found = await space.until(CLUSTER, has_an_answer, name)
            made = {*await space.names(STATEFUL_SET), *await space.names(DEPLOYMENT)}
            wanted = {f"{name}-{each['name']}" for each in found["spec"]["componentSpecs"]}
            return None if wanted <= made else message(found)

        chosen_names = [name for name in names() if name not in NOT_INSTALLED]
        for name in (name for name in chosen_names if (charts / name).is_dir()):
            await install(f"{name}-addon", name)
        async with operating(space, chosen=chosen):
            for number, name in enumerate(chosen_names):
                known = set(await space.names(CLUSTER))
                await install(f"c{number}", f"{name}-cluster")
                made = set(await space.names(CLUSTER)) - known
                assert made or name in problems
                for problem in filter(None, [await problem_of(each) for each in made]):
                    problems[name] = problem
            for name in await space.names(CONSTRAINT):
                if (found := await space.until(CONSTRAINT, lambda obj: "phase" in obj["status"], name))["status"][
                    "phase"
                ] != "Available":
                    problems[name] = message(found)
    unexpected = [f"{name}: {why}" for name, why in problems.items() if name not in NOT_RUN or NOT_RUN[name] not in why]
    assert not unexpected, "\n".join(unexpected)
    assert problems.keys() == NOT_RUN.keys()


@pytest.mark.parametrize("name", ["redis", "postgresql", "apecloud-mysql", "kafka", "qdrant", "pulsar"])
async def test_they_render_with_no_cluster(charts, name):
    texts = [(await helm("template", "shop", charts / chart)).out for chart in (name, f"{name}-cluster")]
    rendered = await trimtab("render", "-f", "-", stdin="\n---\n".join(texts).encode())
    assert (rendered.code, "kind: StatefulSet" in rendered.out) == (0, True), rendered.err


@pytest.mark.real_node
async def test_upstreams_mysql_constraint_and_script_change_a_real_server(node, load_image, charts):
    text = (await helm("template", "addon", charts / "apecloud-mysql", "-n", node.name)).out
    theirs = {objects.name(obj): obj for obj in manifests.parse(text.encode(), "the chart")}
    constraint = theirs["mysql8.0-config-constraints"] | {"metadata": {"name": node.name}}
    await node.put(theirs["mysql-reload-script"], constraint)
    await node.reaches("Ready", node.name, kind=CONSTRAINT)
    await asyncio.to_thread(load_image, "mysql")
    await clusters.example(node, "mysql", ("constraintRef: mysql", f"constraintRef: {node.name}"))
    db = Member(node, "mysql-cluster", "mysql", "mysql-config", "my.cnf")
    await clusters.phase(node, "Running", db.cluster)
    lives = await db.lives()
    await db.change({"max_connections": "321", "long_query_time": "2", "sort_buffer_size": "2097152"})
    query = "SELECT @@max_connections, @@long_query_time, @@sort_buffer_size"
    live = await db.run("sh", "-c", 'MYSQL_PWD=$MYSQL_ROOT_PASSWORD mysql -uroot -N -e "$0"', query)
    assert (live, await db.changed_since(lives)) == (["321\t2.000000\t2097152"], [])
    # Its script puts a fraction in quotes, which the server refuses.
    assert "The old configuration is back" in message(await db.change({"long_query_time": "2.5"}, "Failed"))
    assert "max_connections" in message(await db.change({"max_connections": "0"}, "Failed"))
