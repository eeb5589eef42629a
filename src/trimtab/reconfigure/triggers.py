"""Making a running program take new values. Everything runs in its own container, through exec."""

import asyncio
import posixpath
import re
from collections.abc import Coroutine, Mapping
from typing import Any

from trimtab import formats
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.reconfigure.api.constraint import Scripts, ShellTrigger, TemplateTrigger
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.engines.base import RejectedError, UnavailableError
from trimtab.reconfigure.engines.mysql import Mysql
from trimtab.reconfigure.engines.postgresql import Postgresql
from trimtab.reconfigure.instance import Instance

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
_SCRIPTS = "/tmp/trimtab-scripts"
_PUT_SCRIPT = 'mkdir -p "${1%/*}" && cat > "$1" && chmod 755 "$1"'
_WITH_SCRIPTS = ["sh", "-c", f'PATH={_SCRIPTS}:$PATH exec "$@"', "trimtab"]
_VALUE_FROM_INPUT = ["sh", "-c", 'value=$(cat); exec "$@" "$value"', "trimtab"]  # keeps it out of the audit log


async def reload(instance: Instance, values: Mapping[str, str], *, is_rollback: bool = False) -> None:
    """Raises RejectedError. Repeating it does no harm, provided the constraint's own commands allow that."""
    constraint = instance.place.constraint
    if constraint is None or not objects.matches(instance.pod, constraint.selector):
        return
    if signal := constraint.reload.unix_signal_trigger:
        command = ["sh", "-c", _SIGNAL, "trimtab", signal.process_name, signal.signal.removeprefix("SIG")]
        await instance.must_run(f"sending {signal.signal}", command)
    elif shell := constraint.reload.shell_trigger:
        await _shell(instance, constraint, shell, values)
    elif template := constraint.reload.tpl_script_trigger:
        await _template(instance, constraint, template, values)
    elif not constraint.has_trigger and (engine := instance.engine):
        try:
            await engine.reload(values)
        except UnavailableError:
            if not (is_rollback and isinstance(engine, Postgresql)):
                raise
            # The change may be what keeps us from logging in.
            await instance.must_run("sending SIGHUP", ["sh", "-c", _SIGNAL, "trimtab", "postgres", "HUP"])


async def _shell(instance: Instance, constraint: Constraint, shell: ShellTrigger, values: Mapping[str, str]) -> None:
    folder = posixpath.dirname(instance.place.path)
    command = [word.replace("$volume_dir", folder) for word in shell.command]
    for scripts in constraint.scripts:
        for name, text in (await _files(instance.client, scripts)).items():
            put = ["sh", "-c", _PUT_SCRIPT, "trimtab", f"{_SCRIPTS}/{name}"]
            await instance.must_run(f"copying the script {name}", put, text)
    command = [*_WITH_SCRIPTS, *command] if constraint.scripts else command

    if shell.batch_reload:
        batch = "".join(f"{name}={value}\n" for name, value in values.items())
        if source := shell.batch_params_formatter_template:
            batch = await asyncio.to_thread(_rendered, "batchParamsFormatterTemplate", source, values, {})
        await instance.must_run("the reload command", command, batch)
        return
    for name, value in values.items():
        if constraint.is_secret(name) and value:
            await instance.must_run("the reload command", [*_VALUE_FROM_INPUT, *command, name], value)
        else:
            await instance.must_run("the reload command", [*command, name, value])


async def _template(
    instance: Instance, constraint: Constraint, trigger: TemplateTrigger, values: Mapping[str, str]
) -> None:
    files = await _files(instance.client, trigger)
    try:
        settings = {name: found.value for name, found in formats.named("yaml").read(files["reload.yaml"]).items()}
        script = settings["scripts"]
        source = files[script]
    except (KeyError, formats.FormatError):
        problem = "needs a reload.yaml whose field scripts names another of its files"
        raise RejectedError(f"the ConfigMap {trigger.script_config_map_ref} {problem}") from None
    loop = asyncio.get_running_loop()

    def in_the_pod(work: Coroutine[Any, Any, str]) -> str:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def execute(*command: Any) -> str:
        return in_the_pod(instance.must_run(f"the command {command[0]}", [str(word) for word in command]))

    def execute_sql(sql: str, *_: Any) -> str:
        if settings.get("dataType", "mysql") != "mysql":
            raise RejectedError(f"execSql supports the dataType mysql, and not {settings['dataType']}")
        return in_the_pod(Mysql(instance.run).execute(sql))

    def patch_parameters(base: str, destination: str) -> str:
        text = files.get(base, "")
        for name, value in values.items():
            text = constraint.format.set(text, name, value)
        return in_the_pod(instance.must_run("patchParams", ["sh", "-c", 'cat > "$1"', "trimtab", destination], text))

    def fail(*words: Any) -> str:
        raise RejectedError(f"the reload script failed: {' '.join(map(str, words))}")

    functions = {"exec": execute, "execSql": execute_sql, "patchParams": patch_parameters, "failed": fail}
    await asyncio.to_thread(_rendered, script, source, {"arg0": dict(values), "Files": files}, functions)


def _rendered(name: str, source: str, data: Mapping[str, Any], functions: Mapping[str, Any]) -> str:
    from trimtab import templates  # slow to import, and few constraints need it

    try:
        return templates.render(name, source, data, functions)
    except (templates.TemplateError, formats.EditError, formats.FormatError) as error:
        raise RejectedError(str(error)) from None


async def _files(client: Client, scripts: Scripts) -> dict[str, str]:
    """From any namespace: a constraint is cluster-scoped, so an administrator has named it."""
    config_map = await client.get(CONFIG_MAP, scripts.namespace, scripts.script_config_map_ref)
    if config_map is None:
        raise RejectedError(
            f"there is no ConfigMap {scripts.script_config_map_ref} in the namespace {scripts.namespace}"
        )
    return dict(config_map.get("data", {}))
