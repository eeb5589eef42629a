"""Azure is played by a script named az. The cluster that is emptied is a real API server."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from rich.pretty import pretty_repr

from tests.support.space import eventually
from trimtab.environments import api, azure
from trimtab.environments.azure import emptying
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.spec import vaults
from trimtab.environments.transcript import Transcript
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import NAMESPACE

LOGIN = azure.Login("app", "-pass word", "tenant")
INFRA = api.Infra(env_name="test", az=api.Azure(subscription=(api.Subscription("sub"),), resource_group="group"))
CLUSTER = api.Cluster("one", api.ClusterInfra(version="1.31"))
AKS_ID = "/subscriptions/12/resourcegroups/group/providers/Microsoft.ContainerService/managedClusters/taks001test-one"

# It logs each call, and gives the first unused answer whose words are all among the arguments.
SCRIPT = """
import json, os, pathlib, sys
here, words = pathlib.Path(__file__).parent, sys.argv[1:]
session = pathlib.Path(os.environ["AZURE_CONFIG_DIR"], "session")
if words[0] == "login":
    file = pathlib.Path(next(word for word in words if word.startswith("--password=@")).partition("@")[2])
    assert file.stat().st_mode & 0o077 == file.parent.stat().st_mode & 0o077 == 0
    session.parent.mkdir()
    session.write_text(file.read_text())
answers = json.loads((here / "answers").read_text())
answer = next((answer for answer in answers if set(answer["to"].split()) <= set(words)), {})
(here / "answers").write_text(json.dumps([other for other in answers if other is not answer]))
with (here / "calls").open("a") as calls:
    print(json.dumps({"words": words, "env": dict(os.environ), "password": session.read_text()}), file=calls)
if "fifo" in answer:
    open(answer["fifo"]).read()
print(json.dumps(answer.get("out")))
sys.exit(answer.get("error"))
"""


class Az:
    def __init__(self, folder):
        self.folder = folder
        (folder / "az").write_text(f"#!{sys.executable} -IS\n{SCRIPT}")
        (folder / "az").chmod(0o700)
        (folder / "answers").write_text("[]")
        (folder / "calls").touch()

    def answer(self, to, **how):
        answers = json.loads((self.folder / "answers").read_text())
        (self.folder / "answers").write_text(json.dumps([*answers, {"to": to, **how}]))

    def hold(self, to):
        """That command lasts until the FIFO that is returned has been written."""
        os.mkfifo(fifo := self.folder / "fifo")
        self.answer(to, fifo=str(fifo))
        return fifo

    async def reached(self, step):
        async def is_there():
            return step in self.steps

        await eventually(is_there)

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().split("\n")[:-1]]

    @property
    def steps(self):
        """What was done to pools, such as `on a 1 3`."""
        verbs = {"--disable-cluster-autoscaler": "off", "--enable-cluster-autoscaler": "on", "--yes": "upgrade"}
        verbs["--updated"] = "wait"
        steps = []
        for words in (call["words"] for call in self.calls):
            options = dict(word.split("=", 1) for word in words if "=" in word)
            details = [options[name] for name in ("--name", "--min-count", "--max-count") if name in options]
            steps += [" ".join([verbs[word], *details]) for word in words if word in verbs]
        return steps


@pytest.fixture
def az(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return Az(tmp_path / "bin")


def test_importing_it_is_cheap():
    script = "import sys, trimtab.environments.spec.vaults; assert not {'aiohttp', 'hvac', 'ruamel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


# Logging in


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_login_is_read_and_never_shown(tmp_path, encoding):
    (tmp_path / "sp.json").write_text(msgspec.json.encode(LOGIN).decode(), encoding)
    login = azure.read_login(tmp_path / "sp.json")
    assert azure.variables(login) == {
        "ARM_CLIENT_ID": "app",
        "ARM_CLIENT_SECRET": "-pass word",
        "ARM_TENANT_ID": "tenant",
    }
    assert "pass word" not in f"{login} {login!r} {pretty_repr(login)}"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "No such file"),
        ("client_secret: s3cret", "line 1 is not valid JSON"),
        ('{"client_id": "a", "client_secret": "s3cret"}', "missing required field `tenant`"),
        ('{"client_id": "", "client_secret": "s3cret", "tenant": "t"}', "client_id"),
    ],
)
def test_a_bad_credentials_file_is_named(tmp_path, content, problem):
    if content:
        (tmp_path / "sp.json").write_text(content)
    with pytest.raises(UsageError, match=rf"sp\.json: .*{problem}") as caught:
        azure.read_login(tmp_path / "sp.json")
    assert "s3cret" not in str(caught.value)


async def test_az_gets_the_password_in_private_and_keeps_nothing(az, monkeypatch):
    monkeypatch.setenv("OPERATORS_OWN", "value")
    az.answer("login", error="ERROR: the secret -pass word has expired")
    with pytest.raises(PassingError, match=r"^az login failed: the secret \(hidden\) has expired$"):
        await upgrade()
    (call,) = az.calls
    assert call["password"] == LOGIN.client_secret
    assert "pass word" not in json.dumps([call["words"], call["env"]])
    assert "OPERATORS_OWN" not in call["env"]
    assert not await asyncio.to_thread(Path(call["env"]["AZURE_CONFIG_DIR"]).parent.exists)


async def test_a_missing_az_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PassingError, match="add the Azure CLI"):
        await upgrade()


# Key Vault


async def test_references_are_read_from_key_vault_and_cached(az):
    az.answer("secret show --name=git --vault-name=safe", out='{"user": "ann"}')
    az.answer("--name=plain", out="s3cret\n")
    az.answer("--name=none", error="ERROR: (SecretNotFound) no such secret")
    store = vaults.external("safe", LOGIN)
    assert not az.calls
    assert await store.read("team", vaults.Reference("git", "user")) == "ann"
    assert await store.read("team", vaults.Reference("git")) == '{"user": "ann"}'
    assert await store.read("team", vaults.Reference("plain")) == "s3cret\n"
    for name, problem in [("plain", "not a JSON object"), ("none", "SecretNotFound"), ("@file", "only letters")]:
        with pytest.raises(vaults.UnresolvedError, match=f"secret {name} .*{problem}"):
            await store.read("team", vaults.Reference(name, "user"))


async def mkv(folder, transcript, **files):
    for name, text in ({"URL": "https://safe.vault.azure.net/\n"} | files).items():
        (folder / name).write_text(text)
    return await azure.vault_of_addons(folder, transcript)


@pytest.mark.parametrize(
    ("files", "password"),
    [
        ({"cli": "true"}, LOGIN.client_secret),
        ({"AZURE_CLIENT_ID": "a", "AZURE_CLIENT_SECRET": "their own\n", "AZURE_TENANT_ID": "t"}, "their own"),
    ],
)
async def test_addons_read_their_key_vault(az, tmp_path, files, password):
    azure.LOGIN.set(LOGIN)
    az.answer("--name=db --vault-name=safe", out="s3cret")
    read = await mkv(tmp_path, transcript := Transcript(), **files)
    assert [await asyncio.to_thread(read, "db") for _ in range(2)] == ["s3cret"] * 2
    assert [call["password"] for call in az.calls] == [password] * 2  # one login, and one read
    assert transcript.redact(f"s3cret {password}") == "(hidden) (hidden)"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"cli": "true"}, "--credentials-file"),
        ({"AZURE_CLIENT_ID": "a"}, "add AZURE_CLIENT_SECRET, AZURE_TENANT_ID"),
        ({"URL": "https://safe.vault.azure.net.invalid"}, "URL must hold"),
    ],
)
async def test_a_bad_mkv_folder_is_refused(tmp_path, files, problem):
    with pytest.raises(RunError, match=problem):
        await mkv(tmp_path, Transcript(), **files)


# Upgrading pools


def pool(name, version="1.30", state="Succeeded", scales=False):
    scaling = {"enableAutoScaling": scales, "minCount": 1 if scales else None, "maxCount": 3 if scales else None}
    return {"name": name, "orchestratorVersion": version, "provisioningState": state} | scaling


async def upgrade(infra=INFRA):
    return await azure.upgrade_pools(LOGIN, infra, CLUSTER, Transcript())


async def test_pools_are_upgraded_in_name_order(az):
    pools = [pool("c", "1.31"), pool("b"), pool("a", scales=True)]
    az.answer("list --cluster-name=taks001test-one --resource-group=group --subscription=sub", out=pools)
    for name in "ab":
        az.answer(f"upgrade --name={name} --kubernetes-version=1.31", out=pool(name, "1.31"))
    assert await upgrade() == "pools upgraded=2, alreadyAtRightVersion=1"
    assert az.steps == ["off a", "upgrade a", "on a 1 3", "upgrade b"]


@pytest.mark.parametrize(("state", "kind"), [("Failed", RunError), ("Upgrading", PassingError)])
async def test_an_unsound_pool_does_not_count_as_upgraded(az, state, kind):
    az.answer("list", out=[pool("a", "1.31", state)])
    with pytest.raises(kind, match=f"a is {state}") as caught:
        await upgrade()
    assert caught.type is kind


@pytest.mark.parametrize("answer", [{"error": "ERROR: Failed to drain"}, {"out": pool("a", "1.31", "Failed")}])
async def test_a_failed_upgrade_restores_the_autoscaler(az, answer):
    az.answer("list", out=[pool("a", scales=True), pool("b")])
    az.answer("upgrade", **answer)
    with pytest.raises(RunError, match="Failed") as caught:
        await upgrade()
    assert caught.type is RunError
    assert az.steps == ["off a", "upgrade a", "on a 1 3"]


async def test_a_cancelled_upgrade_restores_the_autoscaler_once_azure_is_done(az):
    az.answer("list", out=[pool("a", scales=True)])
    az.hold("upgrade")
    az.answer("--enable-cluster-autoscaler", error="ERROR: (OperationNotAllowed) an upgrade is in progress")
    task = asyncio.create_task(upgrade())
    await az.reached("upgrade a")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert az.steps == ["off a", "upgrade a", "on a 1 3", "wait a", "on a 1 3"]


@pytest.mark.parametrize(("group", "problem"), [("", r"spec\.infra\.az\.resourceGroup is empty"), ("@file", "no @")])
async def test_a_bad_resource_group_never_reaches_az(az, group, problem):
    with pytest.raises(RunError, match=problem):
        await upgrade(msgspec.structs.replace(INFRA, az=msgspec.structs.replace(INFRA.az, resource_group=group)))
    assert all(call["words"][0] == "login" for call in az.calls)


# Around an apply


def change(type_, actions, before, after=None):
    details = {"actions": actions.split(), "before": before, "after": after}
    return {"address": f"{type_}.this", "type": type_, "change": details}


def pool_change(name, actions="update", bounds=(1, 3), **after):
    before = {"name": name, "kubernetes_cluster_id": AKS_ID, "min_count": bounds[0], "max_count": bounds[1]}
    return change("azurerm_kubernetes_cluster_node_pool", actions, before, before | after)


def cluster_change(kubeconfig, actions="delete", **before):
    return change("azurerm_kubernetes_cluster", actions, {"id": AKS_ID, "kube_admin_config_raw": kubeconfig} | before)


async def apply(*changes, login=LOGIN, failure=None):
    async with azure.around_apply(login, {"resource_changes": list(changes)}, transcript := Transcript()):
        if failure:
            raise failure
    return "\n".join(transcript.lines)


async def test_other_plans_need_no_az(az):
    await apply(change("terraform_data", "delete", {}), cluster_change("", "update"), pool_change("a", "no-op"))
    await apply(pool_change("fixed", bounds=(2, 2)), pool_change("manual", bounds=(None, None)))
    assert "no --credentials-file" in await apply(pool_change("a"), login=None)
    assert not az.calls


async def test_a_pool_is_paused_unless_the_plan_changes_its_bounds(az):
    await apply(
        pool_change("a"),
        pool_change("b", max_count=5),
        pool_change("c", auto_scaling_enabled=False),
        pool_change("d", "delete create"),
        pool_change("e", min_count=0),
    )
    assert az.steps == ["off a", "off c", "off d", "on a 1 3"]


async def test_a_destroy_finds_the_cluster_by_its_whole_name(az):
    await apply(pool_change("a", "delete"))
    assert {"--cluster-name=taks001test-one", "--resource-group=group", "--subscription=12"} < {*az.calls[-1]["words"]}


async def test_a_failed_apply_restores_every_pool_that_is_left(az):
    az.answer("--enable-cluster-autoscaler --name=gone", error="ERROR: (NotFound) no such pool")
    with pytest.raises(PassingError, match=r"^the apply failed$"):
        await apply(pool_change("gone", "delete"), pool_change("a"), failure=PassingError("the apply failed"))
    assert az.steps == ["off gone", "off a", "on gone 1 3", "on a 1 3"]


@pytest.mark.parametrize("failure", [None, PassingError("the apply failed")])
async def test_an_autoscaler_that_stays_off_needs_a_person(az, failure):
    for _ in range(2):
        az.answer("--enable-cluster-autoscaler --name=a", error="ERROR: refused")
    with pytest.raises(RunError, match=r"pool a .* may still be off; run .* --min-count 1 --max-count 3") as caught:
        await apply(pool_change("a"), pool_change("b"), failure=failure)
    assert caught.type is RunError
    assert str(failure or "") in str(caught.value)
    assert az.steps[-1] == "on b 1 3"


async def test_a_cancellation_waits_for_the_restoring(az):
    fifo = az.hold("--enable-cluster-autoscaler")
    task = asyncio.create_task(apply(pool_change("a"), pool_change("b")))
    await az.reached("on a 1 3")
    task.cancel()
    await asyncio.to_thread(fifo.write_text, "")
    with pytest.raises(asyncio.CancelledError):
        await task
    assert az.steps[-1] == "on b 1 3"


def kubeconfig(server=(), **user):
    cluster = {"name": "c", "cluster": {"server": "https://cluster.invalid", **dict(server)}}
    context = {"name": "c", "context": {"cluster": "c", "user": "u"}}
    users = [{"name": "u", "user": user}]
    return json.dumps({"clusters": [cluster], "users": users, "contexts": [context], "current-context": "c"})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "is blank"),
        (" \n", "is blank"),
        ("{}", "must be whole"),
        ("token: [s3cret", "is not valid YAML"),
        (kubeconfig(exec={"command": "kubelogin"}), "`exec`"),
        (kubeconfig(**{"auth-provider": {"name": "azure"}}), "`auth-provider`"),
        (kubeconfig(tokenFile="token"), "`tokenFile`"),
        (kubeconfig(**{"client-key": "key.pem"}), "`client-key`"),
        (kubeconfig({"certificate-authority": "ca.pem"}), "`certificate-authority`"),
    ],
)
async def test_a_blank_or_borrowing_kubeconfig_stops_everything(az, text, problem):
    with pytest.raises(RunError, match=rf"cannot empty azurerm_kubernetes_cluster\.this: .*{problem}") as caught:
        await apply(pool_change("a"), cluster_change(text), failure=AssertionError("applied"))
    assert "s3cret" not in str(caught.value)
    assert not az.calls


async def test_a_cluster_that_goes_is_emptied_first(own_cluster, az, monkeypatch):
    monkeypatch.setattr(emptying, "_POLL_SECONDS", 0.05)
    default_pool = [{"name": "default", "min_count": 1, "max_count": 3}]
    replaced = cluster_change(own_cluster.kubeconfig.read_text(), "delete create", default_node_pool=default_pool)
    async with connect(own_cluster.kubeconfig) as client:

        async def all_terminating():
            found = list(filter(objects.is_terminating, await client.select(Query(NAMESPACE))))
            return len(found) >= 3 and found

        await client.create(NAMESPACE, {"metadata": {"name": "shop"}})
        await client.create(NAMESPACE, {"metadata": {"name": "kept", "labels": {"control-plane": "true"}}})
        for kind in emptying.WEBHOOKS:
            await client.create(kind, {"metadata": {"name": "hook"}})

        # No controller runs here, so a namespace stays until the test finalizes it.
        with monkeypatch.context() as impatient:
            impatient.setattr(emptying, "PATIENCE_SECONDS", 0)
            assert "not yet gone: kube-node-lease, shop" in await apply(replaced)
        assert az.steps == ["off default"]
        assert [await client.select(Query(kind)) for kind in emptying.WEBHOOKS] == [[], []]

        await client.create(NAMESPACE, {"metadata": {"name": "late"}})
        task = asyncio.create_task(apply(replaced))
        going = await eventually(all_terminating)
        assert [objects.name(found) for found in going] == ["kube-node-lease", "late", "shop"]
        assert not task.done()
        for found in going:
            path = NAMESPACE.path(None, objects.name(found), "finalize")
            await client.request("PUT", path, body=found | {"spec": {"finalizers": []}})
        assert "not yet gone" not in await task

    own_cluster.down()
    with pytest.raises(PassingError, match=r"cannot empty .*cannot reach the API server"):
        await apply(replaced, failure=AssertionError("applied"))
    assert az.steps[-2:] == ["off default", "on default 1 3"]
