"""A small Environment from its creation to Ready, beside tofu's own init, plan and apply."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import Findings, Profile, Row, at_most, say
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import SPACE, Site
from tests.support import terraform
from trimtab import programs
from trimtab.environments.api import ENVIRONMENT

_CODE = {
    "no provider": terraform.THINGS,
    "two providers": """
resource "random_pet" "name" {}
resource "local_file" "note" {
  filename = "note"
  content  = random_pet.name.id
}
output "pet" { value = random_pet.name.id }
""",
}


async def run(options: Options) -> Findings:
    rows, profiles, names = [], [], []
    async with sites.new(options) as site:
        tools = {
            "PATH": os.pathsep.join([*(str(programs.own_or_pinned(p).parent) for p in ("tofu", "git")), os.defpath]),
            "TF_CLI_CONFIG_FILE": str(terraform.mirror(site.folder / "mirror")),
        }
        flags = ("--runner", "local", "--source-root", site.folder, "--workdir", site.folder / "work")
        async with operators.trimtab(site, "environment", *flags, **tools) as operator:
            await operator.logged("leading")
            for index, (kind, code) in enumerate(_CODE.items()):
                source, ours, bare, parts = site.folder / f"code-{index}", [], [], []
                source.mkdir()
                (source / "main.tf").write_text(code)
                for number in range(options.rounds + 1):
                    names.append(f"app-{index}-{number}")
                    applying, reading = await asyncio.to_thread(_by_hand, site, source, f"bare-{index}-{number}", tools)
                    stages = await _by_operator(site, source, names[-1])
                    bare.append(applying)
                    ours.append(sum(stages.values()))
                    parts.append(stages | {"for comparison: `show -json` by hand": reading})
                    await operator.quiet()
                    say(f"{kind}: tofu {bare[-1]:.2f} s, Trimtab {ours[-1]:.2f} s")
                # The first round fills each side's cache of providers.
                target = at_most(1.5) if kind == "two providers" else None
                rows.append(Row(f"Environment with {kind}: apply", "s", ours[1:], target, "tofu", bare[1:]))
                profiles.append(Profile(f"an Environment with {kind}", parts[1:]))
        first = []
        for number in range(options.rounds):
            async with operators.trimtab(site, "environment-first", *flags, **tools) as operator:
                await operator.logged("leading")
                await operator.quiet()
                names.append(f"first-{number}")
                first.append(sum((await _by_operator(site, source, names[-1])).values()))
        rows.append(
            Row("Environment with two providers: apply, with no runner waiting", "s", first, None, "tofu", bare[1:])
        )
        async with operators.trimtab(site, "environment-unchanged", *flags, **tools) as operator:
            started = [await _starts_a_process(site, operator, name) for name in names]
    rows.append(Row("unchanged Environment: processes started", "", started, at_most(0), worst=True))
    return Findings(rows, profiles=profiles)


def _by_hand(site: Site, source: Path, name: str, tools: dict[str, str]) -> tuple[float, float]:
    """With the same backend and cache of providers. The second time, of what only Trimtab needs, is no baseline."""
    folder, cache = shutil.copytree(source, site.folder / name), site.folder / "providers"
    cache.mkdir(exist_ok=True)
    backend = {"config_path": str(site.account / "kubeconfig"), "namespace": SPACE, "secret_suffix": name}
    (folder / "backend.tf.json").write_text(json.dumps({"terraform": {"backend": {"kubernetes": backend}}}))
    env = tools | {
        "HOME": str(folder),
        "TF_IN_AUTOMATION": "1",
        "TF_PLUGIN_CACHE_DIR": str(cache),
        "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE": "1",
    }

    def tofu(*arguments: str) -> float:
        began = time.monotonic()
        subprocess.run(["tofu", *arguments], cwd=folder, env=env, check=True, capture_output=True)
        return time.monotonic() - began

    steps = (["init"], ["plan", "-out=plan"], ["apply", "plan"])
    applying = sum(tofu(command, "-input=false", *rest) for command, *rest in steps)
    return applying, tofu("show", "-json", "plan")


async def _by_operator(site: Site, source: Path, name: str) -> dict[str, float]:
    audit, began = Audit(site), time.time()
    await site.space.apply(terraform.environment(str(source), name, source={"type": "local"}), ENVIRONMENT)
    await site.space.reaches("Ready", name, kind=ENVIRONMENT)
    ready = time.time()
    claim, *_, result = (request for request in audit.requests() if request.agent == "trimtab-runner")
    return {
        "the first pass, until the runner has the request": claim.began - began,
        "the runner: `init`, `plan`, `show` as JSON and as text, and `apply`": result.began - claim.began,
        "storing the result, until Ready": ready - result.began,
    }


async def _starts_a_process(site: Site, operator: Operator, name: str) -> int:
    """After a restart, and a whole pass that reads the source again."""
    await operator.logged("leading")
    await site.space.settle(name, ENVIRONMENT)
    await operator.quiet()
    return int(operator.has_had_children())
