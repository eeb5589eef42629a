"""What holds for every command."""

import sys
from pathlib import Path

import typer.main

from tests.support import build
from tests.support.programs import ENVIRONMENT, start, trimtab
from trimtab.cli.examples import EXAMPLES
from trimtab.cli.main import app


def commands(group, path="trimtab"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{path} {name}") if hasattr(command, "commands") else [(f"{path} {name}", command)]
        )


async def imported(*arguments):
    result = await trimtab(*arguments, program=(sys.executable, "-X", "importtime", "-m", "trimtab"))
    assert result.code == 0
    return {line.rpartition("|")[2].strip() for line in result.err.splitlines()}


def test_every_help_has_an_example_of_its_command():
    found = dict(commands(typer.main.get_command(app)))
    assert "trimtab config set" in found
    assert [name for name, command in found.items() if name not in command.help.partition("Examples:")[2]] == []


async def test_offline_commands_import_neither_the_operator_nor_the_kubeconfig_loader():
    heavy = {"aiohttp", "trimtab.runtime.operator", "trimtab.kube.credentials"}
    assert await imported("--help") & (heavy | {"rich", "asyncio", "trimtab.features"}) == set()
    found = await imported("render", "-f", EXAMPLES)
    assert ("trimtab.features" in found, found & heavy) == (True, set())


async def test_the_operator_does_without_rich():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import trimtab.__main__"
    found = (await trimtab("run", "--metrics-addr", "none", program=(sys.executable, "-c", script))).out.split()
    assert ("structlog" in found, {"rich", "jinja2", "trimtab.web"} & set(found)) == (True, set())


async def test_it_is_a_kubectl_plugin():
    result = await trimtab("why", "--help", program=[Path(sys.executable).with_name("kubectl-trimtab")])
    assert result.out.startswith("Usage: kubectl trimtab why")


async def test_bash_completes_commands_and_names(idle, monkeypatch):
    await idle.apply(build.workload())
    monkeypatch.setitem(ENVIRONMENT, "PATH", f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}")
    script = """
        source <(trimtab completion bash)
        COMP_WORDS=(trimtab "$@"); COMP_CWORD=$#
        _trimtab_completion trimtab; echo "${COMPREPLY[@]}"
    """
    asked = {("sus",): "suspend", ("why", "--kubeconfig", idle.cluster.kubeconfig, "-n", idle.name, "cw/"): "cw/app"}
    for words, expected in asked.items():
        out, _ = await (await start(*words, program=("bash", "-c", script, "bash"))).communicate()
        assert out.decode().split() == [expected]


async def test_the_examples_are_written_out_and_an_edited_one_is_kept(tmp_path):
    for _ in range(2):
        assert (await trimtab("examples", tmp_path / "new")).code == 0
    assert (tmp_path / "new/terraform/main.tf").read_bytes() == (EXAMPLES / "terraform/main.tf").read_bytes()
    (mine := tmp_path / "new/web.yaml").write_text("mine")
    for folder in (tmp_path / "new", mine):
        result = await trimtab("examples", folder)
        assert (result.code, "web.yaml" in result.err, mine.read_text()) == (1, True, "mine"), result
