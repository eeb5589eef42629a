"""An Environment that comes back from a backup: with a new UID, no status, and its Secrets before or after it."""

import pytest

from tests.support import backups, terraform
from tests.support.programs import trimtab
from tests.support.space import Space, message
from tests.support.terraform import last_run, said
from trimtab.environments import api, restoring
from trimtab.environments.execution import runs
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.runtime import marks

KINDS = [SECRET, CONFIG_MAP, api.ENVIRONMENT]
STATE = "tfstate-default-app"
RUN = runs.secret_name("app")
AFTER_A_RESTORE = "it is the first plan since a restore"


def journaled(folder):
    """One resource for each name, which notes in `journal` that it is created."""
    return f"""
variable "names" {{ default = ["a"] }}
resource "terraform_data" "thing" {{
  for_each = toset(var.names)
  provisioner "local-exec" {{ command = "echo +${{each.key}} >> {folder}/journal" }}
}}
output "count" {{ value = length(var.names) }}
"""


def journal(site):
    return (site.folder / "journal").read_text().split()


def named(saved, *names):
    return [obj for obj in saved if objects.name(obj) in names]


async def after_a_disaster(site):
    """Go on in an empty namespace. Nothing would collect garbage in the old one."""
    site.space = await Space.new(site.space.cluster, site.space.client)


async def test_an_environment_that_comes_back_first_waits_for_its_state(site, tmp_path):
    site.repository.commit({"main.tf": journaled(tmp_path)})
    await site.apply(outputsSecret="outputs")
    async with site.operating():
        before = await site.reaches("Ready")
        saved = await backups.backup(site.space, KINDS)

    await after_a_disaster(site)
    async with site.operating():
        await backups.restore(site.space, named(saved, "app"))
        await site.reaches("AwaitingRestore", f"Secret/{STATE}")
        assert await site.space.names(SECRET) == []  # a restore skips what exists
        await backups.restore(site.space, named(saved, STATE))
        after = await site.reaches("Ready")
        await backups.restore(site.space, saved)
        assert last_run(await site.at_rest()) == last_run(after) > last_run(before)
    assert (said(after), journal(site)) == ("terraform plan: nothing to do", ["+a"])
    assert (after["status"]["outputs"], await site.secret("outputs")) == ({"count": 1}, {"count": "1"})
    assert "restored" not in after["status"]


async def test_a_backup_from_the_middle_of_the_first_apply_creates_nothing_twice(site, tmp_path):
    site.repository.commit({"main.tf": terraform.gated(tmp_path)})
    await site.apply()
    async with site.operating():
        await site.reaches("Running", "terraform_data.slow: Creating")
        saved = await backups.backup(site.space, KINDS)
        (tmp_path / "open").touch()
        await site.reaches("Ready")
    (run,) = named(saved, RUN)

    await after_a_disaster(site)
    async with site.operating():
        await backups.restore(site.space, named(saved, "app"))
        await site.reaches("AwaitingRestore")
        await backups.restore(site.space, saved)
        waiting = await site.reaches("AwaitingApproval", AFTER_A_RESTORE)
        assert "terraform_data.slow: Creating" in await site.log()

        # The same run as it was before a runner had claimed it, and as the last object to come back.
        await site.space.gone(SECRET, RUN)
        await backups.restore(site.space, [run | {"data": {"request": run["data"]["request"]}}])
        await site.space.gone(SECRET, RUN)
        assert last_run(await site.at_rest()) == last_run(waiting)
    assert (tmp_path / "starts").read_text() == "x\n"


async def test_an_approval_that_was_spent_after_the_backup_does_not_count_again(site, tmp_path):
    site.repository.commit({"main.tf": journaled(tmp_path)})
    await site.apply(budget={"addLimit": 0})
    async with site.operating():
        plan = (await site.reaches("AwaitingApproval"))["status"]["plan"]["id"]
    await site.annotate(marks.APPROVE, plan)
    saved = await backups.backup(site.space, KINDS)
    async with site.operating():
        await site.reaches("Ready")

    await after_a_disaster(site)
    await backups.restore(site.space, saved, "reversed")
    async with site.operating():
        waiting = await site.reaches("AwaitingApproval", AFTER_A_RESTORE)
        assert waiting["status"]["plan"]["id"] != plan
        assert journal(site) == ["+a"]
        # A person can still decide to apply it again.
        assert (await trimtab(*site.command("env", "approve", "app"))).code == 0
        await site.reaches("Ready")
    assert journal(site) == ["+a", "+a"]


@pytest.mark.parametrize("has_checkpoint", [True, False])
async def test_without_its_state_an_old_approval_makes_nothing_twice(site, tmp_path, has_checkpoint):
    site.repository.commit({"main.tf": journaled(tmp_path)})
    await site.apply(budget={"addLimit": 0})
    async with site.operating():
        await site.reaches("AwaitingApproval")
        await site.env("approve", "app")
        await site.reaches("Ready")
    saved = [obj for obj in await backups.backup(site.space, KINDS) if objects.name(obj) not in (STATE, RUN)]
    if not has_checkpoint:  # as when the Environment comes from git, and only the Secrets from the backup
        del named(saved, "app")[0]["metadata"]["annotations"][api.CHECKPOINT]

    await after_a_disaster(site)
    await backups.restore(site.space, saved)
    async with site.operating():
        await site.reaches("AwaitingRestore" if has_checkpoint else "AwaitingApproval", "missing")
    assert journal(site) == ["+a"]


async def test_a_restore_whose_state_never_comes_can_go_on_and_destroys_nothing_in_silence(site):
    site.repository.commit({"main.tf": terraform.THINGS})
    checkpoint = f'{{"name": "app", "uid": "earlier", "stateSecret": "{STATE}", "stateLineage": "earlier"}}'
    metadata = {"annotations": {api.CHECKPOINT: checkpoint}}
    await site.apply(budget={"deleteLimit": 99}, spec={"destroy": True}, metadata=metadata)
    async with site.operating():
        assert f"remove the annotation {api.CHECKPOINT}" in message(await site.reaches("AwaitingRestore"))
        await site.annotate(api.CHECKPOINT, None)
        await site.reaches("AwaitingApproval", "has gone missing")


@pytest.mark.parametrize(
    ("checkpoint", "is_restored"),
    [
        ('{"name": "app", "uid": "earlier"}', True),
        ('{"name": "app", "uid": "now"}', False),
        ('{"name": "the-original-of-this-copy", "uid": "earlier"}', False),
        ("edited", False),
    ],
)
def test_only_a_checkpoint_of_an_earlier_object_of_that_name_shows_a_restore(checkpoint, is_restored):
    obj = {"metadata": {"name": "app", "uid": "now", "annotations": {api.CHECKPOINT: checkpoint}}}
    assert (restoring.earlier_checkpoint(obj) is not None) == is_restored
