"""One tenant against the others. Each load outlasts the unrelated change, which so cannot have waited for it."""

import asyncio
import builtins
import os
import threading

import pytest

from tests.support import clusters, neighbours, terraform
from tests.support.component import Component
from tests.support.programs import operating
from tests.support.space import Space, eventually, message
from trimtab import features, waiting, workers
from trimtab.environments.api import ENVIRONMENT
from trimtab.environments.code import git
from trimtab.formats import yaml_tree
from trimtab.kube.client import connect
from trimtab.kube.kinds import CONFIG_MAP, STATEFUL_SET
from trimtab.kubeblocks.api import CONSTRAINT
from trimtab.runtime.controller import turns
from trimtab.runtime.failures import InvalidError

RECONFIGURE = features.pick("reconfigure")


async def test_a_git_server_that_hangs_holds_up_no_other_environment(idle, tmp_path):
    site = terraform.Site(idle, tmp_path)
    site.repository.commit({"main.tf": 'output "a" { value = 1 }'})
    async with site.operating(), neighbours.hanging_git(idle, 16):
        await site.apply()
        await idle.reaches("Ready", kind=ENVIRONMENT)
        assert await neighbours.unfinished(idle) == 16


async def test_a_git_server_that_hangs_is_named(idle, tmp_path, monkeypatch):
    monkeypatch.setattr(git, "_TO_ANSWER", 1)
    async with terraform.Site(idle, tmp_path).operating(), neighbours.hanging_git(idle, 1):
        (hanging,) = await idle.all(ENVIRONMENT)
        await idle.reaches("SourceUnavailable", hanging["metadata"]["name"], "did not answer within 1 s", ENVIRONMENT)


@pytest.mark.long
async def test_local_runs_are_limited_and_the_rest_say_that_they_wait(idle, tmp_path):
    site = terraform.Site(idle, tmp_path)
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.2; done"
    site.repository.commit(
        {"main.tf": f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{wait}" }}\n}}'}
    )
    async with site.operating(local_runs=3), neighbours.many_runs(idle, 5, site.repository.url) as found:
        assert sum("waiting for another run to end" in message(obj) for obj in found) == 3
        (tmp_path / "go").touch()
        for number in range(5):
            await idle.reaches("Ready", f"run-{number}", kind=ENVIRONMENT)


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.parametrize("load", [neighbours.hanging_shell_reloads, neighbours.hanging_template_triggers])
async def test_reloads_that_hang_hold_up_no_other(idle_node, load):
    async with operating(idle_node, chosen=RECONFIGURE, workers=2), load(idle_node, 3):
        other = await Component.start(idle_node, items=[{"name": "main", "configSpec": {"volumeName": "conf"}}])
        await other.reaches("Ready")
        assert await neighbours.unfinished(idle_node) >= 3


@pytest.mark.long
@pytest.mark.parametrize("load", [neighbours.slow_templates, neighbours.slow_schemas, neighbours.large_files])
async def test_slow_work_holds_up_no_other_namespace(own_cluster, load):
    async with connect(own_cluster.kubeconfig, user_agent="test") as client:
        tenant, other = [await Space.new(own_cluster, client) for _ in range(2)]
        everywhere = Space(own_cluster, client, None)
        async with operating(everywhere, chosen=RECONFIGURE, workers=2), load(tenant, 6):
            await clusters.define(other)
            await other.put(clusters.cluster(other))
            await other.until(STATEFUL_SET, name="shop-db")
            await other.reaches("Ready", other.name, kind=CONSTRAINT)
            assert await neighbours.unfinished(tenant) > 0


@pytest.mark.long
async def test_a_large_file_is_never_parsed_in_the_operator_and_each_content_once(idle, tmp_path, monkeypatch):
    parse, log = yaml_tree.parse, tmp_path / "parsed"

    def noted(text):
        with log.open("a") as file:
            print(os.getpid(), file=file) if len(text) > 100_000 else None
        return parse(text)

    monkeypatch.setattr(yaml_tree, "parse", noted)
    async with operating(idle, chosen=RECONFIGURE), neighbours.large_files(idle, 1) as (app,):
        await idle.until(CONFIG_MAP, lambda obj: obj["data"][app.file].endswith("level: 2\n"), app.config_map, 250)
    pids = log.read_text().split()
    assert str(os.getpid()) not in pids
    assert len(pids) == 2  # the old file and the new one


async def test_the_template_library_is_never_loaded_on_the_event_loop(idle, monkeypatch):
    """That takes as long as the admission of a pod may."""
    load, threads = builtins.__import__, set()

    def noted(name, outer=None, inner=None, fromlist=(), level=0):
        if "trimtab.templates" in (name, *(f"{name}.{each}" for each in fromlist or ())):
            threads.add(threading.current_thread())
        return load(name, outer, inner, fromlist, level)

    monkeypatch.setattr(builtins, "__import__", noted)
    async with operating(idle, chosen=RECONFIGURE):
        await clusters.define(idle)
        await idle.put(clusters.cluster(idle))
        await idle.until(STATEFUL_SET, name="shop-db")
    assert threads
    assert threading.current_thread() not in threads


async def test_a_pass_keeps_what_it_waited_for_however_little_is_remembered(idle, monkeypatch):
    monkeypatch.setattr(workers, "_REMEMBERED_CHARACTERS", 0)
    monkeypatch.setattr(neighbours, "large_yaml", lambda salt: "".join(f"k{n}: {salt}\n" for n in range(2000)))
    async with operating(idle, chosen=RECONFIGURE), neighbours.large_files(idle, 1) as (app,):
        await idle.until(CONFIG_MAP, lambda obj: obj["data"][app.file].endswith("level: 2\n"), app.config_map)


def test_a_worker_is_killed_past_its_limits_and_its_errors_arrive_whole():
    def spin(_):
        while True:
            pass

    def refuse(_):
        raise InvalidError("spec.a", "is wrong")

    with pytest.raises(workers.LimitError, match=r"more than 0\.1 s"):
        workers.call(spin, 0.1)
    with pytest.raises(workers.LimitError, match="more than 512 MB"):
        workers.call(lambda _: bytearray(2**30), 5)
    with pytest.raises(InvalidError, match=r"spec\.a: is wrong") as raised:
        workers.call(refuse, 5)
    assert raised.value.field == "spec.a"
    inside, outside = workers.call(lambda given: (os.getpid(), given["pid"]()), 5, {"pid": os.getpid})
    assert inside != outside == os.getpid()


async def test_passes_that_wait_are_bounded_and_the_quietest_namespace_goes_first(monkeypatch):
    monkeypatch.setattr(turns, "IN_A_NAMESPACE", 2)
    monkeypatch.setattr(turns, "IN_ALL", 3)
    freed, going, ends = [], [], {}

    async def one(name):
        turn, ends[name] = turns.Turn(name[0], lambda: freed.append(name)), asyncio.Event()
        waiting.TURN.set(turn)
        async with turn.deadline:
            await waiting.begin()
            going.append(name)
            await ends[name].wait()
        turn.end()

    async def until(count):
        async def are_going():
            return len(going) >= count

        await eventually(are_going)

    everyone = asyncio.gather(*map(one, names := ["a1", "a2", "a3", "b1", "c1"]))
    await until(3)
    assert (freed, going) == (names, ["a1", "a2", "b1"])
    ends["a1"].set()
    await until(4)
    assert going[3] == "c1"
    for end in ends.values():
        end.set()
    await everyone
