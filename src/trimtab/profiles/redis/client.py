"""Talking to Redis through redis-cli."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.kube.pods import NOT_FOUND, TIMED_OUT, Result
from trimtab.profiles import container
from trimtab.profiles.container import PORT_FUNCTION, PROGRAM_FUNCTION, SECRET_FUNCTION, Container

_CLIENT = (
    SECRET_FUNCTION
    + PORT_FUNCTION
    + PROGRAM_FUNCTION
    + """
IFS= read -r GIVEN_PASSWORD
client=$(first_program $1) host=$2 port=$(first_number "$3" $(number_in $4) 6379); shift 4
password=$(secret GIVEN_PASSWORD "$@")
unset VALKEYCLI_AUTH
if [ -n "$password" ]; then export REDISCLI_AUTH="$password"; else unset REDISCLI_AUTH; fi
exec "$client" --csv -h "$host" -p "$port"
"""
)
_FIELD = re.compile(r'"((?:[^"\\]|\\.)*)"')
_MARK = "trimtab-next"

Command = Sequence[str]


@dataclass(frozen=True, slots=True)
class Access:
    """What a server's images call its client, and the variables with its port and its password."""

    title: str
    programs: tuple[str, ...]
    ports: tuple[str, ...]
    passwords: tuple[str, ...]


@dataclass(slots=True)
class Client:
    """It tries each of these, and keeps to what worked. An empty one leaves it to the container's environment."""

    container: Container
    access: Access
    hosts: Sequence[str]
    ports: Sequence[str]
    passwords: Sequence[str]
    variables: Sequence[str]  # that may hold the password

    async def commands(self, *commands: Command) -> list[list[str]]:
        """The fields of each answer. An error is ["ERROR", its text]."""
        return [fields(answer) for answer in await self.answers(*commands)]

    async def info(self) -> dict[str, str]:
        (answer,) = await self.answers(["INFO"])
        return pairs(answer)

    async def answers(self, *commands: Command) -> list[str]:
        failures = []
        for port in dict.fromkeys([*self.ports, ""]):
            for host in self.hosts:
                for password in dict.fromkeys([*self.passwords, ""]):
                    result = await self._run(
                        host, port, password, [["CONFIG", "GET", "port"], *commands], self.variables
                    )
                    greeting, *answers = _split(result)
                    if fields(greeting)[:1] == ["port"] and len(answers) == len(commands) + 1:
                        self.hosts, self.ports = _first(host, self.hosts), _first(port, self.ports)
                        self.passwords = _first(password, self.passwords)
                        return answers[:-1]
                    failures.append(" ".join([result.err.strip(), *fields(greeting)[1:]]))
                    if result.code in (NOT_FOUND, TIMED_OUT):
                        raise container.failure(f"ask {self.access.title}", result)
                    if "Could not connect" in result.err:
                        break
        raise container.failure(f"ask {self.access.title}", Result(1, err="\n".join(failures)), "AUTH")

    async def refusal(self, host: str, port: str, command: Command, login: Command | None = None) -> str:
        """Why a command fails at another address; empty if it does not. Without `login` it logs in as we last did."""
        commands = [command] if not login else [["AUTH", *login], command]
        own = (self.passwords[0] if self.passwords else "", self.variables) if login is None else ("", ())
        result = await self._run(host, port, own[0], commands, own[1])
        if result.code in (NOT_FOUND, TIMED_OUT):
            raise container.failure("try a login", result)
        answers = [fields(answer) or [answer.strip()] for answer in _split(result)]
        if errors := [answer[-1] for answer in answers[: len(commands)] if answer[0] == "ERROR"]:
            return "" if errors[0].startswith(("MOVED", "ASK", "NOPERM")) else errors[0][:200]
        return "" if len(answers) > len(commands) else result.err.strip().partition("\n")[0] or "no answer"

    async def _run(
        self, host: str, port: str, password: str, commands: Sequence[Command], variables: Sequence[str]
    ) -> Result:
        lines = [" ".join(map(_quoted, words)) for command in commands for words in (command, ["ECHO", _MARK])]
        arguments = " ".join(self.access.programs), host, port, " ".join(self.access.ports), *variables
        return await self.container.script(_CLIENT, *arguments, stdin="\n".join([password, *lines, ""]))


def fields(answer: str) -> list[str]:
    line = answer.partition("\n")[0]
    found = [
        field.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        for field in _FIELD.findall(line)
    ]
    return ["ERROR", *found] if line.startswith("ERROR") else found


def pairs(info: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):(.*?)\r?$", info, re.MULTILINE))


def _split(result: Result) -> list[str]:
    """Some answers are many lines of plain text, so a mark follows each."""
    return result.out.split(f'"{_MARK}"\n')


def _quoted(word: str) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="surrogateescape")) + '"'


def _first(chosen: str, candidates: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([chosen, *candidates]))
