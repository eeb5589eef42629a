"""A ConfigConstraint's ways to make a running program take new values. They run in its own container."""

import asyncio
import posixpath
import re
import shlex
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab import formats, redaction, waiting
from trimtab.changes.containers import Container
from trimtab.changes.programs import Program
from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kubeblocks import scripts
from trimtab.kubeblocks.api.constraint import Reload, Scripts, ShellTrigger, TemplateTrigger
from trimtab.kubeblocks.scripts import Script
from trimtab.profiles.errors import RejectedError
from trimtab.profiles.mysql.profile import Mysql

# A template splices values into SQL and commands as it likes, so it gets only those that are inert anywhere.
INERT = re.compile(r"(?!.*(--|/\*))[\w.,:/%+=-]*", re.ASCII)

# The topmost process of a name is the one whose parent has another. `comm` holds 15 characters of it.
_SIGNAL = """
named() { read -r comm 2>/dev/null < "/proc/$1/comm" && [ "$comm" = "$short" ]; }
short=$(printf %.15s "$1")
for folder in /proc/[0-9]*; do
  pid=${folder#/proc/}
  [ "$pid" != $$ ] && named "$pid" || continue
  while read -r key parent; do [ "$key" = PPid: ] && break; done < "$folder/status"
  named "$parent" || { kill -s "$2" "$pid"; exit; }
done
echo "no process is named $1" >&2
exit 1
"""
_PATRONI = "http://127.0.0.1:8008"
_SCRIPTS = "/tmp/trimtab-scripts"
_PUT_SCRIPT = 'mkdir -p "${1%/*}" && cat > "$1" && chmod 755 "$1"'
_WITH_SCRIPTS = ["sh", "-c", f'PATH={_SCRIPTS}:$PATH exec "$@"', "trimtab"]
_MORE_WORDS_FROM_INPUT = ["sh", "-c", 'eval "set -- \\"\\$@\\" $(cat)"; exec "$@"', "trimtab"]


@dataclass(frozen=True, slots=True)
class Call:
    container: Container
    path: str  # of the file
    program: Program
    scripts: Sequence[Scripts]
    values: Mapping[str, str]


async def run(call: Call, reload: Reload) -> None:
    """Raises RejectedError. A program that watches its own file needs nothing."""
    if signal := reload.unix_signal_trigger:
        command = ["sh", "-c", _SIGNAL, "trimtab", signal.process_name, signal.signal.removeprefix("SIG")]
        await call.container.must_run(f"sending {signal.signal}", command)
    elif shell := reload.shell_trigger:
        await _shell(call, shell)
    elif template := reload.tpl_script_trigger:
        await _template(call, template)


async def _shell(call: Call, shell: ShellTrigger) -> None:
    container, values, folder = call.container, call.values, posixpath.dirname(call.path)
    command = [word.replace("$volume_dir", folder) for word in shell.command]
    for source in call.scripts:
        for name, text in (await _files(container.client, source)).items():
            put = ["sh", "-c", _PUT_SCRIPT, "trimtab", f"{_SCRIPTS}/{name}"]
            await container.must_run(f"copying the script {name}", put, text)
    command = [*_WITH_SCRIPTS, *command] if call.scripts else command

    if shell.batch_reload:
        batch = "".join(f"{name}={value}\n" for name, value in values.items())
        if layout := shell.batch_params_formatter_template:
            batch = await waiting.in_thread(scripts.rendered, "batchParamsFormatterTemplate", layout, values, {})
        await container.must_run("the reload command", command, batch)
        return
    for name, value in values.items():
        await _run_privately(
            container, "the reload command", [*command, name], [value], _secret(call.program, {name: value})
        )


async def _run_privately(
    container: Container, what: str, command: Sequence[str], words: Sequence[str], has_secret: bool
) -> str:
    """Run `command` with more `words`, which go by standard input: the URL of an exec reaches the audit log."""
    result = await container.run([*_MORE_WORDS_FROM_INPUT, *command], shlex.join(words))
    if result.code == pods.NOT_FOUND and (await container.run(["sh", "-c", ":"])).code == pods.NOT_FOUND:
        if has_secret:
            raise RejectedError(
                f"{what} would put a secret value in the audit log, since the container has no sh to read it from "
                "standard input; use batchReload, or list the parameter in staticParameters"
            )
        result = await container.run([*command, *words])
    if result.code:
        raise RejectedError(f"{what} {await container.failure(result)}")
    return result.out


def _secret(program: Program, values: Mapping[str, str]) -> bool:
    settings = (formats.Setting(name, tuple(name.split(".")), value, 0) for name, value in values.items())
    return any(program.redactor.is_secret_setting(s) and not redaction.is_trivial(s.value) for s in settings)


async def _template(call: Call, trigger: TemplateTrigger) -> None:
    container, values = call.container, call.values
    files = await _files(container.client, trigger)
    script = Script.of(trigger.script_config_map_ref, files)
    loop = asyncio.get_running_loop()

    def in_the_pod(work: Coroutine[Any, Any, str]) -> str:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def execute(*command: Any) -> str:
        words = [str(word) for word in command]
        return in_the_pod(
            _run_privately(container, f"the command {words[0]}", [], words, _secret(call.program, values))
        )

    def execute_sql(sql: str, *arguments: Any) -> str:
        if script.data_type == "patroni":
            return in_the_pod(_in_patroni(container, sql, *map(str, arguments[:1])))
        return in_the_pod(_in_mysql(container, sql))

    def patch_parameters(base: str, destination: str) -> str:
        text = files.get(base, "")
        for name, value in values.items():
            text = call.program.format.set(text, name, value)
        return in_the_pod(container.must_run("patchParams", ["sh", "-c", 'cat > "$1"', "trimtab", destination], text))

    await waiting.in_thread(
        script.run, values, {"exec": execute, "execSql": execute_sql, "patchParams": patch_parameters}
    )


async def _in_patroni(container: Container, body: str, command: str = "") -> str:
    """A restart is left to the engine, which does one for a static parameter, and pod by pod."""
    if command not in ("config", "reload"):
        if command == "restart":
            raise RejectedError("its reload script asks Patroni for a restart; list the parameter in staticParameters")
        raise RejectedError(f"execSql for Patroni takes config or reload, and not {command!r}")
    method = "PATCH" if command == "config" else "POST"
    await container.must_run(
        "the call of Patroni", ["curl", "-sSf", "-X", method, "-d@-", f"{_PATRONI}/{command}"], body
    )
    return ""


async def _in_mysql(container: Container, sql: str) -> str:
    server = Mysql(container.for_profile)
    return await (await server.client()).execute(sql)


async def _files(client: Client, source: Scripts) -> dict[str, str]:
    """From any namespace: a constraint is cluster-scoped, so an administrator has named it."""
    config_map = await client.get(CONFIG_MAP, source.namespace, source.script_config_map_ref)
    if config_map is None:
        raise RejectedError(f"there is no ConfigMap {source.script_config_map_ref} in the namespace {source.namespace}")
    return dict(config_map.get("data", {}))
