"""The cluster-wide roles, on an API server that starts with no CRDs."""

import json

from tests.support import apps, build, clusters, flows
from tests.support.helm import rendered
from tests.support.programs import killed_after, logged, start, trimtab
from tests.support.proxy import write_kubeconfig
from tests.support.space import Space
from trimtab.kube.client import connect
from trimtab.kube.kinds import DEPLOYMENT, SERVICE_ACCOUNT, STATEFUL_SET
from trimtab.local import cluster as local


async def test_the_installer_and_the_operator_need_no_other_right(tmp_path):
    with local.up(tmp_path / "cluster", local.Node.NONE, audit=True) as cluster:
        async with connect(cluster.kubeconfig, user_agent="test") as client:
            home, space = await Space.new(cluster, client), await Space.new(cluster, client)
            await home.put(*(obj for obj in await rendered(home.name) if obj["kind"] != "Job"))

            async def as_account(name):
                answer = await client.request("POST", SERVICE_ACCOUNT.path(home.name, name, "token"), body={"spec": {}})
                user = {"token": json.loads(answer)["status"]["token"]}
                trust = {"insecure-skip-tls-verify": True}
                return "--kubeconfig", write_kubeconfig(tmp_path / name, client.credentials.server, user, **trust)

            operator = await as_account("trimtab")
            assert "forbidden" in (await trimtab("install", *operator)).err
            installed = await trimtab("install", *await as_account("trimtab-install"))
            assert installed.code == 0, installed.err

            mark = cluster.audit_log.stat().st_size
            async with killed_after(await start("run", *operator)) as running:
                await logged(running, "leading")
                await clusters.define(space)
                member = apps.component(workload=build.workload(name="", annotations=build.ROLLBACK))
                await space.put(member, apps.app(apps.entry()), flows.workflow(name="flow"), clusters.cluster(space))
                for kind, name in ((DEPLOYMENT, "web"), (DEPLOYMENT, "flow"), (STATEFUL_SET, "shop-db")):
                    await space.until(kind, name=name)
                await space.put(apps.app())
                await apps.reaches(space, "Ready")
            codes = {(entry["responseStatus"]["code"], entry["requestURI"]) for entry in space.requests_since(mark)}
            assert (len(codes) > 10, [uri for code, uri in codes if code == 403]) == (True, [])
