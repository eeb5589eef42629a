"""Jobs against a real API server."""

import asyncio
import base64
import contextlib
import json

import pytest

from tests.support import build, samples, vault
from tests.support.proxy import write_kubeconfig
from tests.support.space import eventually
from trimtab import programs
from trimtab.environments import addons, api
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube import manifests, objects, watch
from trimtab.kube.client import connect
from trimtab.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, POD, SECRET, SERVICE, Kind

SAMPLES = samples.ROOT / "environments"


class Source:
    """An addon source for one namespace. A step is a manifest to apply, or an entry as in a job file."""

    def __init__(self, space, tree):
        self.space, self.tree, self.transcript = space, tree, Transcript()

    def job(self, name, *steps, **prune):
        entries = []
        for number, step in enumerate(steps):
            if "kind" in step or "type" in step:
                if "kind" in step:
                    step = step | {"metadata": {"namespace": self.space.name} | step["metadata"]}
                extra = {"portForward": step.pop("portForward")} if "portForward" in step else {}
                (self.tree / f"{name}-{number}").write_text(manifests.as_yaml([step]))
                step = {"tmplt" if "kind" in step else "action": f"{name}-{number}"} | extra
            entries.append(step)
        prune = {"store": {"namespace": self.space.name, "name": f"store-{name}"}} | prune
        (self.tree / name).write_text(manifests.as_yaml([{"steps": entries, "prune": prune}]))
        return name

    def wait(self, flags):
        return {"wait": f"-n {self.space.name} {flags}"}

    async def install(self, *jobs):
        message = await addons.install(self.space.client, self.tree, api.Addons(jobs=jobs), self.transcript)
        return message.removeprefix("kubectl-tmplt errors=0 ")

    async def run(self, *steps, **prune):
        return await self.install(self.job("a", *steps, **prune))

    @contextlib.asynccontextmanager
    async def waiting(self, *steps):
        """A run that has come to wait for something."""

        async def waits():
            return task.done() or self.transcript.progress.startswith("waiting")

        task = asyncio.create_task(self.run(*steps))
        try:
            await eventually(waits)
            assert not task.done(), task.result()
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def listed(self, job="a"):
        store = await self.space.get(CONFIG_MAP, f"store-{job}")
        return [entry["Name"] for entry in json.loads(store["data"]["deployed"])]


@pytest.fixture
def source(idle, tmp_path):
    return Source(idle, tmp_path)


def config(name, **data):
    return build.manifest(CONFIG_MAP, name, data=data)


def deployment(**container):
    return build.rollout(DEPLOYMENT, "app", {"containers": [build.container(**container)]})


def definition(group, *fields):
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": group, "names": {"kind": "Toy", "plural": "toys"}, "scope": "Namespaced", "versions": [version]}
    return build.manifest(CRD, f"toys.{group}", spec=spec)


async def test_the_counts_are_true_and_a_second_run_changes_nothing(source):
    steps = [deployment(resources={"limits": {"cpu": 0.5}}), config("twice", a="1"), config("twice", a="2")]
    assert await source.run(*steps, config("b"), config("c")) == "added=4 changed=0 deleted=0"
    assert await source.run(*steps, config("b"), config("c")) == "added=0 changed=0 deleted=0"
    assert await source.run(*steps, config("b", a="1")) == "added=0 changed=1 deleted=1"
    await source.space.edit(CONFIG_MAP, {"data": {"a": "drift"}}, "b")
    assert await source.run(*steps, config("b", a="1")) == "added=0 changed=1 deleted=0"


async def test_a_field_that_kubectl_applied_goes_when_the_template_drops_it(source, idle):
    secret = build.manifest(SECRET, "app", stringData={"kept": "1", "old": "2", "later": "3"})
    before = [deployment(env=[{"name": "OLD", "value": "1"}]), secret, config("same", a="1")]
    command = [await asyncio.to_thread(programs.find, "kubectl"), "--kubeconfig", idle.cluster.kubeconfig]
    command += ["--cache-dir", source.tree / "cache", "-n", idle.name, "apply", "--validate=false", "-f", "-"]
    kubectl = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE)
    await kubectl.communicate(manifests.as_yaml(before).encode())
    await idle.edit(DEPLOYMENT, {"spec": {"replicas": 3}})

    del secret["stringData"]["old"]
    assert await source.run(deployment(), secret, config("same", a="1")) == "added=0 changed=2 deleted=0"
    spec = (await idle.get(DEPLOYMENT))["spec"]
    assert ("env" in spec["template"]["spec"]["containers"][0], spec["replicas"]) == (False, 3)
    del secret["stringData"]["later"]
    await source.run(secret)
    assert list((await idle.get(SECRET))["data"]) == ["kept"]


async def test_a_crd_and_its_resource_come_and_change_in_one_job(source, idle):
    group = f"{idle.name}.example.com"
    toy = build.manifest(Kind(f"{group}/v1", "Toy", "toys"), "ball", colour="red")
    wait = source.wait(f"toys.{group}/ball --for jsonpath={{.colour}}=red")
    assert await source.run(definition(group, "colour"), toy, wait) == "added=2 changed=0 deleted=0"
    assert await source.run(definition(group, "colour", "size"), toy | {"size": "L"}) == "added=0 changed=2 deleted=0"
    assert await source.run(toy) == "added=0 changed=1 deleted=0"  # the CRD would take the toy with it
    assert await source.run() == "added=0 changed=0 deleted=2"


async def test_an_unresolved_reference_in_a_later_job_stops_the_step_before_any_change(source, idle):
    jobs = source.job("a", config("first")), source.job("b", config("second", a="{{ vault `db` `password` }}"))
    with pytest.raises(RunError, match=r"b step 1 .*vault secret db"):
        await source.install(*jobs)
    assert await idle.names(CONFIG_MAP) == []


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (config("Bad_Name"), RunError, "cannot apply ConfigMap .*/Bad_Name: .*Invalid value"),
        (config("b") | {"typo": 1}, RunError, "typo: field not declared"),
        (config("b") | {"apiVersion": "nowhere.example.com/v1"}, PassingError, "does not serve ConfigMap in nowhere"),
        ({"wait": "--for create cm/never --timeout 0"}, PassingError, "timed out .* no ConfigMap never in default"),
        ({"wait": "--for create cm -l a=(b"}, RunError, "unable to parse"),
    ],
)
async def test_a_failure_is_a_failure_and_nothing_runs_or_is_pruned_after_it(source, idle, step, error, message):
    await source.run(config("old"))
    with pytest.raises(RunError, match=f"^a step 1 .*{message}") as raised:
        await source.run(step, config("next"))
    assert type(raised.value) is error
    assert await idle.names(CONFIG_MAP) == ["old", "store-a"]
    assert await source.listed() == ["old"]


async def test_an_unreachable_cluster_may_pass(source):
    async with connect(write_kubeconfig(source.tree / "kubeconfig", "http://127.0.0.1:1")) as client:
        with pytest.raises(PassingError, match="cannot reach the API server"):
            await addons.install(client, source.tree, api.Addons(jobs=(source.job("a"),)), source.transcript)


async def test_a_store_without_labels_still_tracks_its_objects(source):
    await source.run(config("kept"), labels={"team": "a"})
    assert await source.run(config("kept")) == "added=0 changed=1 deleted=0"
    assert await source.listed() == ["kept"]


async def test_a_store_written_by_kubectl_tmplt_carries_over(source, idle):
    def entry(group, version, kind, name):
        return {"GVK": {"group": group, "version": version, "kind": kind}, "Namespace": idle.name, "Name": name}

    await idle.apply(deployment(), DEPLOYMENT)
    await idle.apply(config("kept"), CONFIG_MAP)
    kept = entry("", "v1", "ConfigMap", "kept")
    old = [kept, entry("apps", "v1beta2", "Deployment", "app"), entry("policy", "v1beta1", "PodSecurityPolicy", "p")]
    await idle.apply(config("store-a", deployed=json.dumps(old)), CONFIG_MAP)

    store = {"namespace": idle.name, "name": "store-a", "x": {"by": "me"}}
    assert await source.run(config("kept"), store=store) == "added=0 changed=0 deleted=1"
    data = (await idle.get(CONFIG_MAP, "store-a"))["data"]
    assert (json.loads(data["deployed"]), data["by"]) == ([kept], "me")


async def test_a_run_that_dies_midway_loses_track_of_nothing(source):
    await source.run(config("old"))
    async with source.waiting(config("new"), source.wait("--for create cm/never")):
        pass
    assert await source.run() == "added=0 changed=0 deleted=2"


async def test_an_object_that_moves_between_jobs_is_not_deleted(source):
    await source.install(source.job("a", config("one")), source.job("b", config("two")))
    swapped = source.job("a", config("two")), source.job("b", config("one"))
    assert await source.install(*swapped) == "added=0 changed=0 deleted=0"
    assert (await source.listed("a"), await source.listed("b")) == (["two"], ["one"])


async def test_two_jobs_cannot_share_a_store(source, idle):
    with pytest.raises(RunError, match="give each its own"):
        await source.install(source.job("a"), source.job("b", store={"namespace": idle.name, "name": "store-a"}))


async def test_a_store_can_live_in_a_namespace_that_its_job_makes(source, idle):
    name = f"{idle.name}-own"
    store = {"namespace": name, "name": "store"}
    assert await source.run(build.manifest(NAMESPACE, name), store=store) == "added=1 changed=0 deleted=0"
    assert await source.run(store=store) == "added=0 changed=0 deleted=0"


async def test_waits_follow_the_cluster(source, idle):
    async with source.waiting(deployment(), source.wait("deploy --all --for condition=Available")) as run:
        assert source.transcript.progress == "waiting: Deployment/app has no condition Available"
        status = {"observedGeneration": 1, "conditions": [{"type": "Available", "status": "True"}]}
        await idle.edit(DEPLOYMENT, {"status": status}, subresource="status")
        await run
    async with source.waiting(source.wait("deployments.apps app --for=delete")) as run:
        await idle.delete(DEPLOYMENT)
        await run


async def test_a_fetched_secret_reaches_later_steps_once_it_meets_its_condition(source, idle):
    await idle.apply(build.manifest(SECRET, "s"), SECRET)
    fetch = {"type": "getSecret", "namespace": idle.name, "name": "s", "postCondition": "gt (len .data.key) 0"}
    copy = config("copy", a=f"{{{{ (index .Get.secret `{idle.name}`).s.data.key | b64dec }}}}")
    async with source.waiting(fetch, copy) as run:
        await idle.edit(SECRET, {"data": {"key": base64.b64encode(b"hunter2").decode()}}, "s")
        await run
    assert (await idle.get(CONFIG_MAP, "copy"))["data"] == {"a": "hunter2"}
    assert source.transcript.redact("hunter2") == "(hidden)"


@pytest.fixture
def server(tmp_path):
    with vault.running(tmp_path / "vault", tls=True) as started:
        yield started


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
async def test_set_vault_writes_to_a_real_vault_and_can_be_repeated(source, server):
    written = {
        "policies": [{"name": "reader", "rule": 'path "secret/*" { capabilities = ["read"] }'}],
        "logicals": [{"path": "sys/mounts/old", "data": {"type": "kv"}}],
        "kv": [
            {"path": "old/a", "data": {"k": "first"}},
            {"path": "secret/b", "data": {"k": "second"}},
            {"path": "secret/data/c", "data": {"data": {"k": "third"}}},
        ],
    }
    action = {"type": "setVault", "url": server.url, "token": server.token, "config": written}
    await source.run(action | {"ca": server.ca}, action | {"tlsSkipVerify": "true"})
    read = server.client.read
    assert "secret/*" in read("sys/policy/reader")["rules"]
    assert read("old/a")["data"] == {"k": "first"}
    assert [read(f"secret/data/{name}")["data"]["data"]["k"] for name in "bc"] == ["second", "third"]
    assert read("secret/data/b")["data"]["metadata"]["version"] == 1
    assert source.transcript.redact(f"{server.token} third") == "(hidden) (hidden)"

    with pytest.raises(PassingError, match=r"cannot reach Vault: .*certificate verify failed"):
        await source.run(action)
    with pytest.raises(PassingError, match=r"Vault refuses policy reader: .*permission denied"):
        await source.run(action | {"ca": server.ca, "token": "wrong"})
    with pytest.raises(RunError, match="Vault refuses nowhere/a: no handler"):
        await source.run(action | {"ca": server.ca, "config": {"logicals": [{"path": "nowhere/a"}]}})


@samples.needed
async def test_the_sample_source_installs(idle):
    spec = api.Addons(jobs=("cluster/local/minikube/all.yaml",), mkv="mkv/fake", x={"name": f"{idle.name}-addons"})
    message = await addons.install(idle.client, SAMPLES / "addons", spec, Transcript())
    assert message == "kubectl-tmplt errors=0 added=1 changed=0 deleted=0"


@samples.needed
async def test_the_sample_prune_jobs_prune(idle):
    async def make_ready(namespace):
        pod = await watch.until(idle.client, POD, namespace, "test", bool)
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        await idle.client.patch(POD, pod, {"status": status}, subresource="status")

    source = Source(idle, SAMPLES / "kubectl-tmplt" / "00")
    for number, deleted in ((1, 0), (2, 2)):
        counts, _ = await asyncio.gather(source.install(f"prune-{number}-job.yaml"), make_ready(f"ns{number}"))
        assert counts == f"added=2 changed=0 deleted={deleted}"
    assert await idle.client.get(POD, "ns1", "test") is None
    assert objects.is_terminating(await idle.client.get(NAMESPACE, None, "ns1"))


@pytest.mark.real_node
async def test_set_vault_goes_through_a_port_forward(idle_node, tmp_path):
    # Vault's own image would take long to load. This keeps the request, and answers as Vault does.
    script = """mkdir -p /www/cgi-bin; cat > /www/cgi-bin/v <<'END'
#!/bin/sh
head -c $CONTENT_LENGTH > /www/index.html; printf 'Content-Type: application/json\\n\\n{}'
END
chmod +x /www/cgi-bin/v; """
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    container = build.web(script=script + build.SERVE, readinessProbe=probe)
    del container["config"]
    pod = build.manifest(POD, "app", {"labels": {"run": "app"}}, spec={"containers": [container]})
    ports = [{"name": "http", "port": 80, "targetPort": "http"}]
    service = build.manifest(SERVICE, "app", spec={"selector": {"run": "app"}, "ports": ports})
    data = {"long": "x" * 200_000}
    action = {"type": "setVault", "url": "http://localhost:8200/cgi-bin/v", "token": "root"}
    action["config"] = {"logicals": [{"path": "a", "data": data}]}

    source, forward = Source(idle_node, tmp_path), f"-n {idle_node.name} svc/app 8200:80"
    await source.run(pod, service, source.wait("po/app --for condition=Ready"), action | {"portForward": forward})
    await idle_node.page(json.dumps(data))
    with pytest.raises(PassingError, match="portForward: the connection to port 81 of pod app broke"):
        await source.run(action | {"portForward": f"-n {idle_node.name} app 8200:81"})
