"""Killing an apply at a chosen point, and then doing what the status advises, as a person would."""

import os
import re
import signal
from pathlib import Path

from tests.support.space import eventually, message
from trimtab.environments import api
from trimtab.environments.execution import runs
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET

NAMES = ("a", "b", "c")
# Before and after each resource comes to exist in the cloud.
POINTS = [f"{when}-{name}" for name in NAMES for when in ("before", "after")]


def code(folder, point):
    """Three resources, one after the other. The file `cloud` has a line for each that was really made."""
    stop = (
        f"[ -e {folder}/open ] || {{ touch {folder}/reached; until [ -e {folder}/open ]; do sleep 0.1; done; exit 1; }}"
    )
    blocks = []
    for earlier, name in zip((None, *NAMES), NAMES, strict=False):
        steps = {f"before-{name}": stop, "": f"echo {name} ${{self.id}} >> {folder}/cloud", f"after-{name}": stop}
        command = "; ".join(step for when, step in steps.items() if when in ("", point))
        blocks.append(
            f'resource "terraform_data" "{name}" {{\n'
            f"  depends_on = [{f'terraform_data.{earlier}' if earlier else ''}]\n"
            f'  provisioner "local-exec" {{ command = "{command}" }}\n}}\n'
        )
    return "".join(blocks)


def cloud(folder):
    path = folder / "cloud"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


async def kill(site, folder, *, runner_too):
    async def is_there():
        return (folder / "reached").exists()

    await eventually(is_there)
    runner, tofu = _processes(runs.Run.of(await site.space.get(SECRET, runs.secret_name("app"))))
    for pid in (runner, tofu) if runner_too else (tofu,):
        os.kill(pid, signal.SIGKILL)


async def follow_the_advice(site, folder):
    """Returns the Environment as it waited, and what `env plan` printed."""
    locked = await site.reaches("Failed", "trimtab env unlock app")
    (folder / "open").touch()
    assert locked["status"]["lock"]["id"] in await site.env("unlock", "app")
    waiting = await site.reaches("AwaitingApproval", "an apply was killed")
    assert "could make resources twice" in message(waiting)

    printed = await site.env("plan", "app")
    blocks = re.findall(r"(?ms)^import \{.*?^\}", printed)
    in_doubt = NAMES if "may have begun any" in printed else re.findall(r"terraform_data\.(\w+) was begun", printed)
    for name, id_ in cloud(folder):
        if name in in_doubt and not any(f"terraform_data.{name}\n" in block for block in blocks):
            blocks.append(f'import {{\n  to = terraform_data.{name}\n  id = "{id_}"\n}}')
    if blocks:
        site.repository.commit({"imports.tf": "\n".join(blocks) + "\n"})
        await site.settle()
        await site.reaches("AwaitingApproval", after=waiting)
    await site.env("approve", "app")
    done = await site.reaches("Ready")
    assert not {"killedApply", "lock"} & (await site.space.get(api.ENVIRONMENT))["status"].keys(), done
    return waiting, printed


def _processes(run):
    """The ids of the run's runner and of its OpenTofu. A Job reports the id that it has inside its pod."""
    commands, parents = {}, {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            commands[int(entry.name)] = (entry / "cmdline").read_bytes().split(b"\0")
            parents[int(entry.name)] = int((entry / "stat").read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    in_a_job = [pid for pid, words in commands.items() if objects.uid(run.secret).encode() in words]
    runners = in_a_job if run.request.runner == "job" else [run.report.pid]
    (found,) = [(parent, pid) for pid, parent in parents.items() if b"apply" in commands[pid] and parent in runners]
    return found
