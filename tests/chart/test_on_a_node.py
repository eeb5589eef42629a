"""The chart, installed by Helm, with the operator in a pod."""

import json
import re

import pytest

from tests.support import admission, apps, flows, terraform
from tests.support.component import Component, toy
from tests.support.helm import helm
from tests.support.space import Space, eventually
from trimtab.cli.examples import EXAMPLES
from trimtab.kube import manifests, objects, pods
from trimtab.kube.client import Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import DEPLOYMENT, LEASE, MUTATING_WEBHOOKS, POD, SECRET, SERVICE
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import APPLICATION

pytestmark = pytest.mark.real_node


@pytest.mark.timeout(600)
async def test_every_feature_works_and_no_upgrade_move_or_uninstall_touches_it(pod_folder, idle_node, load_image):
    load_image(flows.STAND_IN)
    space, home = idle_node, await Space.new(idle_node.cluster, idle_node.client)
    where = ("trimtab", "--kubeconfig", space.cluster.kubeconfig, "-n", home.name)
    volume = {"hostPath": {"path": str(pod_folder)}}
    values = {
        "image": {"tag": "local"},
        "replicas": 1,
        "extraArgs": [f"--source-volume={pod_folder}={json.dumps(volume)}"],
        "extraVolumes": [{"name": "code"} | volume],
        "extraVolumeMounts": [{"name": "code", "mountPath": str(pod_folder)}],
    }

    async def release(verb, shard):
        result = await helm(
            verb, *where, "--wait", "--wait-for-jobs", values=values | {"shards": {shard: [space.name]}}
        )
        assert result.code == 0, result.err

    async def users_pods():
        found = [pod for pod in await space.all(POD) if objects.controller(pod)["kind"] != "Job"]
        return {objects.uid(pod): pod["status"]["containerStatuses"][0]["restartCount"] for pod in found}

    await release("install", "blue")
    (operator,) = await home.all(POD)
    said = await pods.execute(home.client, operator, "operator", ["sh", "-c", "id -u; cue version; touch /file"])
    assert (said.out.startswith("65534\ncue version"), "Read-only" in said.err) == (True, True)

    async def is_asked_about_pods():
        """The operator's pod counts what reaches it through the Service, under its own certificate."""
        (pod,) = [each for each in await home.all(POD) if not objects.is_terminating(each)]

        async def count():
            text = await home.client.request("GET", POD.path(home.name, f"{objects.name(pod)}:8080", "proxy/metrics"))
            return re.search(rb'trimtab_admissions_total{result="unchanged"} (.*)', text)[1]

        before = await count()
        await admission.new_pod(space)
        return await count() != before

    async def webhooks():
        found = map(objects.name, await home.client.select(Query(MUTATING_WEBHOOKS)))
        return [name.partition(".")[0] for name in found if name.endswith(home.name)]

    await eventually(is_asked_about_pods)

    site = terraform.Site(space, pod_folder)
    site.repository.commit({"main.tf": terraform.THINGS})
    await space.put(*manifests.parse((EXAMPLES / "runner.yaml").read_bytes(), "runner.yaml"))
    await site.apply()
    await space.put(apps.component(), apps.app(apps.entry()), flows.quick(name="flow"))
    database = await Component.start(space, toy(replicas=1))
    await database.change({"level": "2"})
    await database.change({"mode": "other"})
    assert (await database.live("level"), await database.live("mode")) == (["2"], ["other"])
    await apps.reaches(space, "Ready")
    await space.reaches("Ready", "flow", kind=WORKFLOW)
    assert (await site.reaches("Ready"))["status"]["outputs"] == {"count": 1}
    log = await home.client.logs(operator, "operator", previous=False, lines=10_000, max_bytes=2**22)
    assert ("leading" in log, "forbidden" in log) == (True, False), log

    before = await users_pods()
    await release("upgrade", "green")
    await space.until(LEASE, lambda lease: "green" in lease["spec"]["holderIdentity"], "trimtab")
    await eventually(is_asked_about_pods, ignoring=(ValueError, ApiError))  # while the old shard's pod is there
    assert await webhooks() == ["trimtab-green-webhook"]
    await space.delete(SERVICE, "web")
    await space.until(SERVICE, name="web")
    for kind, name in ((APPLICATION, "app"), (WORKFLOW, "flow")):
        await space.settle(name, kind)
    assert (await helm("uninstall", *where, "--wait")).code == 0
    assert (await home.all(DEPLOYMENT), await home.all(SECRET), await webhooks()) == ([], [], [])
    assert (len(before), await users_pods()) == (3, before)
    assert (await site.resources(), await space.names(APPLICATION)) == ({"thing": None}, ["app"])
