"""The chart's alert rules, in a real Prometheus that scrapes a real operator."""

import asyncio
import json
import re

from tests.support import build
from tests.support.helm import rendered
from tests.support.monitoring import fetch
from tests.support.programs import killed_after, logged, start, within
from tests.support.space import PATIENCE, eventually
from trimtab import programs
from trimtab.kube.kinds import SECRET
from trimtab.workloads.kinds import WORKLOAD


async def test_an_alert_fires_with_the_name_of_the_object(idle, tmp_path):
    chart = {obj["kind"]: obj["spec"] for obj in await rendered(monitoring={"prometheus": True}) if "spec" in obj}
    command = ("run", "--controllers=workloads", "--metrics-addr=127.0.0.1:0", "--no-events", *within(idle))
    await idle.apply(build.manifest(SECRET, "targets", stringData={"typo": "no URL"}), SECRET)
    command += (f"--notify-secret={idle.name}/targets",)
    program = await asyncio.to_thread(programs.find, "prometheus")
    async with killed_after(await start(*command)) as operator:
        metrics = json.loads(await logged(operator, "serving metrics"))["port"]
        job = {  # what the Prometheus operator makes of the PodMonitor
            "job_name": "trimtab",
            "honor_labels": chart["PodMonitor"]["podMetricsEndpoints"][0]["honorLabels"],
            "static_configs": [{"targets": [f"127.0.0.1:{metrics}"], "labels": {"namespace": "system"}}],
        }
        pace = {"scrape_interval": "2s", "evaluation_interval": "500ms"}
        (tmp_path / "rules").write_text(json.dumps(chart["PrometheusRule"]))
        (tmp_path / "config").write_text(json.dumps({"global": pace, "rule_files": ["rules"], "scrape_configs": [job]}))
        flags = ("--config.file=config", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
        async with killed_after(await start(*flags, program=[program], cwd=tmp_path)) as prometheus:
            port = await listening_port(prometheus)
            await idle.run(build.workload(annotations=build.ROLLBACK))
            await idle.complete_rollout()
            await idle.reaches("Ready")
            await idle.apply(build.workload(annotations=build.ROLLBACK, serviceType="nope"))
            await idle.reaches("RolledBack")
            await idle.complete_rollout()

            async def alerts():
                found = json.loads(fetch(port, "/api/v1/alerts")[1])["data"]["alerts"]
                ours = (each for each in found if {"app", "typo"} & set(each["labels"].values()))
                named = {each["labels"]["alertname"]: each for each in ours}
                return len(named) == 3 and named

            found = await eventually(alerts)
            rules = json.loads(fetch(port, "/api/v1/rules")[1])["data"]["groups"][0]["rules"]
        assert [rule["name"] for rule in rules if rule["health"] == "err"] == []
        assert found.pop("TrimtabCannotNotify")["state"] == "firing"
        states = {name: alert["state"] for name, alert in found.items()}
        assert states == {"TrimtabRolledBack": "firing", "TrimtabObjectIsStalled": "pending"}  # for half an hour
        for alert in found.values():
            assert (alert["labels"]["kind"], alert["labels"]["namespace"]) == (WORKLOAD.name, idle.name)
            assert f"`trimtab why containerizedworkload/app -n {idle.name}`" in alert["annotations"]["summary"]

        async def names_no_object():
            return 'name="app"' not in fetch(metrics, "/metrics")[1]

        await idle.delete(WORKLOAD)
        await eventually(names_no_object)


async def listening_port(prometheus):
    """It returns once Prometheus is ready."""
    log = ""
    async with asyncio.timeout(PATIENCE):
        while not (port := re.search(r'"Listening on" address=127.0.0.1:(\d+)', log)) or "Server is ready" not in log:
            line = await prometheus.stderr.readline()
            assert line, log
            log += line.decode()
    return int(port[1])


async def test_the_operator_may_read_just_the_secret_of_the_targets():
    found = await rendered(namespaces=["shop"], notifySecret="targets")
    (role,) = (obj for obj in found if obj["kind"] == "ClusterRole" and obj["metadata"]["name"].endswith(":notify"))
    assert [(rule["resourceNames"], rule["verbs"]) for rule in role["rules"]] == [(["targets"], ["get"])]
    bindings = [obj for obj in found if obj.get("roleRef", {}).get("name") == role["metadata"]["name"]]
    assert [obj["metadata"]["namespace"] for obj in bindings] == ["system"]
    assert "--notify-secret=system/targets" in json.dumps(found)
    assert "notify" not in json.dumps(await rendered())
