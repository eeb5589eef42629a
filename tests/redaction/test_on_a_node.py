"""Secrets stay out of status, Events and the audit log while real pods take them, print them and crash."""

import uuid

import pytest

from tests.support import build
from tests.support.component import FILE, Component, constraint, item_status, shell, toy
from tests.support.programs import trimtab
from tests.support.space import eventually, message
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, SECRET
from trimtab.views import why

pytestmark = pytest.mark.real_node


async def test_no_value_of_a_parameter_travels_in_the_url_of_an_exec(node):
    values = {"db.url": "postgres://app:hunter@db/x", "color": "ultraviolet", "level": ""}
    trigger = shell('printf "%s|" "$@" >> /tmp/calls')
    name = await constraint(node, reloadOptions=trigger, dynamicParameters=list(values), readBackCommand=None)
    app = await Component.start(node, toy(replicas=1), constraint_name=name)
    done = await app.change(values)
    assert await app.run("cat", "/tmp/calls") == ["level||color|ultraviolet|db.url|postgres://app:hunter@db/x|"]
    assert "hunter" not in await app.everything_shown()
    assert "ultraviolet" not in str(node.requests_since(0))
    assert "postgres://app:***@db/x" in item_status(done)["lastAppliedConfiguration"][FILE]

    script = '{{ range $name, $value := .arg0 }}{{ exec "touch" (print "/tmp/" $value) }}{{ end }}'
    files = {"reload.yaml": "scripts: reload.tpl\n", "reload.tpl": script}
    await node.apply(build.manifest(CONFIG_MAP, "scripts", data=files), CONFIG_MAP)
    trigger = {"tplScriptTrigger": {"scriptConfigMapRef": "scripts", "namespace": node.name}}
    await constraint(node, reloadOptions=trigger, readBackCommand=None)
    await app.change({"password": "hunter2"})
    assert await app.run("ls", "/tmp/hunter2") == ["/tmp/hunter2"]
    assert "hunter" not in await app.everything_shown()


async def test_a_requests_status_has_a_yaml_file_without_its_secrets(node):
    key = "-----BEGIN PRIVATE KEY-----\n  hunter3\n  -----END PRIVATE KEY-----"
    text = f"api_key:\n- hunter1\npassword:\n  hunter2\ntls: |\n  {key}\nsecret_key_base: hunter4\nlevel: 1\n"
    name = await constraint(
        node,
        formatterConfig={"format": "yaml"},
        dynamicParameters=["level", "secret_key_base"],
        readBackCommand=None,
    )
    app = await Component.start(node, toy(replicas=1), {FILE: text}, name)
    done = await app.change({"level": "2", "secret_key_base": "hunter5"})
    shown = "api_key:\n- ***\npassword:\n  ***\ntls: |\n  ***\nsecret_key_base: ***\nlevel: 2\n"
    assert item_status(done)["lastAppliedConfiguration"] == {FILE: shown}
    assert "hunter" not in await app.everything_shown()


async def secrets(space, **values):
    for name, value in values.items():
        await space.apply(build.manifest(SECRET, name, stringData={"KEY": value}), SECRET)


def from_secret(variable, name):
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": "KEY"}}}


async def explained(space, target, saying):
    async def answer():
        finding = await why.explain(space.client, target, space.name)
        return saying in finding.excerpt + finding.fix and finding

    return await eventually(answer)


async def test_a_workloads_status_lacks_what_its_container_prints_from_a_secret(node):
    await secrets(node, db="hunter2", switch="true")
    env = [{"name": name.upper(), "fromSecret": {"name": name, "key": "KEY"}} for name in ("db", "switch")]
    await node.apply(build.workload(build.container('echo "refused: $DB, $SWITCH"; exit 1', env=env)))
    assert message(await node.reaches("CrashLoop", saying="refused")).endswith("\nrefused: ***, true")


async def test_why_hides_secrets_by_env_env_from_volume_and_projection(idle_node):
    await secrets(idle_node, a="hunter-a", b="hunter-b", c="hunter-c", d="hunter-d")
    container = build.container(
        "echo got $A $KEY `cat /c/KEY` `cat /d/file` `printf %s $A | base64`; exit 1",
        env=[from_secret("A", "a")],
        envFrom=[{"secretRef": {"name": "b"}}, {"secretRef": {"name": "absent", "optional": True}}],
        volumeMounts=[{"name": name, "mountPath": f"/{name}"} for name in "cd"],
    )
    projected = {"sources": [{"secret": {"name": "d", "items": [{"key": "KEY", "path": "file"}]}}]}
    volumes = [{"name": "c", "secret": {"secretName": "c"}}, {"name": "d", "projected": projected}]
    await idle_node.apply(build.rollout(DEPLOYMENT, "app", {"containers": [container], "volumes": volumes}), DEPLOYMENT)
    assert (await explained(idle_node, "deploy/app", "got")).excerpt == "got *** *** *** *** ***"


async def test_output_is_left_out_once_its_secret_has_changed_or_gone(idle_node):
    await secrets(idle_node, db="hunter2")
    container = build.container("echo got $DB; exit 1", env=[from_secret("DB", "db")])
    await idle_node.apply(build.manifest(POD, "app", spec={"containers": [container], "restartPolicy": "Never"}), POD)
    await explained(idle_node, "pod/app", "got ***")

    async def is_left_out():  # times have whole seconds, so the first change may seem as old as the container
        await secrets(idle_node, db=f"hunter2\n{uuid.uuid4()}")
        return "Secret db has changed" in (await why.explain(idle_node.client, "pod/app", idle_node.name)).fix

    await eventually(is_left_out)
    await secrets(idle_node, db="another")
    result = await trimtab("why", "pod/app", "--kubeconfig", idle_node.cluster.kubeconfig, "-n", idle_node.name)
    assert ("hunter" in result.out, "left out" in result.out) == (False, True), result
    await idle_node.delete(SECRET, "db")
    assert (await explained(idle_node, "pod/app", "the Secret db is gone")).excerpt == ""


async def test_a_probes_answer_and_a_command_that_cannot_start_lose_their_secrets(idle_node):
    await secrets(idle_node, db="hunter2")
    probe = {"exec": {"command": ["sh", "-c", "echo refused $DB; exit 1"]}, "periodSeconds": 1}
    for name, fields in {"probed": {"readinessProbe": probe}, "expanded": {"command": ["/bin/$(DB)"]}}.items():
        container = build.container(env=[from_secret("DB", "db")], **fields)
        await idle_node.apply(build.manifest(POD, name, spec={"containers": [container]}), POD)
    assert "hunter" not in str(await explained(idle_node, "pod/probed", "refused ***"))
    assert "hunter" not in str(await explained(idle_node, "pod/expanded", "/bin/***"))


async def test_a_failed_request_lacks_what_the_program_prints_from_a_secret(node):
    await secrets(node, db="hunter2")
    workload = toy(replicas=1)
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    container["env"].append(from_secret("DB", "db"))
    container["command"][-1] = f'echo "ERROR: cannot use $DB"; {container["command"][-1]}'
    app = await Component.start(node, workload)
    assert "ERROR: cannot use ***" in message(await app.change({"mode": "crash"}, "Failed"))
    assert "hunter" not in await app.everything_shown()
