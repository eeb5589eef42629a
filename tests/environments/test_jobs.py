"""The Job runner, on the real node."""

import json
from importlib import resources

import pytest

from tests.support import build, killing, terraform
from tests.support.programs import killed_after, start
from tests.support.space import eventually, message
from tests.support.terraform import THINGS, last_run
from trimtab.environments.launchers import job as launcher
from trimtab.kube import manifests, objects
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CLAIM, JOB, SECRET, SERVICE_ACCOUNT, Kind
from trimtab.local import operator_image
from trimtab.runtime import marks

pytestmark = pytest.mark.real_node

CACHE = "/work/.providers"
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)


async def test_a_job_applies_with_its_own_rights_and_outlives_a_killed_operator(pod_folder, idle_node):
    volume = pod_folder
    site = terraform.Site(idle_node, volume)
    wait = f"id -u; until [ -e {volume}/open ]; do sleep 0.1; done"
    slow = f'resource "terraform_data" "slow" {{\n provisioner "local-exec" {{ command = "{wait}" }}\n}}\n'
    site.repository.commit({"main.tf": THINGS + slow})
    await site.apply(budget={"addLimit": 1})
    declared = f"{volume}={json.dumps({'hostPath': {'path': str(volume)}})}"
    flags = ("--runner=job", "--runner-image", operator_image.IMAGE, "--source-volume", declared)
    command = site.command("run", "--no-leader-elect", "--controllers=environments", *flags)

    async with killed_after(await start(*command)):
        await site.reaches("RunnerNotAllowed", "ServiceAccount/trimtab-runner does not exist")
        account, *rights = manifests.parse((resources.files("trimtab") / "examples/runner.yaml").read_bytes(), "")
        await idle_node.apply(account | {"metadata": {"name": objects.name(account)}}, SERVICE_ACCOUNT)
        await site.reaches("RunnerNotAllowed", "has not opted in")
        await idle_node.apply(account, SERVICE_ACCOUNT)
        assert "the runner did not start" in message(await site.reaches("Failed", "cannot get resource"))

        for right in rights:
            await idle_node.apply(right, await Discovery(idle_node.client).kind(right["apiVersion"], right["kind"]))
        waiting = await site.reaches("AwaitingApproval")
        await site.annotate(marks.APPROVE, waiting["status"]["plan"]["id"])
        await site.reaches("Running", "Infra: terraform_data.")
        (job,) = await idle_node.all(JOB)

    async with killed_after(await start(*command)):
        await site.settle()
        assert [objects.uid(each) for each in await idle_node.all(JOB)] == [objects.uid(job)]
        (volume / "open").touch()
        done = await site.reaches("Ready")
    assert (last_run(done), done["status"]["outputs"]) == (last_run(waiting) + 1, {"count": 1})
    assert await site.resources() == {"thing": None, "slow": None}
    assert job["spec"]["backoffLimit"] == 0
    assert await idle_node.all(JOB) == []
    assert (await site.log()).count("(local-exec): 65534") == 1


async def with_jobs(space, volume):
    """Returns the site, the operator's settings, and a folder that the Jobs can write to at CACHE."""
    await space.put(*manifests.parse((resources.files("trimtab") / "examples/runner.yaml").read_bytes(), ""))
    (shared := volume / "cache").mkdir()
    shared.chmod(0o777)
    terms = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    disk = terms | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(shared)}}
    claim = terms | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": space.name}
    await space.client.create(VOLUME, build.manifest(VOLUME, space.name, spec=disk))
    await space.apply(build.manifest(CLAIM, launcher.CACHE_CLAIM, spec=claim), CLAIM)
    declared = {volume: {"hostPath": {"path": str(volume)}}}
    settings = {"runner": "job", "runner_image": operator_image.IMAGE, "source_volumes": declared}
    return terraform.Site(space, volume), settings, shared


@pytest.mark.long
@pytest.mark.parametrize(
    ("point", "runner_too"), [(point, index % 2 == 0) for index, point in enumerate([*killing.POINTS, "after-b"])]
)
async def test_after_a_kill_in_a_job_the_advice_makes_nothing_twice(pod_folder, idle_node, point, runner_too):
    site, settings, shared = await with_jobs(idle_node, pod_folder)
    site.repository.commit({"main.tf": killing.code(CACHE, point)})
    await site.apply()
    async with site.operating(**settings):
        await killing.kill(site, shared, runner_too=runner_too)
        await killing.follow_the_advice(site, shared)
    assert sorted(name for name, _ in killing.cloud(shared)) == list(killing.NAMES)


@pytest.mark.long
async def test_a_job_has_what_its_template_says_and_keeps_a_state_that_is_too_large(pod_folder, idle_node):
    site, settings, _ = await with_jobs(idle_node, pod_folder)
    site.repository.commit({"main.tf": terraform.noise(600)})
    as_in_a_pod = {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
    }
    limits = {"limits": {"memory": "1Gi"}}
    own = {"labels": {"azure.workload.identity/use": "true"}, "resources": limits, "securityContext": {}}
    await site.apply(job=as_in_a_pod | own | {"resources": {"limits": {"memory": "lots"}}})
    async with site.operating(**settings):
        assert "spec.infra.job" in message(await site.reaches("Failed", "the runner did not start"))
        await site.edit(job=own | {"nodeSelector": {"kubernetes.io/os": "none"}})
        await site.reaches("Running", "cannot be scheduled")
        (stuck,) = await idle_node.names(JOB)
        await site.edit(job=as_in_a_pod | own)

        async def has_a_job():
            return [job for job in await idle_node.all(JOB) if objects.name(job) != stuck]

        template = (await eventually(has_a_job))[0]["spec"]["template"]
        await site.reaches("AwaitingApproval", "the state could grow")
        await site.env("approve", "app")
        await site.reaches("Failed", "kept in Secret/app-trimtab-unsaved-0")
    pod = template["spec"]
    assert (as_in_a_pod.items() <= pod.items(), pod["containers"][0]["resources"]) == (True, limits)
    assert ("runAsUser" in pod["securityContext"], pod["securityContext"]["runAsNonRoot"]) == (False, True)
    assert template["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert "app-trimtab-unsaved-1" in await idle_node.names(SECRET)
