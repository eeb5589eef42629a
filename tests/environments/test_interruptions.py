"""What happens to an apply when the operator, the runner or the spec does not stand still."""

import os
import signal

from tests.support import terraform
from tests.support.programs import killed_after, start
from tests.support.space import message
from tests.support.terraform import THINGS, last_run, said
from trimtab.environments.execution import runs
from trimtab.kube.kinds import LEASE, SECRET


async def test_shutdown_saves_the_state_and_the_step_is_planned_again_even_if_the_spec_went_back(site, tmp_path):
    site.repository.commit({"main.tf": THINGS})
    await site.apply(budget={"deleteLimit": 1})
    async with site.operating():
        await site.reaches("Ready")
        site.repository.commit({"slow.tf": terraform.gated(tmp_path)})
        await site.settle()
        await site.reaches("Running", "Infra: terraform_data.slow: Creating")
        await terraform.started(tmp_path)
    assert await site.resources() == {"thing": None, "slow": "tainted"}
    assert not (await site.space.get(LEASE, "lock-tfstate-default-app"))["spec"].get("holderIdentity")

    site.repository.commit({"slow.tf": None})
    async with site.operating():
        assert "interrupted during: terraform_data.slow" in (await site.space.event("InfraError"))["message"]
        assert said(await site.reaches("Ready")).endswith("deleted=1")


async def test_a_slow_apply_holds_up_no_other_and_an_edit_does_not_lose_its_result(site, tmp_path):
    site.repository.commit({"slow/main.tf": terraform.gated(tmp_path) + THINGS, "quick/main.tf": THINGS})
    await site.apply(main="slow")
    async with site.operating():
        await terraform.started(tmp_path)
        await site.edit(vars={"names": ["a", "b"]})
        await site.apply("quick", main="quick")
        await site.reaches("Ready", name="quick")
        (tmp_path / "open").touch()
        done = await site.reaches("Ready")
    assert (last_run(done), done["status"]["outputs"]) == (2, {"count": 2})
    assert (tmp_path / "starts").read_text() == "x\n"


async def test_an_apply_that_outlasts_its_timeout_is_stopped(site):
    # It ends by itself, since OpenTofu can miss a SIGINT that comes just as a provisioner starts.
    slow = 'resource "terraform_data" "slow" {\n  provisioner "local-exec" { command = "sleep 20" }\n}\n'
    site.repository.commit({"main.tf": slow})
    await site.apply(timeout="1s")
    async with site.operating():
        assert "Raise spec.infra.timeout" in message(await site.reaches("Failed", "stopped after 1 s"))


async def test_an_apply_outlives_a_killed_runner_and_the_next_run_waits_for_it(site, tmp_path):
    site.repository.commit({"main.tf": terraform.gated(tmp_path)})
    await site.apply()
    async with site.operating():
        await terraform.started(tmp_path)
        os.kill(runs.Run.of(await site.space.get(SECRET, runs.secret_name("app"))).report.pid, signal.SIGKILL)
        await site.space.event("InfraError")
        await site.reaches("Running", "Infra: starting")
        (tmp_path / "open").touch()
        assert said(await site.reaches("Ready")) == "terraform plan: nothing to do"


async def test_a_local_apply_outlives_a_killed_operator(site, tmp_path):
    site.repository.commit({"main.tf": terraform.gated(tmp_path)})
    await site.apply()
    flags = (
        "--no-leader-elect",
        "--controllers=environments",
        "--source-root",
        tmp_path,
        "--workdir",
        tmp_path / "work",
    )
    async with killed_after(await start(*site.command("run", *flags))):
        await terraform.started(tmp_path)
    async with site.operating():
        assert last_run(await site.settle()) == 0
        (tmp_path / "open").touch()
        assert last_run(await site.reaches("Ready")) == 1
    assert (tmp_path / "starts").read_text() == "x\n"
