"""Redis, through redis-cli."""

import re
from collections.abc import Mapping, Sequence

from trimtab.kube.pods import Result
from trimtab.reconfigure import values as spelling
from trimtab.reconfigure.engines.base import SECRET_FUNCTION, BusyError, Engine, Fact, RejectedError, Survey

_CLIENT = (
    SECRET_FUNCTION
    + """
IFS= read -r GIVEN_PASSWORD
password=$(secret GIVEN_PASSWORD REDIS_PASSWORD REDISCLI_AUTH)
[ -z "$password" ] || export REDISCLI_AUTH="$password"
exec redis-cli --csv -p "${1:-${REDIS_PORT_NUMBER:-6379}}"
"""
)
_LAST_LINE = "port x"  # it is always refused, so a check never starts a server
_LIMITS = "client-output-buffer-limit"
_FIELD = re.compile(r'"((?:[^"\\]|\\.)*)"')


class Redis(Engine):
    title = "Redis"
    format = "redis"
    files = r"(?!sentinel).*\.conf"

    @staticmethod
    def danger_of_restart(name: str, live: str | None, new: str | None) -> str | None:
        if name == "appendonly" and (live or "no").lower() == "no" and (new or "no").lower() == "yes":
            return (
                "started with appendonly=yes and no log yet, Redis would come up empty. Change appendonly on its own, "
                "or first run CONFIG SET appendonly yes in every pod"
            )
        return None

    async def survey(self, names: Sequence[str], path: str) -> Survey:
        live = await self._live(names)
        # Setting the value that it has changes nothing, and fails if the parameter cannot be set.
        answers = await self.commands(*(_setting(name, value) for name, value in live.items()))
        facts = {name: Fact(live[name], answer == ["OK"]) for name, answer in zip(live, answers, strict=True)}
        return Survey(facts)

    async def check(self, text: str) -> None:
        # Reading these two would make a file, or depend on where we stand.
        lines = [line for line in text.splitlines() if not line.lower().startswith(("logfile ", "dir "))]
        result = await self._shell(["redis-server", "-"], "\n".join([*lines, _LAST_LINE, ""]))
        if (found := re.search(r">>> '(.*)'\n(.*)", result.err)) and found[1] != _LAST_LINE:
            raise RejectedError(f"{found[1]}: {found[2]}")

    async def reload(self, values: Mapping[str, str]) -> None:
        for answer in await self.commands(*(_setting(name, value) for name, value in values.items())):
            if answer != ["OK"]:
                raise RejectedError(answer[-1])

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        live = await self._live(list(values))
        if live.get("appendonly") == values.get("appendonly", "").lower() == "yes":
            state = "\n".join(await self._output(["INFO", "persistence"]))
            if re.search(r"aof_rewrite_(in_progress|scheduled):1", state):  # a restart now would lose data
                raise BusyError("Redis is still writing its append-only file")
        return {name: value for name, value in live.items() if not _is_live(name, values[name], value)}

    async def commands(self, *commands: Sequence[str]) -> list[list[str]]:
        """The fields of each answer. An error is ["ERROR", its text]."""
        return [_fields(line) for line in (await self._output(*commands))[: len(commands)]]

    async def _output(self, *commands: Sequence[str]) -> list[str]:
        """One line for each command, but for INFO."""
        lines = [" ".join(f'"{_in_hex(word)}"' for word in words) for words in (["CONFIG", "GET", "port"], *commands)]
        failures = []
        for port in self._hinted("port"):
            for password in self._hinted("requirepass"):
                result = await self._script(_CLIENT, port, stdin="\n".join([password, *lines, ""]))
                greeting, *answers = result.out.split("\n")
                if _fields(greeting)[:1] == ["port"] and len(answers) > len(commands):
                    return answers
                failures.append(result.err + " ".join(_fields(greeting)[1:]))
        raise self._unavailable(Result(1, err="\n".join(failures)), "AUTH")

    async def _live(self, names: Sequence[str]) -> dict[str, str]:
        answers = await self.commands(*(["CONFIG", "GET", name.partition(" ")[0]] for name in names))
        live = {}
        for name, answer in zip(names, answers, strict=True):
            directive, _, client_class = name.partition(" ")
            if answer[:1] == [directive] and directive != _LIMITS:
                live[name] = answer[1]
            elif answer[:1] == [directive]:
                limits = dict(re.findall(r"(\w+) (\d+ \d+ \d+)", answer[1].replace("slave", "replica")))
                live |= {name: limits[client_class]} if client_class in limits else {}
        return live


def _setting(name: str, value: str) -> list[str]:
    directive, _, client_class = name.partition(" ")
    return ["CONFIG", "SET", directive, f"{client_class} {value}" if client_class else value]


def _in_hex(word: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in word.encode())


def _fields(line: str) -> list[str]:
    fields = [
        field.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        for field in _FIELD.findall(line)
    ]
    return ["ERROR", *fields] if line.startswith("ERROR") else fields


def _is_live(name: str, wanted: str, live: str) -> bool:
    if name == "notify-keyspace-events":  # the flags are reordered, and A stands for most of them
        return set(wanted.replace("A", "g$lshzxetd")) == set(live.replace("A", "g$lshzxetd"))
    if name == "dir":  # it is made absolute
        return not wanted.startswith("/") or wanted.rstrip("/") == live.rstrip("/")
    if name.endswith(("pass", "auth")):
        return wanted == live
    words = wanted.split(), live.split()
    return len(words[0]) == len(words[1]) and all(
        spelling.same(*pair, {}, "redis") for pair in zip(*words, strict=True)
    )
