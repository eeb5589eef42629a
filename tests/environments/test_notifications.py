"""Telling people of a plan that waits."""

import shlex

from tests.support.inbox import listening
from tests.support.programs import operating, trimtab
from trimtab import features
from trimtab.environments import api
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.runtime import marks


def notifying(site, inbox):
    own = EnvironmentSettings(workdir=site.folder / "work", source_roots=(site.folder,))
    return operating(site.space, own, chosen=features.pick("environments"), notify_secret=inbox.secret)


async def test_a_plan_is_told_once_with_the_command_that_approves_it(site):
    site.repository.commit({"main.tf": 'resource "terraform_data" "one" {}'})
    async with listening(site.space) as inbox:
        await inbox.name("chat")
        async with notifying(site, inbox):
            await site.apply(budget={"addLimit": 0})
            title, body = await inbox.next()
        assert title == f"Environment/app in {site.space.name} has a plan that waits for approval"
        assert "added 1 exceeds addLimit 0" in body

        async with notifying(site, inbox):
            await site.at_rest()
            command = shlex.split(body.rpartition("Then: trimtab")[2])
            assert (await trimtab(*command, "--kubeconfig", site.space.cluster.kubeconfig)).code == 0
            await site.reaches("Ready")
            await site.space.until(api.ENVIRONMENT, lambda obj: marks.NOTIFIED not in objects.annotations(obj))
            await site.apply("other", budget={"addLimit": 0})
            assert (await inbox.next())[0].startswith("Environment/other ")
