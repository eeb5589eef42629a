"""The pods of many workloads in one namespace."""

from tests.support import build
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, POD
from trimtab.views import lookup


async def test_many_workloads_share_one_list_and_each_gets_its_own_pods(idle, monkeypatch):
    def pod(name, **labels):
        made = build.manifest(POD, name, spec={"containers": [{"name": "app", "image": "none"}]})
        return made | {"metadata": {"name": name, "labels": {"team": "shop"} | labels}}

    async def counted(query):
        lists.append(query)
        return await select(query)

    async def names(**selector):
        workload = build.manifest(DEPLOYMENT, "any", spec={"selector": selector})
        return [objects.name(each) for each in await index.of(workload | {"metadata": {"namespace": idle.name}})]

    await idle.put(*(pod(f"app-{n}", app=str(n)) for n in range(30)), pod("canary", app="29", track="canary"))
    lists, select, index = [], idle.client.select, lookup.PodIndex(idle.client)
    monkeypatch.setattr(idle.client, "select", counted)
    stable = [{"key": "track", "operator": "DoesNotExist"}]
    for n in range(30):
        assert await names(matchLabels={"team": "shop", "app": str(n)}, matchExpressions=stable) == [f"app-{n}"]
    assert len(lists) == 11
    assert await names(matchLabels={"app": "absent"}) == []
    assert await names(matchExpressions=[{"key": "track", "operator": "Exists"}]) == ["canary"]
