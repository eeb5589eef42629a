"""Guarding as a user meets it: the operator from the chart, default settings, Helm and kubectl."""

import asyncio
import base64
import contextlib
import json

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT
from tests.support.helm import helm
from tests.support.isolated import BAD, GOOD, Isolated, workload
from tests.support.programs import trimtab, within
from tests.support.space import Space, eventually
from trimtab import programs
from trimtab.changes import isolation
from trimtab.changes.api import GUARD
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, POD, SECRET, STATEFUL_SET

pytestmark = [pytest.mark.real_node, pytest.mark.long]
KINDS = {"web": DEPLOYMENT, "db": STATEFUL_SET, "agent": DAEMON_SET}


class Release:
    """A user's chart, with a workload of each kind."""

    def __init__(self, space, folder):
        self._space, self._folder = space, folder
        self.apps = [Isolated(space, self._workload(name, "")) for name in KINDS]
        for app in self.apps:
            app.manifest = self._workload(app.name, "")
        (folder / "templates").mkdir(parents=True)
        (folder / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")

    async def upgrade(self, text, checksum, token="first-token"):
        self._manifests = [
            build.manifest(SECRET, "login", data={"token": base64.b64encode(token.encode()).decode()}),
            *(build.manifest(CONFIG_MAP, name, data={FILE: text}) for name in KINDS),
            *(self._workload(name, checksum) for name in KINDS),
        ]
        for number, manifest in enumerate(self._manifests):
            (self._folder / "templates" / f"{number}.yaml").write_text(json.dumps(manifest))
        await self.helm("upgrade", "--install", "shop", self._folder)

    async def helm(self, *arguments):
        result = await helm(*arguments, *within(self._space))
        assert result.code == 0, result.err

    async def each(self, do):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(do(app)) for app in self.apps]
        return [task.result() for task in tasks]

    async def is_live(self, revision, level):
        await self.each(lambda app: app.settled(revision))
        await self.each(lambda app: app.serves(level))

    @contextlib.asynccontextmanager
    async def healing(self):
        """Applies the manifests every second, as a GitOps tool's self-heal does."""

        async def heal():
            while True:
                for manifest in self._manifests:
                    kind = next(k for k in (SECRET, CONFIG_MAP, *KINDS.values()) if k.name == manifest["kind"])
                    owned = manifest["metadata"] | {"labels": {"app.kubernetes.io/managed-by": "Helm"}}
                    notes = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": self._space.name}
                    owned["annotations"] = objects.annotations(manifest) | notes
                    await self._space.apply(manifest | {"metadata": owned}, kind, "helm")
                await asyncio.sleep(1)

        async with asyncio.TaskGroup() as group:
            task = group.create_task(heal())
            yield
            task.cancel()

    @staticmethod
    def _workload(name, checksum):
        made = workload(KINDS[name], name=name, config_map=name)
        made["spec"]["template"]["metadata"]["annotations"] = {"checksum": checksum}
        (container,) = made["spec"]["template"]["spec"]["containers"]
        container["env"].append({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}})
        container["command"][-1] = "case $TOKEN in bad*) exit 1; esac; " + container["command"][-1]
        return made


@pytest.fixture
async def home(idle_node, load_image):
    """The operator's namespace."""
    load_image("trimtab")
    home = await Space.new(idle_node.cluster, idle_node.client)
    values = {"image": {"tag": "local"}, "replicas": 1, "namespaces": [idle_node.name]}
    result = await helm("install", "trimtab", *within(home), "--wait", "--wait-for-jobs", values=values)
    assert result.code == 0, result.err
    yield home
    await helm("uninstall", "trimtab", *within(home), "--ignore-not-found")


@pytest.fixture
async def release(idle_node, home, tmp_path):
    release = Release(idle_node, tmp_path / "shop")
    await release.upgrade(TEXT, "1")
    await release.each(lambda app: app.isolate((GUARD, app.guard)))
    await release.each(lambda app: app.reaches("Ready"))
    return release


@pytest.mark.timeout(900)
async def test_a_bad_commit_disturbs_one_pod_however_often_it_is_applied(idle_node, home, release):
    async def written(app):
        config_map, owner = await idle_node.get(CONFIG_MAP, app.name), await idle_node.get(app.kind, app.name)
        return config_map["data"], owner["metadata"]["generation"]

    lives = dict(zip(release.apps, await release.each(Isolated.lives), strict=True))
    async with release.apps[0].watching() as seen:
        await release.upgrade(BAD, "1")
        async with release.healing():
            await release.each(lambda app: app.reaches("RolledBack", "FATAL: no such mode"))
            assert list(map(len, await release.each(lambda app: app.changed_since(lives[app])))) == [0, 1, 1]
            await release.each(Isolated.delete_pods)
            await release.each(lambda app: app.serves("1"))
    assert (len(seen[BAD]), await release.each(written)) == (3, [({FILE: BAD}, 1)] * 3)
    assert sorted(await release.apps[0].changes()) == ["RolledBack"] * 3 + ["Succeeded"] * 3

    await release.upgrade(GOOD, "1", "second-token")
    await release.each(lambda app: app.serves("2"))
    await release.each(lambda app: app.reaches("Ready"))
    assert await release.each(lambda app: app.run("sh", "-c", "echo $TOKEN")) == [
        ["second-token"] * count for count in (2, 2, 1)
    ]

    web, db, _ = release.apps
    lives = {app: await app.lives() for app in (web, db)}
    await release.upgrade(GOOD, "1", "bad-token")
    await release.each(lambda app: app.reaches("Failed", "a Secret is never held back"))
    assert (await web.lives()).items() >= lives[web].items()
    assert await db.changed_since(lives[db]) == ["db-1"]


@pytest.mark.timeout(900)
async def test_a_checksum_rolls_once_and_is_undone_and_pods_start_without_us(idle_node, home, release, tmp_path):
    async with release.apps[0].watching() as seen:
        await release.upgrade(GOOD, "2")
        await release.is_live(2, "2")
    assert seen[GOOD] == set(map(objects.uid, [pod for app in release.apps for pod in await app.pods()]))

    await release.helm("rollback", "shop")
    await release.is_live(3, "1")
    kubectl = [programs.find("kubectl"), "--cache-dir", tmp_path / "cache"]
    for name, kind in KINDS.items():
        result = await trimtab("rollout", "undo", f"{kind.plural}/{name}", *within(idle_node), program=kubectl)
        assert result.code == 0, result.err
    await release.is_live(4, "2")

    async def are_gone():
        return not [pod for pod in await home.all(POD) if objects.controller(pod)["kind"] != "Job"]

    async def pods_start_on_the_users_files():
        await eventually(are_gone)
        await release.each(Isolated.delete_pods)
        await release.each(lambda app: app.serves("1"))
        assert not [pod for app in release.apps for pod in await app.pods() if isolation.is_marked(pod)]

    (operator,) = await home.names(DEPLOYMENT)
    await home.edit(DEPLOYMENT, {"spec": {"replicas": 0}}, operator)
    await pods_start_on_the_users_files()
    assert (await helm("uninstall", "trimtab", *within(home), "--wait")).code == 0
    await pods_start_on_the_users_files()

    async def no_copy_is_left():
        return await release.apps[0].copies() == []

    await eventually(no_copy_is_left)
