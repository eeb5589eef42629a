"""SIGKILL during an apply, and the lock that it leaves."""

import asyncio
import os
import subprocess

import pytest

from tests.support import killing, terraform
from tests.support.programs import killed_after, trimtab
from tests.support.space import message
from tests.support.terraform import THINGS, last_run
from trimtab import programs
from trimtab.environments import api
from trimtab.environments.execution import creations
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, LEASE, SECRET
from trimtab.views import plans


@pytest.mark.parametrize("runner_too", [False, True], ids=["tofu", "runner-too"])
@pytest.mark.parametrize(
    "point", [pytest.param(each, marks=() if each == "after-b" else pytest.mark.long) for each in killing.POINTS]
)
async def test_after_a_kill_the_advice_makes_nothing_twice(site, tmp_path, point, runner_too):
    site.repository.commit({"main.tf": killing.code(tmp_path, point)})
    await site.apply()
    async with site.operating():
        await killing.kill(site, tmp_path, runner_too=runner_too)
        made = killing.cloud(tmp_path)
        waiting, _ = await killing.follow_the_advice(site, tmp_path)
        history = await site.env("history", "app")
    assert sorted(name for name, _ in killing.cloud(tmp_path)) == list(killing.NAMES)
    assert all(word in history for word in ("Interrupted", "Unlocked", "Waiting", "Applied"))

    killed, begun = waiting["status"]["killedApply"], point[-1]
    assert killed.get("mayLackSome", False) == runner_too
    if not runner_too:
        whole = [{"address": f"terraform_data.{n}", "progress": "Made", "id": id_} for n, id_ in made if n != begun]
        assert killed["resources"] == [*whole, {"address": f"terraform_data.{begun}", "progress": "Begun"}]
        assert f"began terraform_data.{begun}, which the state lacks" in message(waiting)


@pytest.mark.long
async def test_the_import_blocks_work_with_a_real_provider(site, tmp_path):
    maps = f"""
provider "kubernetes" {{ config_path = "{site.space.cluster.kubeconfig}" }}
resource "kubernetes_config_map_v1" "each" {{
  for_each = toset(["one", "t\\"wo"])
  metadata {{
    generate_name = "made-"
    namespace     = "{site.space.name}"
  }}
}}
"""
    chain = killing.code(tmp_path, "before-a").replace("[]", "[kubernetes_config_map_v1.each]", 1)
    site.repository.commit({"main.tf": maps + chain})
    await site.apply()
    async with site.operating():
        await killing.kill(site, tmp_path, runner_too=False)
        made = [name for name in await site.space.names(CONFIG_MAP) if name.startswith("made-")]
        await killing.follow_the_advice(site, tmp_path)
    assert len(made) == 2
    assert [name for name in await site.space.names(CONFIG_MAP) if name.startswith("made-")] == made


async def test_taking_the_code_back_does_not_forget_what_a_killed_apply_made(site, tmp_path):
    site.repository.commit({"main.tf": killing.code(tmp_path, "before-b")})
    await site.apply()
    async with site.operating():
        await killing.kill(site, tmp_path, runner_too=False)
        await site.reaches("Failed", "trimtab env unlock app")
        site.repository.commit({"main.tf": "# nothing\n"})
        await site.settle()
        await site.env("unlock", "app")
        waiting = await site.reaches("AwaitingApproval", "made terraform_data.a and began terraform_data.b")
        printed = await site.env("plan", "app")
        assert ("nothing keeps track" in message(waiting), "import {" in printed) == (True, False)
        assert f'Delete it if it exists. Its id is "{killing.cloud(tmp_path)[0][1]}"' in printed
        await site.env("approve", "app")
        await site.reaches("Ready")


async def test_an_environment_that_is_made_again_still_knows_of_the_killed_apply(site, tmp_path):
    site.repository.commit({"main.tf": killing.code(tmp_path, "before-c")})
    await site.apply()
    async with site.operating():
        await killing.kill(site, tmp_path, runner_too=False)
        await site.reaches("Failed", "trimtab env unlock app")
    await site.space.delete(api.ENVIRONMENT)
    for kind in (SECRET, CONFIG_MAP):  # nothing collects garbage in this cluster
        for child in filter(objects.controller, await site.space.all(kind)):
            await site.space.delete(kind, objects.name(child))
    await site.apply()
    async with site.operating():
        assert "A killed apply made terraform_data.a" in message(await site.reaches("Failed", "is locked"))
        await killing.follow_the_advice(site, tmp_path)
        await site.space.gone(SECRET, "app-trimtab-killed")
    assert sorted(name for name, _ in killing.cloud(tmp_path)) == list(killing.NAMES)


async def test_a_killed_replacement_names_the_earlier_object_that_it_left(site, tmp_path):
    def code(round_):
        lifecycle = "lifecycle { create_before_destroy = true }"
        first = f'resource "terraform_data" "first" {{\ntriggers_replace = {round_}\n}}\n'
        return first + f'resource "terraform_data" "both" {{\ntriggers_replace = {round_}\n{lifecycle}\n}}\n'

    site.repository.commit({"main.tf": code(1) + 'output "id" { value = terraform_data.both.id }'})
    await site.apply(budget={"deleteLimit": 2})
    async with site.operating():
        earlier = (await site.reaches("Ready"))["status"]["outputs"]["id"]
        chain = killing.code(tmp_path, "before-a").replace("[]", "[terraform_data.first, terraform_data.both]", 1)
        site.repository.commit({"main.tf": code(2) + chain})
        await site.settle()
        await killing.kill(site, tmp_path, runner_too=False)
        await site.reaches("Failed", "trimtab env unlock app")
        await site.env("unlock", "app")
        await site.reaches("AwaitingApproval")
        printed = await site.env("plan", "app")
    assert printed.count("run `tofu state rm` on it") == 2
    assert "The earlier terraform_data.first," not in printed
    assert f'The earlier terraform_data.both, whose id is "{earlier}", may still exist' in printed


async def test_anybodys_lock_is_shown_with_no_run_due_and_only_the_named_one_is_removed(site, tmp_path):
    site.repository.commit({"main.tf": THINGS})
    await site.apply()
    async with site.operating():
        await site.reaches("Ready")
        assert "knows of no lock" in (await trimtab(*site.command("env", "unlock", "app"))).err

        (mine := tmp_path / "laptop").mkdir()
        backend = f'namespace = "{site.space.name}"\nconfig_path = "{site.space.cluster.kubeconfig}"'
        block = f'terraform {{\nbackend "kubernetes" {{\nsecret_suffix = "app"\n{backend}\n}}\n}}\n'
        (mine / "main.tf").write_text(block + THINGS + terraform.gated(tmp_path))
        tofu, how = programs.own_or_pinned("tofu"), {"cwd": mine, "env": {"PATH": os.defpath, "HOME": str(mine)}}
        await asyncio.to_thread(subprocess.run, [tofu, "init"], check=True, **how)
        async with killed_after(await asyncio.create_subprocess_exec(tofu, "apply", "-auto-approve", **how)):
            await terraform.started(tmp_path)

        locked = await site.reaches("Ready", "the state is locked")
        lease = await site.space.get(LEASE, "lock-tfstate-default-app")
        lock = locked["status"]["lock"]
        assert (lock["id"], lock["operation"], last_run(locked)) == (lease["spec"]["holderIdentity"], "Apply", 1)

        await site.env("unlock", "app", "another")
        kept = await site.reaches("Ready", after=locked)
        assert (kept["status"]["lock"], kept["status"]["history"][-1]["result"]) == (lock, "Failed")
        await site.env("unlock", "app")
        free = await site.space.until(api.ENVIRONMENT, lambda obj: last_run(obj) == 3 and "lock" not in obj["status"])
    assert api.UNLOCK not in objects.annotations(free)
    assert not (await site.space.get(LEASE, "lock-tfstate-default-app"))["spec"].get("holderIdentity")


@pytest.mark.parametrize(
    ("creation", "actions", "before", "is_unrecorded"),
    [
        (api.Creation("a.b", "Made", "new"), ["create"], None, True),
        (api.Creation("a.b", "Made", "new"), ["no-op"], {"id": "new"}, False),
        (api.Creation("a.b", "Begun"), ["delete", "create"], {"id": "tainted"}, False),
        (api.Creation("a.b", "Made", "new", replaces=True), ["delete", "create"], {"id": "old"}, True),
        (api.Creation("a.b", "Made", "new", replaces=True), ["delete", "create"], {"id": "new"}, False),
        (api.Creation("gone.from_the_code", "Made", "new"), ["no-op"], {"id": "other"}, True),
    ],
)
def test_only_what_the_state_lacks_is_unrecorded(creation, actions, before, is_unrecorded):
    plan = {"resource_changes": [{"address": "a.b", "change": {"actions": actions, "before": before}}]}
    assert len(creations.unrecorded(api.KilledApply((creation,)), plan, str)) == is_unrecorded


def test_an_id_stays_text_in_an_import_block():
    block = plans.import_blocks([api.Creation("a.b", "Made", '"\n}${file("x")}')])
    assert block.splitlines() == ["import {", "  to = a.b", r'  id = "\"\n}$${file(\"x\")}"', "}"]
