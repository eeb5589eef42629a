"""`trimtab config`, as a user runs it."""

import json
import os
import pty

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, Component, constraint, toy
from tests.support.programs import killed_after, start, trimtab
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, STATEFUL_SET
from trimtab.kubeblocks.api import CONFIGURATION, REQUEST


async def plain(space, workload=None, files=None, metadata=None):
    """A workload that has never heard of Trimtab."""
    workload = workload or toy()
    await space.apply(build.manifest(CONFIG_MAP, "conf", metadata, data=files or {FILE: TEXT}), CONFIG_MAP)
    await space.apply(workload, STATEFUL_SET)
    return Component(space, workload)


def place(space):
    return ["--kubeconfig", space.cluster.kubeconfig, "-n", space.name]


def config(space, *arguments):
    return trimtab("config", *arguments, *place(space))


@pytest.mark.real_node
async def test_set_get_history_and_rollback(node):
    app = await plain(node)
    await app.whole()
    result = await config(node, "set", "sts/app", "level=2", "password=hunter2", "--engine", await constraint(node))
    assert (result.code, result.out.splitlines()[2:]) == (
        0,
        [
            " mode = fine",
            "-level = 1",
            "+level = 2",
            "+password = ***",
            "This reloads 2 pods, one first, with no restart.",
            "Succeed: confirmed on 2 of 2 pods",
        ],
    )
    assert result.err.index("Pod/app-1: reloaded") < result.err.index("Pod/app-0: reloaded")

    assert json.loads((await config(node, "get", "statefulset/app", "level", "password", "-o", "json")).out) == [
        {"file": FILE, "name": "level", "value": "2", "override": True, "live": {"app-0": "2", "app-1": "2"}},
        {"file": FILE, "name": "password", "value": "***", "override": True, "live": {"app-0": "***", "app-1": "***"}},
    ]
    failed = await config(node, "set", "sts/app", "mode=crash")
    assert (failed.code, failed.err.splitlines()[-1]) == (1, "FATAL: no such mode")

    assert (await config(node, "rollback", "sts/app")).code == 0
    assert (await app.text(), await app.live("level")) == (TEXT, ["1"] * 2)
    assert "configFileParams" not in (await node.get(CONFIGURATION, "app-statefulset"))["spec"]["configItemDetails"][0]
    rows = [line.split() for line in (await config(node, "history", "sts/app")).out.splitlines()[1:]]
    assert [row[2] for row in rows[:3]] + rows[3][:2] == ["Succeed", "Succeed", "Failed", "4", "(live)"]
    assert (await config(node, "rollback", "sts/app", "--to", "2")).code == 0
    assert await app.live("password") == ["hunter2"] * 2
    assert "Configuration/app-statefulset  Ready" in (await trimtab("status", *place(node))).out


async def test_a_dry_run_and_a_refusal_write_nothing(idle):
    workload = toy()
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = "docker.io/library/postgres:18"
    files = {"postgresql.conf": "work_mem = 4MB\nport = 1\n", "pg_hba.conf": ""}
    await plain(idle, workload, files, {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}})
    before = await idle.get(STATEFUL_SET), await idle.get(CONFIG_MAP, "conf")

    result = await config(idle, "set", "sts/app", "shared_buffers=1GB", "--unset", "work_mem", "--dry-run")
    assert result.out.splitlines()[-4:] == [
        "This restarts 2 pods, one first: shared_buffers is read only at start.",
        "Argo CD writes the ConfigMap conf. To make this change last, put it in the source of postgresql.conf in git:",
        "  shared_buffers = 1GB",
        "  (remove work_mem)",
    ]
    for arguments, code, words in [
        (["sts/app", "wrk_mem=1"], 1, "did you mean work_mem? Nothing was changed"),
        (["sts/app", "a=1", "--engine", "oracle"], 1, "there is no ConfigConstraint oracle; use one of"),
        (["sts/app", "a=1", "--engine", "mysql"], 1, "mounts no ConfigMap with a file for mysql"),
        (["sts/nope", "a=1"], 1, "there is no StatefulSet/nope"),
        (["sts/app", "work_mem"], 2, "NAME=VALUE"),
        (["sts/app"], 2, "nothing to change"),
        (["pod/app", "a=1"], 2, "statefulset, deployment, daemonset, configuration"),
    ]:
        result = await config(idle, "set", *arguments)
        assert (result.code, result.err.count("\n"), words in result.err) == (code, 1, True), result.err
    assert (await idle.get(STATEFUL_SET), await idle.get(CONFIG_MAP, "conf")) == before
    assert [await idle.all(kind) for kind in (CONFIGURATION, REQUEST, GUARD, CHANGE)] == [[]] * 4


@pytest.mark.parametrize("risk", ["single replica", "emptyDir"])
async def test_it_asks_before_a_restart_that_costs_something(idle, risk):
    workload = toy(replicas=1 if risk == "single replica" else 2)
    if risk == "emptyDir":
        workload["spec"]["template"]["spec"]["volumes"].append({"name": "data", "emptyDir": {}})
    await plain(idle, workload)
    arguments = ["config", "set", "sts/app", "mode=other", "--engine", await constraint(idle), *place(idle)]
    result = await trimtab(*arguments)
    assert (result.code, risk in result.err, "pass --yes" in result.err) == (1, True, True)
    assert await idle.all(REQUEST) == []

    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    agreeing = {"stdin": theirs} if risk == "emptyDir" else {}
    async with killed_after(await start(*arguments, *([] if agreeing else ["--yes"]), **agreeing)):
        await idle.until(STATEFUL_SET, objects.annotations)
    os.close(ours), os.close(theirs)
    assert await idle.names(CONFIGURATION) == ["app-statefulset"]  # it came first
    assert objects.annotations(await idle.get(STATEFUL_SET)) == {"trimtab.dev/reconfigure": "true"}


async def test_explain_needs_no_cluster():
    result = await trimtab("config", "explain", "mysql", "max-connections", "-o", "json")
    assert json.loads(result.out).items() >= {"change": "reload", "range": "1 to 100000", "default": "151"}.items()
    assert (await trimtab("config", "explain", "postgresql", "shared_buffers")).out.split()[1:3] == [
        "change:",
        "restart",
    ]
    result = await trimtab("config", "explain", "redis", "maxmemroy")
    assert (result.code, "did you mean maxmemory" in result.err) == (1, True)


@pytest.mark.real_node
@pytest.mark.long
async def test_a_rollback_calls_off_the_change_that_is_under_way(node):
    app = await Component.start(node, toy(replicas=1))
    await app.change({"level": "2"})
    stuck = await app.ask({"mode": "hang"})
    await node.reaches("Progressing", stuck, "app-0", REQUEST)
    await node.until(CONFIG_MAP, lambda config_map: "hang" in config_map["data"][FILE], "conf")
    result = await config(node, "rollback", "sts/app")
    assert (result.code, result.err.partition("\n")[0]) == (0, "Calling off revision 3, which is under way.")
    await app.ended(stuck, "Aborted")
    assert (await app.live("mode"), await app.live("level")) == (["fine"], ["2"])
