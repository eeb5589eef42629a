"""MariaDB and Valkey in pods that only the annotation guards."""

import asyncio
from dataclasses import dataclass, replace

import pytest

from tests.support.databases import forks, manifests
from tests.support.guarded import OPTED_IN
from tests.support.isolated import Isolated
from trimtab.changes.api import GUARD

pytestmark = [pytest.mark.real_node, pytest.mark.long]


@dataclass
class Case:
    profile: str
    workload: dict
    file: str
    text: str
    good: str
    typo: str
    complaint: str
    shutting: str  # it passes the check and loads, and then no client can connect
    shown: str  # a script that prints the values of `good` and `shutting`
    expected: list
    restarts: bool = False  # for a file that is mounted by subPath


CASES = {
    "mariadb": Case(
        "mariadb",
        forks.mariadb(2),
        "custom.cnf",
        "[mariadb]\nmax_connections = 50\n",
        "max_connections = 60\n",
        "max_conections = 70\n",
        "max_conections",
        "require_secure_transport = ON\n",
        'MYSQL_PWD=$(cat) mariadb -uroot -NBe "SELECT @@max_connections, @@require_secure_transport"',
        ["60", "0"],
    ),
    "bitnami-valkey": Case(
        "valkey",
        forks.bitnami_valkey(2),
        "valkey.conf",
        "dir /data\nappendonly yes\nbind 0.0.0.0\n",
        "hz 20\n",
        "maxmemroy 1gb\n",
        "maxmemroy",
        "bind 127.0.0.1\n",
        "export REDISCLI_AUTH=$(cat); for name in hz bind; do valkey-cli -p 6380 config get $name; done",
        ["hz", "20", "bind", "0.0.0.0"],
    ),
}
CASES["bitnami-mariadb"] = replace(
    CASES["mariadb"], workload=forks.bitnami_mariadb(2), file="my.cnf", text=forks.BITNAMI_MY_CNF, restarts=True
)
CASES["valkey"] = replace(
    CASES["bitnami-valkey"],
    workload=forks.valkey(2),
    text=f'dir /data\nappendonly yes\nbind 0.0.0.0\nport 6380\nrequirepass "{manifests.PASSWORD}"\n',
)


@pytest.mark.parametrize("name", CASES)
async def test_a_good_edit_goes_live_a_typo_refused_and_a_harmful_one_undone(hooked, load_image, name):
    case = CASES[name]
    await asyncio.to_thread(load_image, name)
    workload = case.workload | {"metadata": case.workload["metadata"] | OPTED_IN}
    await hooked.put(manifests.secret(), manifests.config_map("conf", {case.file: case.text}), workload)
    app = Isolated(hooked, workload, case.file)
    app.config_map = "conf"
    await app.isolate((GUARD, app.guard))
    await app.until(lambda status: status.get("recognised", {}).get("images"))
    assert (await app.reaches("Ready"))["status"]["recognised"]["profiles"] == [case.profile]
    lives, good = await app.lives(), case.text + case.good

    async def has_the_good_edit():
        shown = await app.run("sh", "-c", case.shown, stdin=manifests.PASSWORD)
        has_restarted = bool(await app.changed_since(lives))
        return [each.split() for each in shown] == [case.expected] * 2 and has_restarted == case.restarts

    await app.edit_text(good)
    await app.settled(2)
    assert await has_the_good_edit()

    await app.edit_text(good + case.typo)
    await app.reaches("Refused", case.complaint)
    assert [copy["data"][case.file] for copy in await app.copies() if case.typo in copy["data"][case.file]] == []

    await app.edit_text(good + case.shutting)
    await app.reaches("RolledBack", "can no longer")
    assert await has_the_good_edit()
