"""Reading a plan before it is approved, previewing a branch, and the history of runs."""

import json
import re

import pytest

from tests.support import terraform
from tests.support.programs import trimtab
from tests.support.space import ready
from tests.support.terraform import THINGS, last_run
from trimtab.environments import api
from trimtab.environments.code.commits import Commit, Log
from trimtab.environments.execution import plans, reviews
from trimtab.environments.results import plans as stored
from trimtab.kube import objects
from trimtab.kube.kinds import EVENT, SECRET
from trimtab.runtime import marks
from trimtab.views.plans import Reading, as_markdown

MODULE = """
variable "size" {}
variable "engine" {}
resource "terraform_data" "db" {
  input            = { size = var.size, deletion_protection = true }
  triggers_replace = [var.engine]
}
"""
ROOT = """
module "db" {
  source = "../../modules/db"
  size   = "large"
  engine = "16"
}
"""


def squeezed(text):
    return re.sub(" +", " ", text)


async def test_a_change_in_a_module_outside_the_area_is_planned_and_read_before_it_is_approved(site):
    first = site.repository.commit({"modules/db/main.tf": MODULE, "envs/prod/main.tf": ROOT})
    await site.apply(main="envs/prod", source={"area": "envs/prod"}, budget={"updateLimit": 0})
    async with site.operating():
        await site.reaches("Ready")
        site.repository.commit({"modules/db/main.tf": MODULE.replace("true", "false")}, "Tidy the module")
        await site.settle()
        waiting = await site.reaches("AwaitingApproval")
        assert "~ deletion_protection = true -> false" in squeezed(await site.env("plan", "app"))

        last = site.repository.commit(
            {"envs/prod/main.tf": ROOT.replace("large", "huge").replace("16", "17")}, "Resize"
        )
        await site.settle()
        plan = (await site.reaches("AwaitingApproval", after=waiting))["status"]["plan"]
        printed = squeezed(await site.env("plan", "app"))
        for line in ("true -> false", '"large" -> "huge"', '- "16",\n + "17"', "must be replaced"):
            assert line in printed
        assert "-/+ replace module.db.terraform_data.db (triggers_replace)" in printed
        assert f"Commit {last[:10]} Resize (test)\nCommits since {first[:10]}" in printed
        data = json.loads(await site.env("plan", "app", "-o", "json"))
        assert (data["id"], [each["subject"] for each in data["commits"]]) == (
            plan["id"],
            ["Resize", "Tidy the module"],
        )

        assert "true -> false" in (await trimtab(*site.command("approve", "env/app"))).out
        done = await site.reaches("Ready")
        runs = json.loads(await site.env("history", "app", "-o", "json"))
        assert "true -> false" in await site.env("plan", "app", "--run", runs[-1]["number"])
        assert re.search(rf"{last[:10]} +{plan['id']} +Applied +\S+ \(trimtab-cli\)", await site.env("history", "app"))
    assert [run["result"] for run in runs] == ["Applied", "Waiting", "Waiting", "Applied"]
    assert ["approvedBy" in run for run in runs] == [False, False, False, True]
    assert done["status"]["lastAppliedCommit"] == last
    assert "huge" not in json.dumps([done, await site.space.all(EVENT), await site.log()])


async def test_a_plan_hides_sensitive_values_and_input_secrets_also_after_they_are_rotated(site):
    code = """
variable "password" {}
variable "login" {}
variable "lines" {}
variable "pin" { type = number }
output "pin" { value = var.pin }
variable "marked" { sensitive = true }
resource "terraform_data" "thing" { input = [var.password, var.login, var.lines, var.marked, "in the open"] }
"""
    site.repository.commit({"main.tf": code})

    async def rotate(word):
        login = json.dumps({"who": f"{word}-user", "nested": [f"{word}-item", 987654321]})
        await site.secret(
            "private", password=f"{word}-one", login=login, pin="0012345678", lines=f"{word}-first\n{word}-second\n"
        )

    await rotate("tiger")
    await site.apply(varsFrom=[{"secretRef": {"name": "private"}}], vars={"marked": "lion"}, budget={"updateLimit": 0})
    async with site.operating():
        assert "outputs" not in (await site.reaches("Ready"))["status"]
        await rotate("zebra")
        waiting = await site.reaches("AwaitingApproval")
        await site.edit(vars={"marked": "puma"})
        await site.reaches("AwaitingApproval", after=waiting)
        printed = await site.env("plan", "app", "-o", "markdown") + await site.env("plan", "app", "--run", "1")
    assert squeezed(printed).count('- "(hidden)"') >= 1
    assert "in the open" in printed
    assert not re.search("tiger|zebra|lion|puma|987654321|12345678", printed)


async def test_a_preview_plans_a_branch_and_disturbs_neither_the_plan_nor_its_approval(site, tmp_path):
    site.repository.commit({"main.tf": THINGS})
    site.repository.git("checkout", "-b", "pull/1")
    site.repository.commit({"slow.tf": terraform.gated(tmp_path)}, "Add ``` @everybody")
    site.repository.git("checkout", "-b", "broken")
    site.repository.commit({"slow.tf": "resource {"})
    site.repository.git("checkout", "main")
    await site.apply(budget={"addLimit": 0})
    async with site.operating():
        before = await site.reaches("AwaitingApproval")
        readable = await site.env("plan", "app")
        comment = await site.env("plan", "app", "--ref", "pull/1", "-o", "markdown")
        assert comment.startswith("### Preview of `pull/1` for `app`\n\n**2 to add")
        assert '\n+   resource "terraform_data" "slow"' in comment
        assert "It would wait: plan limits exceeded" in comment

        for ref, problem in (("broken", "slow.tf:1"), ("gone", "its branches include"), ("-x", "not the name of")):
            refused = await trimtab(*site.command("env", "plan", "app", f"--ref={ref}"))
            assert (refused.code > 0, refused.out, problem in refused.err) == (True, "", True), refused.err
        after = await site.at_rest()
        for field in ("plan", "steps", "lastPlannedAt"):
            assert after["status"][field] == before["status"][field]
        assert (ready(after), await site.env("plan", "app")) == (ready(before), readable)
        assert not any(key.startswith(api.PREVIEW) for key in objects.annotations(after))

        await site.annotate(marks.APPROVE, before["status"]["plan"]["id"])
        done = await site.reaches("Ready")
        assert "0 to add" in await site.env("plan", "app", "--ref", "main")
    assert done["status"]["history"][-1]["approvedBy"] == "kubectl-edit"  # all that the API tells
    assert (await site.resources(), (tmp_path / "starts").exists()) == ({"thing": None}, False)


async def test_a_preview_takes_the_right_to_edit_and_the_values_the_right_to_read_secrets(site, tmp_path):
    site.repository.commit({"main.tf": THINGS})
    await site.apply(budget={"addLimit": 0})
    reader = await terraform.reader(site.space, tmp_path / "reader")
    async with site.operating():
        waiting = await site.reaches("AwaitingApproval")
        refused, listed = [
            await trimtab("env", "plan", "app", *more, "-n", site.space.name, "--kubeconfig", reader)
            for more in (["--ref", "main"], [])
        ]
        assert last_run(await site.at_rest()) == last_run(waiting)
    assert (refused.code, "cannot patch" in refused.err) == (1, True)
    assert '+ create  terraform_data.thing["a"]' in listed.out
    assert "Secret/app-trimtab-plans, which you may not read" in listed.out


async def test_a_large_plan_says_that_it_was_cut_and_still_lists_its_changes(site):
    lines = '[for n in setproduct(range(200), range(40)) : sha256("${n[0]}/${n[1]}")]'
    code = f'resource "terraform_data" "big" {{ input = {lines} }}'
    site.repository.commit({"main.tf": code + '\nresource "terraform_data" "last" {}\n'})
    await site.apply(budget={"addLimit": 0})
    async with site.operating():
        await site.reaches("AwaitingApproval")
        printed, comment = await site.env("plan", "app"), await site.env("plan", "app", "-o", "markdown")
    assert all("The plan was cut: its last" in each and "terraform_data.last" in each for each in (printed, comment))
    assert len(comment) < 65536 < len(printed)
    assert len(stored.find(await site.space.get(SECRET, "app-trimtab-plans"), 1).text) <= reviews.MAX_BYTES


async def test_an_approval_that_was_used_never_matches_again(site):
    site.repository.commit({"main.tf": THINGS.replace("toset(var.names)", "toset(compact(var.names))")})
    await site.apply(budget={"addLimit": 0, "deleteLimit": 0})
    ids = []
    async with site.operating():
        for names in (["a"], [""], ["a"], [""]):
            await site.edit(vars={"names": names})
            ids.append((await site.reaches("AwaitingApproval"))["status"]["plan"]["id"])
            await site.env("approve", "app")
            await site.reaches("Ready")
        await site.edit(vars={"names": ["a"]})
        await site.annotate(marks.APPROVE, ids[2])  # as a tool would that puts an old manifest back
        await site.reaches("AwaitingApproval")
        assert ready(await site.at_rest())["reason"] == "AwaitingApproval"
    assert await site.resources() == {}


def test_the_waiting_plan_is_kept_however_many_follow_it():
    secret, noise = None, "\n".join(plans.keyed_digest(b"", number) for number in range(15000))
    for run in range(1, 12):
        review = reviews.of(api.Plan("id", run=run), noise, Log())
        secret = stored.with_review(secret, review, "app", {}, range(1, run + 1), waiting=2)
    assert {"2", "10", "11"} <= secret["data"].keys()
    assert sum(map(len, secret["data"].values())) <= 2**20


def test_text_from_the_code_cannot_leave_its_fence_or_redraw_a_terminal():
    text = "````\n@everybody \x1b[2J\n" + "x" * 5000 + " # forces replacement"
    review = reviews.of(api.Plan(""), text, Log(Commit("abc", "me", "```")))
    comment = as_markdown(Reading("app", review, ref="a`b"))
    assert "\n`````diff\n````\n@everybody \N{REPLACEMENT CHARACTER}[2J\n" in comment
    assert "x # forces replacement\n`````\n\n> The plan was cut" in comment
    assert "`` a`b ``" in comment


@pytest.mark.parametrize(
    ("actions", "shown", "waits"),
    [
        (["open"], None, False),
        (["read"], None, False),
        (["forget"], "forget", False),
        (["create", "forget"], "replace", False),
        (["teleport"], "teleport", True),
        (["create", "teleport"], "create+teleport", True),
    ],
)
def test_an_unknown_action_waits_for_approval(actions, shown, waits):
    plan = plans.summarize({"resource_changes": [{"address": "a.b", "change": {"actions": actions}}]}, [], b"", str)
    objections = plans.objections(plan, api.Budget(), is_destroy=False, is_inherited=False, is_state_lost=False)
    assert ([change.action for change in plan.changes], bool(objections)) == ([shown] * bool(shown), waits)
