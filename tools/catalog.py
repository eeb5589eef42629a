"""Generate each profile's parameter list from real servers: `python -m tools.catalog [PROFILE...]`.

An older and a current release are asked, and the current one wins. Only facts are taken, none of their prose.
"""

import asyncio
import json
import re
import sys
from pathlib import Path

import msgspec

from tests.support import servers
from trimtab.formats.spelling import UNIT
from trimtab.profiles import catalog
from trimtab.profiles.catalog import Parameter
from trimtab.profiles.errors import RejectedError
from trimtab.profiles.postgresql import settings

# What no server can tell: changing these loses the data or the way to it, or makes the program something else.
IMMUTABLE = {"config_file", "data_directory", "datadir", "innodb_page_size", "lower_case_table_names"}
IMMUTABLE |= {"appenddirname", "appendfilename", "dbfilename", "dir"}
IMMUTABLE |= {"chroot", "initialize", "initialize_insecure", "validate_config", "bootstrap"}
REDIS_FILE_ONLY = ("loadmodule", "rename-command", "user")
REDIS_TEXT = ("maxmemory-clients", "unixsocketperm")  # they look like numbers, but take 10% and octal
MYSQL_NAMES = re.compile(r"character_set_.*|.*collation.*|.*_engine|lc_(messages|time_names)|myisam_recover_options")
MYSQL_SETS = re.compile(r"sql_mode|log_output|.*_conversions|optimizer_(switch|trace|trace_features)|.*_value_options")


async def of_postgresql(server):
    found = {}
    for setting in json.loads(await server.ask("SELECT json_agg(s) FROM pg_settings s")):
        rule = settings.rule(setting) | ({"enum": setting["enumvals"]} if setting["enumvals"] else {})
        if setting["boot_val"] and "/" not in setting["boot_val"]:
            rule["default"] = setting["boot_val"]
        dynamic = settings.is_dynamic(setting)
        found[setting["name"].lower()] = Parameter(rule, dynamic, immutable=setting["context"] == "internal")
    return found


async def listed_options(server, program):
    """The names in its help text, and the defaults that are one word."""
    usage = (await server.shell([program, "--no-defaults", "--verbose", "--help"])).out
    options = {name.replace("-", "_") for name in re.findall(r"^  (?:-\S, )?--([\w-]+)", usage, re.MULTILINE)}
    defaults = {name.replace("-", "_"): value for name, value in re.findall(r"^([a-z][\w-]+) +(\w+)$", usage, re.M)}
    return options - {"help", "version", "verbose"}, defaults


async def of_mysql(server):
    async def choices(name):
        """By setting each number in turn. Going back first keeps a variable's own order of steps out of it."""
        found = []
        for number in range(12):
            try:
                await server.ask(f"SET GLOBAL {name} = {number}")
            except RejectedError:
                break
            found.append(await server.ask(f"SELECT @@GLOBAL.{name}"))
        await server.ask(f"SET GLOBAL {name} = DEFAULT") if found else None
        return found

    options, defaults = await listed_options(server, "mysqld")
    names = [row.partition("\t")[0].lower() for row in (await server.ask("SHOW GLOBAL VARIABLES")).splitlines()]
    facts = (await server.profile().survey(names)).facts
    found = {name: Parameter({}, file_only=True) for name in options - facts.keys()}
    for name, fact in facts.items():
        if name in options or name.startswith("mysqlx"):
            rule = fact.rule | ({"default": defaults[name]} if name in defaults else {})
            found[name] = parameter = Parameter(rule, fact.dynamic)
            is_word = not fact.rule and re.fullmatch(r"[A-Za-z][\w-]*", fact.value)
            parameter.ignores_case = bool(MYSQL_NAMES.fullmatch(name) or MYSQL_SETS.fullmatch(name))
            if is_word and not parameter.ignores_case and name != "gtid_mode" and not name.startswith("report_"):
                is_switch = defaults.get(name) in ("TRUE", "FALSE")
                parameter.choices = await choices(name) if fact.dynamic and not is_switch else []
                parameter.ignores_case = not parameter.choices and not re.search("file|log_.*|relay_log", name)
    found["gtid_mode"].choices = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]
    return found


async def of_mariadb(server):
    options, defaults = await listed_options(server, "mariadbd")
    names = (await server.ask("SELECT LOWER(VARIABLE_NAME) FROM information_schema.SYSTEM_VARIABLES")).split()
    facts = (await server.profile().survey([name for name in names if name in options])).facts
    found = {name: Parameter({}, file_only=True) for name in options - facts.keys()}
    for name, fact in facts.items():
        found[name] = Parameter(fact.rule | ({"default": defaults[name]} if name in defaults else {}), fact.dynamic)
    return found


async def of_redis(server):
    async def complaint(name, value):
        return (await server.shell(["redis-server", "-"], f"{name} {value}\nport x\n")).err.partition(">>> 'port x")[0]

    profile = server.profile()
    names = [name for name in (await server.ask("CONFIG GET *"))[::2] if name != "client-output-buffer-limit"]
    names += [f"client-output-buffer-limit {name}" for name in ("normal", "replica", "pubsub")]
    found = {name: Parameter({}, file_only=True) for name in REDIS_FILE_ONLY}
    for name, fact in (await profile.survey(names)).facts.items():
        said, rule = await complaint(name, "probe") if name not in ("logfile", "dir") else "", {}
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
        directive, _, subject = name.partition(" ")
        setting = ["CONFIG", "SET", directive, f"{subject} {fact.value}" if subject else fact.value]
        found[name] = Parameter(rule, await (await profile.client()).commands(setting) == [["OK"]])
    return found


async def generate(name, survey):
    versions, parameters = [], {}
    for package in filter(None, [servers.OLDER.get(name), servers.PINNED[name]]):
        async with servers.running(name, package) as server:
            versions.append(package.partition("==")[2] or (await server.ask("SELECT @@version")).partition("-")[0])
            if name in servers.SPEAK_RESP:  # so that the values that it shows are its defaults
                await server.stop()
                server.file.write_text(f"port {server.port}\nbind 127.0.0.1\n")
                await server.start()
            parameters |= await survey(server)
    for each in IMMUTABLE & parameters.keys():
        parameters[each].immutable = True
    rows = ",\n".join(f'"{each}":{msgspec.json.encode(parameters[each]).decode()}' for each in sorted(parameters))
    return f'{{"versions":{json.dumps(versions)},"parameters":{{\n{rows}\n}}}}\n'


def main():
    surveys = {"postgresql": of_postgresql, "mysql": of_mysql, "mariadb": of_mariadb}
    surveys |= dict.fromkeys(servers.SPEAK_RESP, of_redis)
    for name in sys.argv[1:] or surveys:
        text = asyncio.run(generate(name, surveys[name]))
        (Path(catalog.__file__).with_name(name) / "parameters.json").write_text(text)
        print(f"{name}: {text.count(chr(10)) - 2} parameters")


if __name__ == "__main__":
    main()
