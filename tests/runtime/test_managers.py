"""Several namespaces in one operator, and one namespace in two."""

import asyncio
import contextlib
from datetime import UTC, datetime

import pytest
from prometheus_client import REGISTRY

from tests.support import build
from tests.support.programs import operating
from tests.support.proxy import Proxy
from tests.support.space import Space, eventually
from trimtab import features
from trimtab.kube.client import Client, connect
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, LEASE, NAMESPACE
from trimtab.runtime import operator
from trimtab.runtime.leader import lease
from trimtab.runtime.manager import Manager
from trimtab.runtime.settings import Settings


def shard(proxy, *spaces):
    names = [space.name for space in spaces]
    options = {"chosen": features.pick("workloads"), "leader_election": True}
    return operating(spaces[0], kubeconfig=proxy.kubeconfig, namespaces=names, **options)


def writes(proxy, space):
    ours = [request for request in proxy.requests if f"/namespaces/{space.name}/" in request.path]
    return [request.path for request in ours if request.method != "GET" and "/leases" not in request.path]


async def test_a_namespace_moves_between_shards_with_one_writer_and_no_disturbance(idle, proxy, tmp_path):
    moving, staying = idle, await Space.new(idle.cluster, idle.client)
    async with Proxy(idle.client, tmp_path / "green") as green, contextlib.AsyncExitStack() as new:
        async with shard(proxy, moving, staying):
            await moving.run(build.workload())
            await staying.run(build.workload())
            await new.enter_async_context(shard(green, moving))

            async def stands_by():
                return sum("/leases/" in request.path for request in green.requests) > 1

            await eventually(stands_by)
            await moving.run(build.workload(build.web("two")))
            await moving.settle()
            assert writes(green, moving) == []
            before = (await moving.get(DEPLOYMENT))["metadata"]["resourceVersion"]
        await moving.settle()
        assert writes(green, moving) != []
        assert (await moving.get(DEPLOYMENT))["metadata"]["resourceVersion"] == before
        lists = [request.path for request in green.requests if "deployments" in request.path]
        assert {moving.name in path for path in lists} == {True}


async def test_a_missing_namespace_fails_alone_and_is_taken_up_later(idle, proxy, monkeypatch):
    monkeypatch.setattr(operator, "RETRY_A_MANAGER", 0.5)
    late = Space(idle.cluster, idle.client, f"{idle.name}-late")
    async with shard(proxy, late, idle):
        await idle.run(build.workload())
        await idle.client.create(NAMESPACE, {"metadata": {"name": late.name}})
        await late.run(build.workload())
        assert (await late.get(LEASE, "trimtab"))["spec"]["holderIdentity"]


async def test_a_standby_does_not_seize_a_lease_that_was_deleted(idle):
    leader, standby = (lease.Lease(idle.client, idle.name, "trimtab", whole_at="default") for _ in range(2))
    assert [await leader.try_acquire(), await standby.try_acquire()] == [True, False]
    await idle.delete(LEASE, "trimtab")
    assert [await standby.try_acquire(), await leader.try_acquire()] == [False, True]


async def test_a_share_that_never_started_shows_no_leader_and_can_be_closed_twice(idle):
    ours = lease.Lease(idle.client, idle.name, "trimtab", whole_at="default")
    manager = Manager(idle.client, features.ALL[0].controllers, Settings(idle.name), ours)
    assert REGISTRY.get_sample_value("leader_election_master_status", {"name": str(ours.key)}) == 0
    await manager.close()
    await manager.close()


async def test_a_leader_whose_time_ran_out_sends_no_write(idle, monkeypatch):
    ours = lease.Lease(idle.client, idle.name, "trimtab", whole_at="default")
    client = Client(idle.client.transport, ours.check)
    monkeypatch.setattr(lease, "RENEW_DEADLINE", 1000)
    assert await ours.try_acquire()
    made = await client.create(CONFIG_MAP, {"metadata": {"namespace": idle.name, "name": "a"}})
    monkeypatch.setattr(lease, "RENEW_DEADLINE", 0)
    with pytest.raises(lease.NotLeadingError):
        await client.delete(CONFIG_MAP, made)
    assert await client.get(CONFIG_MAP, idle.name, "a")


async def test_the_two_forms_of_lease_never_lead_at_once(own_cluster):
    async with connect(own_cluster.kubeconfig, user_agent="test") as client:
        spaces = [await Space.new(own_cluster, client) for _ in range(2)]
        held = {"holderIdentity": "trimtab", "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
        await client.create(LEASE, {"metadata": {"namespace": "kube-node-lease", "name": "trimtab"}, "spec": held})
        whole = lease.Lease(client, "default", "trimtab")
        listed = [lease.Lease(client, space.name, "trimtab", whole_at="default") for space in spaces]
        assert [await each.try_acquire() for each in (whole, *listed)] == [True, False, False]
        await whole.release()
        assert [await each.try_acquire() for each in (*listed, whole)] == [True, True, False]
        for _ in range(5):
            await asyncio.gather(*(each.release() for each in (whole, *listed)))
            assert await asyncio.gather(whole.try_acquire(), listed[0].try_acquire()) != [True, True]


async def test_a_namespace_watches_the_kinds_of_children_only_once_it_has_an_object(idle, proxy):
    def watched():
        return {request.path.rpartition("/")[2] for request in proxy.requests}

    async with shard(proxy, idle):
        await idle.until(LEASE, name="trimtab")
        assert ("containerizedworkloads" in watched(), "deployments" in watched()) == (True, False)
        await idle.run(build.workload())
        assert "deployments" in watched()
