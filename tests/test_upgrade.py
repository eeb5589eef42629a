"""The released operator makes objects of every kind, and today's takes over in the middle of its work."""

import asyncio
import contextlib
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.clusters import require_real_node
from tests.support import apps, build, clusters, component, failures, flows, terraform
from tests.support.component import Component, toy
from tests.support.fixtures import image_loader
from tests.support.programs import ENVIRONMENT, killed_after, trimtab, within
from tests.support.space import Space, eventually, ready
from trimtab.environments import api as environments
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.client import Query, connect
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, POD, SECRET
from trimtab.kube.objects import dig
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_VERSION, CONFIGURATION, FLAT_REQUEST, REQUEST
from trimtab.local import cluster as local
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads import kinds

RELEASED = "becb6b2"
ROOT = Path(__file__).parents[1]
REFUSED = {"nodeSelector": {"not a label": "x"}}


class Version:
    """Trimtab as a program, from one folder of source."""

    def __init__(self, source, cluster, folder):
        self._place = {"env": ENVIRONMENT | {"PYTHONPATH": str(source)}, "cwd": folder}
        self._source, self._kubeconfig, self._folder = source, cluster.kubeconfig, folder

    @contextlib.asynccontextmanager
    async def operating(self):
        """Its log is the test's output."""
        found = await self._start("-c", "import trimtab; print(trimtab.__file__)", stdout=subprocess.PIPE)
        assert Path((await found.communicate())[0].decode()).is_relative_to(self._source)
        assert await (await self._trimtab("install")).wait() == 0
        flags = ("--source-root", self._folder / "code", "--workdir", self._folder / "work")
        async with killed_after(await self._trimtab("run", *flags)) as process:
            yield
            process.terminate()
            assert await process.wait() == 0

    def _trimtab(self, *arguments):
        return self._start("-m", "trimtab", *arguments, "--kubeconfig", self._kubeconfig)

    def _start(self, *arguments, **options):
        return asyncio.create_subprocess_exec(sys.executable, *map(str, arguments), **self._place | options)


class Story:
    """In a namespace of its own: what the released operator does, and what must hold under today's."""

    def __init__(self, space, folder):
        self.space, self.folder = space, folder

    async def between(self):
        """While no operator runs."""
        self.lives = await self.running()

    async def running(self):
        return {
            objects.uid(pod): (objects.name(pod), [each["restartCount"] for each in pod["status"]["containerStatuses"]])
            for pod in await self.space.all(POD)
            if pods.is_active(pod)
        }

    async def versions(self, kind):
        return {objects.name(obj): obj["metadata"]["generation"] for obj in await self.space.all(kind)}


class Application(Story):
    async def before(self):
        space = self.space
        scopes = [{"scopeRef": apps.ref(kinds.HEALTH_SCOPE, "all")}]
        entry = apps.entry("web", apps.scaler(1), apps.volume(size="1Mi"), scopes=scopes)
        await space.put(build.manifest(kinds.HEALTH_SCOPE, "all", spec={"workloadRefs": []}), apps.component())
        await space.reaches("Ready", "web", kind=kinds.COMPONENT)
        await space.put(apps.component("web", build.workload(build.web("two"), name="")))
        await space.put(apps.app(entry, volumeClaims=[{"name": "spare", "size": "1Mi"}]))
        # With no metrics and no Istio these two do nothing, and must go on doing nothing.
        absent = apps.ref(kinds.WORKLOAD, "absent")
        await space.put(
            apps.trait(kinds.AUTOSCALER_TRAIT, "idle", maxReplicas=2, workloadRef=absent),
            apps.trait(kinds.CANARY_TRAIT, "idle", type="traffic", workloadRef=absent),
        )
        await apps.reaches(space, "Ready")
        self.deployments = await self.versions(DEPLOYMENT)

    async def after(self):
        for kind, name in ((kinds.COMPONENT, "web"), (kinds.APPLICATION, "app"), (kinds.WORKLOAD, "web")):
            await self.space.settle(name, kind)
            await self.space.reaches("Ready", name, kind=kind)
        assert (await self.space.get(kinds.COMPONENT, "web"))["status"]["latestRevision"]["name"] == "web-v2"
        assert await self.versions(DEPLOYMENT) == self.deployments
        assert await self.running() == self.lives


class RolledBackWorkload(Story):
    async def before(self):
        await self.space.apply(build.workload(annotations=build.ROLLBACK))
        await self.space.reaches("Ready")
        await self.space.apply(build.workload(build.web("broken", failures.CRASH), annotations=build.ROLLBACK))
        self.status = (await self.space.reaches("RolledBack", saying="and is ready"))["status"]
        self.deployments = await self.versions(DEPLOYMENT)

    async def after(self):
        obj = await self.space.settle()
        assert ready(obj)["reason"] == "RolledBack"
        assert obj["status"]["revisions"] == self.status["revisions"]
        assert await self.versions(DEPLOYMENT) == self.deployments
        assert await self.running() == self.lives

        await self.space.apply(build.workload(build.web("two"), annotations=build.ROLLBACK, **REFUSED))
        await self.space.reaches("RolledBack", saying="nodeSelector")
        await self.space.page("one")


class RolledBackWorkflow(Story):
    async def before(self):
        good = flows.quick("gitops", metadata={"annotations": build.ROLLBACK})
        properties = build.manifest(CONFIG_MAP, "app-props", data={"application.properties": "a=1\n"})
        idle = flows.workflow("preview", name="idle", pod={"replicas": 0}, persistence=flows.DATABASE)
        await self.space.put(flows.platform(), properties, good, idle)
        await flows.reaches(self.space, "ScaledToZero", name="idle")
        await flows.reaches(self.space, "Ready")
        await self.space.edit(WORKFLOW, {"spec": {"podTemplate": REFUSED}})
        await flows.reaches(self.space, "RolledBack", "and is ready")
        self.deployments = await self.versions(DEPLOYMENT)
        self.mark = self.space.audit_mark()

    async def after(self):
        assert ready(await self.space.settle(kind=WORKFLOW))["reason"] == "RolledBack"
        assert all(entry["responseStatus"]["code"] != 422 for entry in self.space.requests_since(self.mark))
        await self.space.settle("idle", WORKFLOW)
        assert await self.versions(DEPLOYMENT) == self.deployments
        assert await self.running() == self.lives

        await self.space.edit(WORKFLOW, {"spec": {"podTemplate": {"container": {"image": "next"}}}}, "idle")
        await self.space.until(
            DEPLOYMENT, lambda obj: flows.main_container(obj)["startupProbe"]["failureThreshold"] == 30, "idle"
        )


class Terraform(Story):
    CODE = """
    variable "journal" {}
    resource "terraform_data" "thing" {
      provisioner "local-exec" { command = "echo created >> ${var.journal}" }
    }
    """

    async def before(self):
        (self.folder / "code" / "main.tf").write_text(self.CODE)
        given = {"source": {"type": "local"}, "vars": {"journal": str(self.folder / "journal")}}
        await self.space.put(terraform.environment(str(self.folder / "code"), **given))
        self.last_run = terraform.last_run(await self.space.reaches("Ready", kind=environments.ENVIRONMENT))
        self.state = (await self.space.get(SECRET, "tfstate-default-app"))["data"]

    async def after(self):
        obj = await self.space.settle(kind=environments.ENVIRONMENT)
        assert (ready(obj)["reason"], terraform.last_run(obj)) == ("Ready", self.last_run)
        assert (await self.space.get(SECRET, "tfstate-default-app"))["data"] == self.state
        assert (self.folder / "journal").read_text() == "created\n"


class ChangeUnderWay(Story):
    async def hold_in_its_trial(self):
        await self.space.edit(CONFIGURATION, {"spec": {"trialSeconds": 3600}}, "shop-db")
        self.request = await self.db.ask({"mode": "other"})
        await self.db.until(lambda status: dig(status, "run", "watchedUntil"))

    async def between(self):
        """The hour passes. The released version has noted the trial's end in a field of its own."""
        await super().between()
        await self.space.edit(CONFIGURATION, {"spec": {"trialSeconds": 0}}, "shop-db")
        over = {"status": {"run": {"watchedUntil": objects.format_time(datetime.now(UTC))}}}
        await self.space.edit(CONFIGURATION, over, "shop-db", "status")
        self.mark = self.space.audit_mark()


class StatefulSetOnTrial(ChangeUnderWay):
    async def before(self):
        self.db = await Component.start(self.space)
        await self.db.change({"level": "2"})
        flat = {"componentName": "db", "parameters": [{"key": "level", "value": "3"}, {"key": "color", "value": "red"}]}
        spec = {"clusterName": "shop", "type": "Reconfiguring", "reconfigures": [flat]}
        await self.space.put(build.manifest(FLAT_REQUEST, "a-later-one", spec=spec))
        await self.db.ended("a-later-one", "Succeed", FLAT_REQUEST)
        await self.hold_in_its_trial()

    async def after(self):
        db = self.db
        await db.ended(self.request, "Succeed")
        history = (await db.settled(4))["status"]["revisions"]
        assert [(each["number"], each["result"]) for each in history] == [(n, "Succeed") for n in (4, 3, 2, 1)]
        assert {ask["status"]["phase"] for k in (REQUEST, FLAT_REQUEST) for ask in await self.space.all(k)} == {
            "Succeed"
        }
        assert await db.overrides() == {"level": "3", "color": "red", "mode": "other"}
        assert [await db.live(name) for name in ("mode", "level")] == [["other"] * 2, ["3"] * 2]
        assert db.disruptions(self.mark) == ["evict app-0"]
        assert [name for uid, (name, _) in (await self.running()).items() if uid in self.lives] == ["app-1"]

        result = await trimtab("config", "rollback", "statefulset/app", "--to", "2", "--yes", *within(self.space))
        assert result.code == 0, result.err
        assert await db.text() == component.TEXT.replace("level = 1", "level = 2")
        assert [await db.live(name) for name in ("mode", "level", "color")] == [["fine"] * 2, ["2"] * 2, [""] * 2]


class DeploymentOnTrial(ChangeUnderWay):
    async def before(self):
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
        self.pace = {"strategy": strategy, "minReadySeconds": 1}
        self.db = await Component.start(self.space, toy(DEPLOYMENT, **self.pace))
        await self.hold_in_its_trial()
        assert (await self.space.get(DEPLOYMENT))["spec"]["strategy"] != strategy

    async def after(self):
        await self.db.ended(self.request, "Succeed")
        await self.db.settled(2)
        await self.db.whole()
        assert self.pace.items() <= (await self.space.get(DEPLOYMENT))["spec"].items()

        async def has_its_own_pods_only():
            return len(await self.db.pods()) == 2

        await eventually(has_its_own_pods_only)
        assert await self.db.live("mode") == ["other"] * 2


class Database(Story):
    async def before(self):
        space, self.db = self.space, clusters.Member(self.space)
        await clusters.define(space)
        await space.put(build.manifest(CLUSTER_VERSION, space.name, spec={"clusterDefinitionRef": space.name}))
        await space.put(clusters.cluster(space, clusterVersionRef=space.name))
        await self.db.hurry()
        await clusters.phase(space, "Running")
        await self.db.change({"color": "red"})
        self.revision = (await self.db.until(lambda status: "run" not in status))["status"]["liveRevision"]

    async def after(self):
        await self.space.settle("shop", CLUSTER)
        await self.space.settle("shop-db", CONFIGURATION)
        await clusters.phase(self.space, "Running")
        assert (await self.db.settled(self.revision))["status"]["revisions"][0]["number"] == self.revision
        await self.db.change({"password": "new"})
        assert [await self.db.live(name) for name in ("color", "level")] == [["red"], ["64"]]
        assert await self.running() == self.lives


STORIES = (
    Application,
    RolledBackWorkload,
    RolledBackWorkflow,
    Terraform,
    StatefulSetOnTrial,
    DeploymentOnTrial,
    Database,
)


@pytest.fixture
def released(tmp_path):
    """The folder with its source."""
    try:
        archive = subprocess.run(["git", "archive", RELEASED, "src"], cwd=ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and a clone whose history has the released commit {RELEASED}")
    subprocess.run(["tar", "-x"], input=archive, cwd=tmp_path, check=True)
    return tmp_path / "src"


@pytest.fixture
def new_cluster(released, tmp_path):
    require_real_node()
    with local.up(tmp_path / "cluster", local.Node.REAL, audit=True) as started:
        image_loader(started)(flows.STAND_IN)
        yield started


async def unused_kinds(client):
    discovery = Discovery(client)
    served = [await discovery.resource(objects.name(crd)) for crd in await client.select(Query(CRD))]
    return [kind.resource for kind in served if not await client.select(Query(kind))]


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.timeout(600)
async def test_todays_operator_carries_on_from_the_released_one(released, new_cluster, tmp_path):
    (tmp_path / "code").mkdir()
    async with connect(new_cluster.kubeconfig, user_agent="test") as client:
        stories = [story(await Space.new(new_cluster, client), tmp_path) for story in STORIES]
        async with Version(released, new_cluster, tmp_path).operating():
            await asyncio.gather(*(story.before() for story in stories))
        assert await unused_kinds(client) == []
        await asyncio.gather(*(story.between() for story in stories))
        async with Version(ROOT / "src", new_cluster, tmp_path).operating():
            await asyncio.gather(*(story.after() for story in stories))
