"""Generate each engine's parameter list from real servers: `python -m tools.catalog`.

An older and a current release are asked, and the current one wins. Only facts are taken, none of their prose.
"""

import asyncio
import json
import re
from pathlib import Path

import msgspec

from tests.support import servers
from trimtab.reconfigure import engines
from trimtab.reconfigure.engines import Parameter, postgresql
from trimtab.reconfigure.engines.base import RejectedError
from trimtab.reconfigure.values import UNIT

# What no server can tell: changing these loses the data, or the way to it.
IMMUTABLE = {"config_file", "data_directory", "datadir", "innodb_page_size", "lower_case_table_names"}
IMMUTABLE |= {"appenddirname", "appendfilename", "dbfilename", "dir"}
REDIS_FILE_ONLY = ("loadmodule", "rename-command", "user")
REDIS_TEXT = ("maxmemory-clients", "unixsocketperm")  # they look like numbers, but take 10% and octal


async def of_postgresql(server):
    found = {}
    for setting in json.loads(await server.engine.query("SELECT json_agg(s) FROM pg_settings s")):
        rule = postgresql.rule(setting) | ({"enum": setting["enumvals"]} if setting["enumvals"] else {})
        if setting["boot_val"] and "/" not in setting["boot_val"]:
            rule["default"] = setting["boot_val"]
        dynamic = postgresql.is_dynamic(setting)
        found[setting["name"].lower()] = Parameter(rule, dynamic, immutable=setting["context"] == "internal")
    return found


async def of_mysql(server):
    usage = (await server.shell(["mysqld", "--no-defaults", "--verbose", "--help"])).out
    options = {name.replace("-", "_") for name in re.findall(r"^  (?:-\S, )?--([\w-]+)", usage, re.MULTILINE)}
    defaults = {name.replace("-", "_"): value for name, value in re.findall(r"^([a-z][\w-]+) +(\w+)$", usage, re.M)}
    names = [name.lower() for name in (await server.engine.query("SHOW GLOBAL VARIABLES"))[0]]
    facts = (await server.engine.survey([row.partition("\t")[0] for row in names], "")).facts
    found = {name: Parameter({}, file_only=True) for name in options - facts.keys() - {"help", "version", "verbose"}}
    for name, fact in facts.items():
        if name in options or name.startswith("mysqlx"):
            rule = fact.rule | ({"default": defaults[name]} if name in defaults else {})
            found[name] = Parameter(rule, fact.dynamic)
    return found


async def of_redis(server):
    async def complaint(name, value):
        try:
            await server.engine.check(f"{name} {value}")
        except RejectedError as error:
            return str(error)
        return ""

    (answer,) = await server.engine.commands(["CONFIG", "GET", "*"])
    names = [name for name in answer[::2] if name != "client-output-buffer-limit"]
    names += [f"client-output-buffer-limit {name}" for name in ("normal", "replica", "pubsub")]
    found = {name: Parameter({}, file_only=True) for name in REDIS_FILE_ONLY}
    for name, fact in (await server.engine.survey(names, "")).facts.items():
        said, rule = await complaint(name, "probe"), {}
        if "'yes' or 'no'" in said:
            rule = {"type": "string", "enum": ["yes", "no"]}
        elif (choices := re.search(r"one of the following: (.*)", said)) and not name.startswith("shutdown-on"):
            rule = {"type": "string", "enum": choices[1].split(", ")}
        elif ("integer" in said or "memory value" in said) and name not in REDIS_TEXT:
            rule = {"type": "integer"} | ({UNIT: "B"} if "memory value" in said else {})
            for extreme in (2**63 - 1, -(2**63) + 1, 0):
                if bounds := re.search(r"between (-?\d+) and (\d+)", await complaint(name, extreme)):
                    rule |= {"minimum": int(bounds[1]), "maximum": int(bounds[2])}
        if fact.value and name not in ("port", "bind", "dir"):
            rule["default"] = fact.value
        found[name] = Parameter(rule, fact.dynamic)
    return found


async def generate(engine, survey):
    packages, parameters = [servers.OLDER[engine], servers.PINNED[engine]], {}
    for package in packages:
        async with servers.running(engine, package) as server:
            parameters |= await survey(server)
    for name in IMMUTABLE & parameters.keys():
        parameters[name].immutable = True
    rows = ",\n".join(f'"{name}":{msgspec.json.encode(parameters[name]).decode()}' for name in sorted(parameters))
    versions = json.dumps([package.partition("==")[2] for package in packages])
    return f'{{"versions":{versions},"parameters":{{\n{rows}\n}}}}\n'


def main():
    for engine, survey in (("postgresql", of_postgresql), ("mysql", of_mysql), ("redis", of_redis)):
        text = asyncio.run(generate(engine, survey))
        Path(engines.__file__).with_name(f"{engine}.json").write_text(text)
        print(f"{engine}: {len(engines.catalog(engine).parameters)} parameters")


if __name__ == "__main__":
    main()
