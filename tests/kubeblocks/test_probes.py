"""A trial runs the pod's own probes, so that their default half minute to fail hides nothing."""

import asyncio

import pytest

from tests.support import build
from tests.support.component import FILE, READ_BACK, TEXT, Component, constraint, toy
from tests.support.programs import trimtab, within
from tests.support.space import eventually, message
from trimtab.health import probes
from trimtab.kube import pods
from trimtab.kube.kinds import CONFIG_MAP, STATEFUL_SET
from trimtab.kubeblocks.api import REQUEST

# The toy serves files. With `level = 9` it serves another folder, or with no PAGE nothing.
UNWELL = """
killall httpd; while pidof httpd; do :; done
if [ $1$2 != level9 ]; then httpd -p 8080; elif [ -n "$PAGE" ]; then httpd -p 8080 -h /home; fi
"""


@pytest.mark.real_node
@pytest.mark.parametrize(
    ("kind", "probe", "words"),
    [
        ("readiness", {"httpGet": {"port": "web", "path": "/tmp/live"}}, "HTTP status 404"),
        pytest.param("readiness", {"tcpSocket": {"port": 8080}}, "nothing listens", marks=pytest.mark.long),
        pytest.param("liveness", {"exec": {"command": ["pidof", "$(NAME)"]}}, "exit code 1", marks=pytest.mark.long),
    ],
)
async def test_a_reload_that_a_default_probe_would_fail_stops_at_the_first_pod(node, kind, probe, words):
    workload = toy()
    container = workload["spec"]["template"]["spec"]["containers"][0]
    del container["readinessProbe"]
    container |= {f"{kind}Probe": probe, "ports": [{"name": "web", "containerPort": 8080}]}
    container["env"] += [{"name": "NAME", "value": "httpd"}, {"name": "PAGE", "value": "yes" * ("httpGet" in probe)}]
    trigger = {"shellTrigger": {"command": ["sh", "-c", f"({UNWELL}) > /dev/null 2>&1", "reload"]}}
    name = await constraint(node, reloadOptions=trigger, readBackCommand=None)
    app = await Component.start(node, workload, constraint_name=name, trialSeconds=None)
    await eventually(lambda: app.run("pidof", "httpd"), ignoring=AssertionError)
    lives = await app.lives()
    await app.change({"level": "2"})
    failed = await app.change({"level": "9"}, "Failed")
    assert message(failed).startswith(f"the {kind} probe of container main in pod app-1 fails: {words}")
    assert await app.changed_since(lives) == []
    assert [await probes.failing(node.client, pod) for pod in await app.pods()] == [[], []]


@pytest.mark.real_node
@pytest.mark.long
async def test_a_probe_that_only_the_kubelet_can_run_makes_the_trial_as_long_as_it_takes(node):
    workload = toy()
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container["livenessProbe"] = {"grpc": {"port": 1}, "initialDelaySeconds": 9999, "periodSeconds": 200}
    app = await Component.start(node, workload, trialSeconds=None)
    await node.reaches("Progressing", await app.ask({"level": "2"}), "watching pod app-1", REQUEST)
    run = (await app.history()).running.run
    length = run.watched_until - run.moved_at
    assert (run.baseline.unseen_probes, round(length.total_seconds(), -1)) == (("main/liveness",), 600)


@pytest.mark.real_node
async def test_two_containers_that_run_the_program_are_both_reloaded_and_a_sidecar_is_not(node):
    workload = toy(replicas=1)
    containers = workload["spec"]["template"]["spec"]["containers"]
    bare = {key: value for key, value in containers[0].items() if key != "readinessProbe"}
    containers += [
        bare | {"name": "second"},
        build.container("exec sleep 9999", volumeMounts=bare["volumeMounts"]) | {"name": "side"},
    ]
    workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    app = await Component.start(node, workload)
    await app.change({"level": "2"})
    (pod,) = await app.pods()
    answers = [await pods.execute(node.client, pod, name, [*READ_BACK, "level"]) for name in ("main", "second")]
    assert [answer.out for answer in answers] == ["2\n"] * 2


@pytest.mark.real_node
async def test_three_first_changes_at_once_all_queue(node):
    workload, name = toy(replicas=1), await constraint(node)
    await node.apply(build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT}), CONFIG_MAP)
    await node.apply(workload, STATEFUL_SET)
    app = Component(node, workload)
    await app.whole()
    assignments = ("level=2", "color=red", "password=x")
    results = await asyncio.gather(
        *(trimtab("config", "set", "sts/app", each, "--engine", name, *within(node)) for each in assignments)
    )
    assert [result.err for result in results if result.code] == []
    assert [await app.live(each.partition("=")[0]) for each in assignments] == [["2"], ["red"], ["x"]]


SOCKETS = """sl local_address rem_address st
 0: 0100007F:1F90 00000000:0000 0A 0
 1: 0500000A:0050 00000000:0000 0A 0
 2: 00000000000000000000000000000000:0051 00000000000000000000000000000000:0000 0A 0
 3: 0500000A:0052 0600000A:9999 01 0
"""


@pytest.mark.parametrize(("port", "expected"), [(8080, False), (80, True), (81, True), (82, False)])
def test_a_port_that_is_open_only_on_loopback_does_not_count(port, expected):
    assert probes.is_listening(SOCKETS, "10.0.0.5", port) is expected
