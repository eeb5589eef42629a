"""Random changes to a real database's parameters, on the real node, with the default trial and default probes.

After a request that ends Succeed, a fresh server starts on the resulting file and has those values. After one that ends
Failed, every live value is as before. The values are read with the database's own client, and not by Trimtab's code.
"""

import asyncio
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass, field

from tests.support import build, databases
from tests.support.databases import manifests
from tests.support.databases.clients import CLIENTS
from tests.support.space import message
from trimtab.changes.planning import approval
from trimtab.formats import spelling
from trimtab.health import pods as health
from trimtab.kube import objects, pods
from trimtab.kube.kinds import POD
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api import REQUEST
from trimtab.profiles import PROFILES

_TEXTS = ("", "x", "NewPass", "a b", "it's", 'a"b\\c', "/tmp", "/tmp/x", "/nope/x", "on", "1", "10%", "utf8mb4", "UTC")
_SWITCHES = ("on", "off", "ON", "OFF", "yes", "no", "true", "false", "1", "0")
_DEADLINE = 90  # for a pod that never gets ready; the default is ten minutes
_VOLATILE = {"hostname", "server_uuid", "gtid_executed", "innodb_thread_sleep_delay"}
_FRESH = """
IFS= read -r PASSWORD; cat > "$1"; log=/tmp/fresh.log; statement=$2; shift 2
docker-entrypoint.sh "$@" > $log 2>&1 & server=$!
ask() { %s; }
until ask "$statement" 2> /tmp/fresh.err > /tmp/fresh.out; do
  kill -0 $server 2> /dev/null || { tail -5 $log >&2; exit 1; }
  sleep 0.2
done
cat /tmp/fresh.out; kill $server; wait $server; exit 0
"""


@dataclass(frozen=True)
class Subject:
    layout: object
    folder: str
    command: tuple
    everything: str  # shows every value


SUBJECTS = {
    "postgresql": Subject(
        databases.postgres,
        "/etc/postgresql",
        ("postgres", "-c", "config_file=/etc/postgresql/postgresql.conf"),
        "SELECT json_object_agg(lower(name), reset_val) FROM pg_settings",
    ),
    "mysql": Subject(
        databases.mysql,
        "/etc/mysql/conf.d",
        ("mysqld", "--server-id=1"),
        "SET sql_select_limit = 9999, sql_big_selects = 1, max_execution_time = 0; SHOW GLOBAL VARIABLES",
    ),
    "redis": Subject(
        databases.redis, "/usr/local/etc/redis", ("/usr/local/etc/redis/redis.conf",), "--json CONFIG GET *"
    ),
}


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    parameters: set = field(default_factory=set)
    divergences: list = field(default_factory=list)

    def __str__(self):
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in self.outcomes.most_common())
        head = f"{self.outcomes.total()} changes to {len(self.parameters)} parameters ({outcomes})"
        return "\n  ".join([f"{head}: {len(self.divergences)} divergences", *self.divergences])


def draw(rng, parameter, live):
    """Mostly a valid value near the present one, in one of its spellings. A large one could fill the disk."""
    rule = parameter.rule
    if rng.random() < 0.05:
        return rng.choice(_TEXTS)
    if choices := rule.get("enum") or parameter.choices:
        return rng.choice([str.lower, str.upper, str])(rng.choice(choices))
    if rule.get("type") == "boolean" or live in ("ON", "OFF"):
        return rng.choice(_SWITCHES)
    if rule.get("type") in ("integer", "number") and (now := spelling.number(live, "ini")) is not None:
        low, high = rule.get("minimum", 0), rule.get("maximum", 10**6)
        near = [now + 1, now * 2, now / 2 if rule["type"] == "number" else now // 2, low, max(low, 1) * 4]
        unit = {"B": "1kb", "kB": "2MB", "8kB": "2MB", "ms": "3s", "s": "1min"}.get(rule.get(spelling.UNIT), "2k")
        return str(rng.choice([*near, *near, low - 1, high + 1, unit]))
    return rng.choice([*_TEXTS, live, live.swapcase(), ",".join(reversed(live.split(",")))])


class Play:
    """One server, whose changes add up."""

    def __init__(self, name, database, app, fresh, tally):
        self._name, self._database, self._app, self._fresh, self._tally = name, database, app, fresh, tally
        self._subject, self._profile = SUBJECTS[name], PROFILES[name]

    @classmethod
    async def start(cls, name, space, load_image, tally):
        subject = SUBJECTS[name]
        found = subject.layout.replicated(replicas=1)
        (container,) = found[-1]["spec"]["template"]["spec"]["containers"]
        container["resources"] = {"limits": {"memory": "2Gi"}, "requests": {"memory": "64Mi"}}
        database = await databases.Database.start(space, load_image, found)
        mounts = [manifests.mount("conf", subject.folder)]
        idle = build.container("exec sleep 99999", image=database.image, env=container["env"], volumeMounts=mounts)
        spec = {"containers": [idle], "volumes": [{"name": "conf", "emptyDir": {}}], "terminationGracePeriodSeconds": 0}
        await space.apply(build.manifest(POD, "fresh", spec=spec), POD)
        app = await database.configure(trialSeconds=None, progressDeadlineSeconds=_DEADLINE)
        if objects.condition(await app.reaches("Ready"), "Isolated")["reason"] != "NoWebhook":
            await app.isolate()
        self = cls(name, database, app, await space.until(POD, health.is_ready, "fresh"), tally)
        for file, text in list(subject.layout.FILES.items())[1:]:
            await pods.execute(space.client, self._fresh, "main", ["tee", f"{subject.folder}/{file}"], text)
        return self

    async def run(self, seed, count):
        rng, listed = random.Random(f"{self._name} {seed}"), self._profile.parameters()
        started, live = await self._started(), await self._live()
        names = sorted(listed.keys() & live.keys())
        for _ in range(count):
            chosen = rng.sample(names, rng.choice((1, 1, 2, 3)))
            values = {name: draw(rng, listed[name], live[name] or "") for name in chosen}
            if (kept := sorted(await self._app.overrides())) and rng.random() < 0.05:
                values = {rng.choice(kept): None}
            self._tally.parameters |= values.keys()
            try:
                started, live = await self.change(values, started, live)
            except AssertionError as error:
                self._tally.divergences.append(f"seed {seed}, {values}: {error}")
                print(f"{self._name}: DIVERGED: {self._tally.divergences[-1]}", file=sys.stderr)
                try:
                    started, live = await self._started(), await self._live()
                except AssertionError:  # the server is lost, and so are this seed's other changes
                    return

    async def change(self, values, started, before):
        """`started` and `before` are the fresh and the live server's values so far. It returns the next."""
        lives, text = await self._app.lives(), await self._app.text()
        ended = await self._ended(await self._app.ask(values))
        has_restarted, phase = bool(await self._app.changed_since(lives)), ended["status"]["phase"]
        is_refused = objects.condition(ended, "Ready")["reason"] == "Refused"
        outcome = {"Succeed": "restarted" if has_restarted else "reloaded"}.get(
            phase, "refused" if is_refused else "rolled back"
        )
        self._tally.outcomes[outcome] += 1
        print(f"{self._name}: {values}: {outcome}: {message(ended)[:300]}", file=sys.stderr)
        live = await self._live()
        if phase != "Succeed":
            assert await self._app.text() == text, "the file is another"
            # A start works some values out from others, which a reload had left alone.
            moved = {
                n: (v, live.get(n))
                for n, v in before.items()
                if live.get(n) not in (v, started[n] if has_restarted else v)
            }
            assert not moved, f"{outcome}, and these differ: {moved}"
            return started, live
        started = await self._started()
        kept = [name for name, value in (await self._app.overrides()).items() if value is not None and name in live]
        other = {name: (live[name], started[name]) for name in kept if live[name] != started[name]}
        assert not other, f"live and after a start: {other}"
        wrong = {n: started[n] for n, value in values.items() if n in started and self._is_other(n, value, started[n])}
        assert not wrong, f"a fresh server has {wrong}"
        return started, live

    def _is_other(self, name, value, shown):
        """For numbers and switches. A text or a choice has spellings that only the server knows."""
        rule = self._profile.parameters()[name].rule
        is_plain = rule.get("type") in ("integer", "number", "boolean") or shown in ("ON", "OFF", "yes", "no")
        is_comparable = str(value).lower() not in ("none", "", "0", "-1", "relative") and is_plain and name != "log_bin"
        return is_comparable and not spelling.same(value, shown, rule, self._profile.format)

    async def _ended(self, name):
        space = self._app.space
        obj = await space.until(REQUEST, lambda obj: "phase" in obj["status"], name)
        while obj["status"]["phase"] not in requests.ENDS:
            if objects.condition(obj, "Ready")["reason"] == approval.AWAITING:
                await self._app.approve(obj)
            obj = await space.until(REQUEST, lambda now, last=obj["status"]: now["status"] != last, name, 3 * _DEADLINE)
        return obj

    async def _password(self):
        settings = self._profile.file_format().read(await self._app.text())
        return getattr(settings.get("requirepass"), "value", "") if self._name == "redis" else databases.PASSWORD

    async def _live(self):
        self._database.password = await self._password()
        return self._parsed(await self._database.query("app-0", self._subject.everything))

    async def _started(self):
        subject, text = self._subject, await self._app.text()
        script = _FRESH % CLIENTS[self._name].local
        if self._name == "redis":  # its folder is the image's own here
            script = "rm -rf /data/*\n" + script
        command = ["sh", "-c", script, "sh", f"{subject.folder}/{self._app.file}", subject.everything, *subject.command]
        stdin = f"{await self._password()}\n{text}"
        result = await pods.execute(self._app.space.client, self._fresh, "main", command, stdin, timeout=240)
        assert result.code == 0, f"a fresh server does not start: {result.err}"
        return self._parsed(result.out)

    def _parsed(self, answer):
        rows = (line.partition("\t")[::2] for line in answer.splitlines())
        found = dict(rows) if self._name == "mysql" else json.loads(answer)
        return {name: value for name, value in found.items() if name not in _VOLATILE}


async def run(name, spaces, load_image, seed, count):
    """`count` changes in all, shared among the spaces."""
    tally = Tally()

    async def one(number, space):
        play = await Play.start(name, space, load_image, tally)
        await play.run(seed * 100 + number, -(-count // len(spaces)))

    await asyncio.gather(*(one(*pair) for pair in enumerate(spaces)))
    return tally
