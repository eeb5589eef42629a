"""Getting a fetched source ready for OpenTofu: templates, variables and the environment."""

import asyncio
import os
import re
import shutil
from pathlib import Path
from typing import Any

import msgspec

from trimtab.environments import azure, processes
from trimtab.environments.code import paths
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.execution import reviews
from trimtab.environments.execution.runs import Request
from trimtab.environments.runner import code
from trimtab.environments.runner.tofu import Tofu
from trimtab.environments.runner.workdir import OUTPUT, Workdir
from trimtab.environments.spec import templating
from trimtab.environments.transcript import Transcript
from trimtab.kube.objects import dig

_NO_STRING = re.compile(rf"[\[{{].*|true|false|{reviews.NUMBER.pattern}", re.DOTALL)
# What Kubernetes and the clouds' webhooks give a pod for its ServiceAccount.
_WORKLOAD_IDENTITY = ("KUBERNETES_SERVICE_", "AWS_", "AZURE_")


async def prepare(request: Request, workdir: Workdir, transcript: Transcript) -> Tofu:
    tofu = await asyncio.to_thread(_prepare, request, workdir, transcript)
    if typed := await _typed(tofu, request.variables):
        transcript.hide(*reviews.to_hide(request.secrets, {name: request.variables[name] for name in typed}, {}))
        await asyncio.to_thread(tofu.variables.write_bytes, msgspec.json.encode(request.variables | typed))
    return tofu


def _prepare(request: Request, workdir: Workdir, transcript: Transcript) -> Tofu:
    tree = workdir.tree.resolve()
    main = paths.within(tree, request.infra.main.lstrip("/"), "spec.infra.main")
    if not main.is_dir():
        raise RunError(f"spec.infra.main: the source has no folder {request.infra.main}; name the root module's")
    templating.render_all(main, tree, request.infra, request.clusters, request.env)
    if not code.configuration(main):  # a plan would delete everything
        raise RunError(f"spec.infra.main: {request.infra.main or '.'} has no .tf file; name the root module's folder")
    (variables := workdir.folder / "variables.tfvars.json").write_bytes(msgspec.json.encode(request.variables))
    (providers := workdir.shared / ".providers").mkdir(exist_ok=True)

    env = processes.minimal_environment(workdir.scratch)
    if workdir.credentials.in_cluster:  # the Job's own account is there for providers to use
        env |= {name: value for name, value in os.environ.items() if name.startswith(_WORKLOAD_IDENTITY)}
    env |= azure.variables(request.azure_login) if request.azure_login else {}
    env |= request.env | {
        "TF_IN_AUTOMATION": "1",
        "TF_PLUGIN_CACHE_DIR": str(providers),
        "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE": "1",  # or code with no lock file would never use it
    }
    program = shutil.which("tofu")
    if program is None:
        raise RunError("the runner has no tofu on its PATH; give --runner-image an image that has")
    shown_as = str(main.relative_to(tree))
    return Tofu(Path(program), request.environment, main, shown_as, env, variables, transcript, workdir.folder / OUTPUT)


async def _typed(tofu: Tofu, variables: dict[str, Any]) -> dict[str, Any]:
    """The values of the variables that came as text, as from a file, and that the code declares as something else."""
    texts = {name: value.removeprefix("\ufeff").strip() for name, value in variables.items() if isinstance(value, str)}
    texts = {name: text for name, text in texts.items() if _NO_STRING.fullmatch(text)}
    if not texts:
        return {}
    try:
        module = msgspec.json.decode(await tofu.read("show", "-module=.", "-json"))
    except PassingError:  # `init` says better what is wrong with the code
        return {}
    found = {}
    for name, text in texts.items():
        if (type_ := dig(module, "root_module", "variables", name, "type")) in ("number", "bool"):
            found[name] = text
        elif isinstance(type_, list):
            try:
                found[name] = msgspec.json.decode(text)
            except msgspec.DecodeError:
                problem = f"the code declares {name} as {type_[0]}, and its value is not JSON"
                raise RunError(f'spec.infra.varsFrom: {problem}; write it as in ["a"] or {{"key": "a"}}') from None
    return found
