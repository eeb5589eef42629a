"""The Job runner, on the real node."""

import json
from importlib import resources

import pytest

from tests.support import terraform
from tests.support.programs import killed_after, start
from tests.support.space import message
from tests.support.terraform import THINGS, last_run
from trimtab.kube import manifests, objects
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import JOB, SERVICE_ACCOUNT
from trimtab.local import operator_image
from trimtab.runtime import marks

pytestmark = pytest.mark.real_node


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
