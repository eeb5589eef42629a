"""Redis's answers."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from trimtab.profiles import container
from trimtab.profiles.base import RECONNECT, Fact, Member, Objection, Profile, Proposal, Survey
from trimtab.profiles.errors import BusyError, RejectedError, UnavailableError
from trimtab.profiles.reading import Problem, Reader, Reading
from trimtab.profiles.redis import client as cli
from trimtab.profiles.redis import objections, startup, values

_REFERENCE = re.compile(r"\$[({]?([A-Za-z_]\w*)[)}]?")
_SHELLS = ("sh", "bash", "dash", "ash")


class Redis(Profile):
    name = "redis"
    title = "Redis"
    programs: ClassVar[tuple[str, ...]] = ("redis-server",)
    format = "redis"
    files = r"(?!sentinel).*\.conf"
    main_file = "redis.conf"
    link_credentials = frozenset({"requirepass", "masterauth", "masteruser"})
    role_pattern = "role:[a-z]+"
    access = cli.Access(
        title,
        ("redis-cli",),
        ("REDIS_PORT_NUMBER", "REDIS_PORT"),
        ("REDIS_PASSWORD", "REDISCLI_AUTH", "REDIS_DEFAULT_PASSWORD"),
    )

    identity = staticmethod(values.identity)

    _client: cli.Client | None = None
    _words: list[str] | None = None
    _start: tuple[str, dict[str, str]] | None = None

    async def client(self) -> cli.Client:
        if self._client is None:
            given = startup.options(await self._launch(), self.parameters())
            ports, passwords, bound = (
                [*(word for option, word in given if option == name and "$" not in word[:1]), *self._hinted(name)]
                for name in ("port", "requirepass", "bind")
            )
            referred = (_REFERENCE.fullmatch(word) for option, word in given if option == "requirepass")
            variables = [*(found[1] for found in referred if found), *self.access.passwords]
            passwords += [word[1:] for rule in self._hinted("user default") for word in rule.split() if word[0] == ">"]
            loopbacks = re.findall(r"(?<![\d.])127(?:\.\d+){3}(?![\w.])", " ".join(bound))
            hosts = list(dict.fromkeys(filter(None, ["127.0.0.1", self.container.address, *loopbacks])))
            ports = [port for port in ports if port.isdecimal()]
            self._client = cli.Client(self.container, self.access, hosts, ports, passwords, variables)
        return self._client

    async def survey(self, names: Sequence[str]) -> Survey:
        """Only setting a parameter would show whether it can be set. So the catalog says, and a module's is tried."""
        live, listed = await self._live(names), self.parameters()
        facts = {name: Fact(value, name not in listed or listed[name].dynamic) for name, value in live.items()}
        if "requirepass" in live and (shadow := await self._rival_of_requirepass(live["requirepass"])):
            facts["requirepass"] = Fact(live["requirepass"], True, shadowed_by=shadow)
        return Survey(facts)

    async def errors(self, files: Reading) -> list[Problem]:
        (listed,) = await (await self.client()).commands(["MODULE", "LIST"])
        modules = [path for key, path in itertools.pairwise(listed) if key == "path" and path]
        folder = (await self._started_with())[1]["dir"]
        return [*files.problems, *await startup.errors(self.container, await self.process(), folder, modules, files)]

    async def member(self) -> Member:
        asked = ["INFO"], ["CLIENT", "LIST", "TYPE", "replica"], ["CONFIG", "GET", "dir"], ["CONFIG", "GET", "save"]
        text, replicas, folder, saves = await (await self.client()).answers(*asked)
        info = cli.pairs(text)
        if "role" not in info:
            raise UnavailableError(f"cannot ask {self.title}: {' '.join(cli.fields(text)[1:])}")
        is_replica, is_syncing = info["role"] == "slave", info.get("master_sync_in_progress") == "1"
        is_down = is_replica and info["master_link_status"] != "up" and not is_syncing
        return Member(
            port=int(info["tcp_port"]),
            data=cli.fields(folder)[1],
            is_empty=not any(re.fullmatch(r"db\d+", name) for name in info),
            is_replica=is_replica,
            lineage=info["master_replid"],
            position=int(info["slave_repl_offset" if is_replica else "master_repl_offset"]),
            broken="its link to its primary is down" if is_down else "",
            followers=_followers(replicas),
            is_busy=is_syncing or info["loading"] == "1",
            is_in_memory=info["aof_enabled"] == "0" and not cli.fields(saves)[1],
        )

    async def role(self) -> str:
        info = cli.pairs("\n".join(await (await self.client()).answers(["INFO", "replication"], ["INFO", "cluster"])))
        if "role" not in info:
            raise UnavailableError(f"cannot ask {self.title}: it does not tell its role")
        return "" if info.get("cluster_enabled") == "1" else "follower" if info["role"] == "slave" else "leader"

    async def objections(self, proposal: Proposal) -> list[Objection]:
        live, info = await self._live(objections.PARAMETERS), await (await self.client()).info()
        first, launch = (await self.processes())[0], await self._launch()
        is_wrapped = first.name in _SHELLS or first.argv[0].rpartition("/")[2] in _SHELLS
        is_told = "replicaof" in proposal.after.settings or re.search("replicaof|slaveof", " ".join(launch), re.I)
        starts_as_replica = bool(is_told) or live.get("cluster-enabled") == "yes"
        limits = await self.container.shell(["cat", f"/proc/{(await self.process()).pid}/limits"])
        if (files := re.search(r"Max open files +\d+ +(\d+)", limits.out)) is None:
            raise container.failure("read the server's limits", limits)
        case = objections.Case(
            type(self), proposal, live, info, self.container.address, not is_wrapped, starts_as_replica, int(files[1])
        )
        return await objections.of(case)

    async def reload(self, values: Mapping[str, str], *, is_undo: bool = False) -> None:
        client = await self.client()
        due = await self.differing(values, waits=False)
        # A lower limit evicts at once, so it comes after the policy that it was asked for with.
        commands = [_setting(name, values[name]) for name in sorted(due, key=lambda name: name == "maxmemory")]
        if "appendonly" in due and values["appendonly"].lower() == "no":
            saves = values["save"] if "save" in values else (await self._live(["save"]))["save"]
            commands = [["BGSAVE", "SCHEDULE"]] * bool(saves) + commands  # the snapshot on disk may be an old one
        for command, answer in zip(commands, await client.commands(*commands), strict=True):
            if command[0] == "CONFIG" and answer != ["OK"]:
                is_static = re.search("immutable|Unsupported CONFIG", answer[-1])
                raise RejectedError(answer[-1] + ("; ask for a restart, with the policy rolling" if is_static else ""))

    async def differing(self, values: Mapping[str, str], *, waits: bool = True) -> dict[str, str]:
        live = await self._live(list(values))
        if waits and live.get("appendonly") == values.get("appendonly", "?").lower():
            await self._check_data_is_on_disk()
        return {name: live.get(name, "no value") for name in values if not self._is_live(name, values[name], live)}

    async def logins(self, member: Member) -> dict[str, str]:
        client, live = await self.client(), await self._live(["masterauth", "masteruser", "tls-replication"])
        read = ["EXISTS", "trimtab"]
        found = {"serve clients over the network": await client.refusal(self.container.address, str(member.port), read)}
        if member.is_replica and live.get("tls-replication") != "yes":
            info = await client.info()
            login = [word for word in (live.get("masteruser"), live["masterauth"]) if word]
            found[RECONNECT] = await client.refusal(info["master_host"], info["master_port"], ["PING"], login)
        return found

    @classmethod
    def _options(cls, argv: Sequence[str]) -> list[str]:
        given = startup.options(argv, cls.parameters())
        return [f"{name} {word}" if name == values.LIMITS else name for name, word in given]

    def _is_live(self, name: str, wanted: str, live: Mapping[str, str]) -> bool:
        return name in live and values.is_live(name, wanted, live[name], self.parameters().get(name))

    async def _read(self, reader: Reader) -> None:
        main, live = await self._started_with()
        reader.reading.lines = await startup.lines(
            reader, main, startup.options(await self._launch(), self.parameters()), live, live["dir"]
        )

    async def _launch(self) -> list[str]:
        """With the words of the scripts that the command names, where charts keep the server's arguments."""
        if self._words is None:
            words = await super()._launch()
            named = [word for word in words if word.startswith("/") and word.endswith(".sh")]
            scripts = await self.container.read(named) if named else {}
            inlined = (container.words([scripts[word].content]) if word in scripts else [word] for word in words)
            self._words = container.with_paths_expanded(itertools.chain(*inlined), self.container.variables)
        return self._words

    async def _started_with(self) -> tuple[str, dict[str, str]]:
        """Its main file, and the live values of its folder and its arguments."""
        if self._start is None:
            given = self._options(await self._launch())
            self._start = (await (await self.client()).info())["config_file"], await self._live(["dir", *given])
        return self._start

    async def _rival_of_requirepass(self, password: str) -> str:
        """Setting requirepass drops the default user's other passwords, and setting it back to nothing opens it."""
        users, file = await (await self.client()).commands(["ACL", "LIST"], ["CONFIG", "GET", "aclfile"])
        rule = next((user for user in users if user.startswith("user default ")), "").split()
        own = {f"#{hashlib.sha256(password.encode(errors='replace')).hexdigest()}"} if password else set()
        if file[1:] not in ([], [""]) or self._hinted("user default") or {w for w in rule if w[0] == "#"} != own:
            return "an ACL rule sets the default user's password, and wins. Change that rule instead"
        return ""

    async def _check_data_is_on_disk(self) -> None:
        info = await (await self.client()).info()
        if "1" in (info["aof_rewrite_in_progress"], info["aof_rewrite_scheduled"], info["rdb_bgsave_in_progress"]):
            raise BusyError(f"{self.title} is still writing its data to disk")  # a restart now would lose some
        if info["aof_last_bgrewrite_status" if info["aof_enabled"] == "1" else "rdb_last_bgsave_status"] != "ok":
            raise RejectedError(f"{self.title} could not write its data to disk; see its log")

    async def _live(self, names: Sequence[str]) -> dict[str, str]:
        answers = await (await self.client()).commands(*(["CONFIG", "GET", name.partition(" ")[0]] for name in names))
        live = {}
        for name, answer in zip(names, answers, strict=True):
            directive, _, client_class = name.partition(" ")
            if answer[:1] == ["ERROR"]:
                raise UnavailableError(f"cannot ask {self.title}: {answer[-1]}")
            if answer[:1] == [directive] and directive != values.LIMITS:
                live[name] = answer[1]
            elif answer[:1] == [directive]:
                limits = dict(re.findall(r"(\w+) (\d+ \d+ \d+)", answer[1].replace("slave", "replica")))
                live |= {name: limits[client_class]} if client_class in limits else {}
        return live


def _setting(name: str, value: str) -> list[str]:
    directive, _, client_class = name.partition(" ")
    return ["CONFIG", "SET", directive, f"{client_class} {value}" if client_class else value]


def _followers(clients: str) -> tuple[str, ...]:
    """Not those that only fetch a snapshot: a backup, or the second connection of a replica that is copying."""
    listed = re.findall(r" addr=\[?([^\s\]]+)\]?:\d+ .* flags=(\w+) .* cmd=(\S+)", clients)
    return tuple(address for address, flags, command in listed if "C" not in flags and command != "sync")
