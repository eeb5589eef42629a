"""Whole stories, with a real API server, git, OpenTofu and providers."""

import base64
import json

import pytest

from tests.support import terraform
from tests.support.programs import trimtab
from tests.support.space import Space, eventually, is_stalled, message, ready
from tests.support.terraform import THINGS, last_run, said, states
from trimtab.environments import api
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import CONFIG_MAP, EVENT, SECRET
from trimtab.local import cluster as local
from trimtab.runtime import marks

ALL_BUT_PREFLIGHT = frozenset({"Infra", "Destroy", "Addons"})

CLUSTER = """
variable "admin" {
  type      = map(string)
  sensitive = true
}
output "clusters" {
  sensitive = true
  value     = { {{ range .Clusters }} {{ .Name }} = { kube_admin_config = var.admin }, {{ end }} }
}
"""
FILES = """
variable "folder" {}
variable "names" { default = ["a", "b"] }
resource "random_pet" "name" {}
resource "local_file" "note" {
  for_each = toset(var.names)
  filename = "${var.folder}/${each.key}"
  content  = random_pet.name.id
}
provider "kubernetes" { cluster_ca_certificate = base64decode(var.admin.cluster_ca_certificate) }
resource "kubernetes_config_map_v1" "made" {
  metadata { name = "by-terraform" }
  data = { pet = random_pet.name.id }
}
output "pet" { value = random_pet.name.id }
"""
ADDON = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Values.name }}, namespace: default}\n"


def job(store, *names):
    steps = [{"tmplt": "../addon.yaml", "values": {"name": name}} for name in names]
    return json.dumps({"steps": steps, "prune": {"store": {"namespace": "default", "name": store}}})


@pytest.fixture
def target(tmp_path):
    with local.up(tmp_path / "target", local.Node.NONE) as started:
        yield started


async def test_from_creation_to_destruction_and_back(site, target, tmp_path):
    made, admin = tmp_path / "made", terraform.admin_config(target)
    site.repository.commit(
        {"infra/main.tf": FILES, "infra/clusters.tf.tmplt": CLUSTER, "addon.yaml": ADDON}
        | {"east/job.yaml": job("east", "one", "two"), "west/job.yaml": job("west", "three")}
    )
    clusters = [{"name": n, "addons": {"source": {"area": n}, "jobs": [f"{n}/job.yaml"]}} for n in ("east", "west")]
    await site.secret("provider", KUBE_HOST=admin["host"], KUBE_TOKEN=admin["token"])  # not for the state's backend
    await site.apply(
        envName="dev",
        main="infra",
        source={"area": "infra"},
        budget={"deleteLimit": 0},
        vars={"folder": str(made), "admin": admin},
        envFrom=[{"secretRef": {"name": "provider"}}],
        outputsSecret="out",
        spec={"defaults": {"addons": {"source": {"url": site.repository.url}}}, "clusters": clusters},
    )
    async with site.operating(allowed_steps=ALL_BUT_PREFLIGHT), connect(target.kubeconfig) as client:
        there = Space(target, client, "default")
        created = await site.reaches("Ready", "3/3 ready, 0 running, 0 error(s)")
        assert said(created) == "terraform apply errors=0 added=4 changed=0 deleted=0"
        pet = (made / "a").read_text()
        assert created["status"]["outputs"] == {"pet": pet}
        assert (await site.secret("out"))["pet"] == pet
        assert {"by-terraform", "one", "two", "three"} <= set(await there.names(CONFIG_MAP))
        assert await site.space.get(SECRET, "tfstate-default-app")
        record = json.loads((await site.secret("dev-east"))["cluster"])
        assert json.loads(base64.b64decode(record.pop("Config")))["clusters"][0]["cluster"]["server"] == admin["host"]
        assert record == {"Environment": "dev", "Name": "east", "Domain": "", "Provider": "aks"}

        mark = site.space.audit_mark()
        assert last_run(await site.at_rest()) == last_run(created)
        assert {resource for resource, _ in site.space.writes_since(mark)} <= {
            "environments/status",
            "events",
            "secrets",
        }

        site.repository.commit({"east/job.yaml": job("east", "one")})
        pruned = await site.at_rest()
        assert last_run(pruned) == last_run(created) + 1
        assert said(pruned, "Addonseast").endswith("deleted=1")
        assert "two" not in await there.names(CONFIG_MAP)

        await site.edit(vars={"names": ["a"]})
        waiting = await site.reaches("AwaitingApproval", "plan limits exceeded: deleted 1 exceeds deleteLimit 0")
        assert (made / "b").exists()
        shown = await trimtab(*site.command("env", "plan", "app"))
        assert '- delete  local_file.note["b"]' in shown.out
        assert waiting["status"]["plan"]["id"] in (await trimtab(*site.command("env", "approve", "app"))).out
        approved = await site.reaches("Ready", after=waiting)
        assert not (made / "b").exists()
        assert "plan" not in approved["status"]

        await there.edit(CONFIG_MAP, {"data": {"pet": "edited"}}, "by-terraform")
        await site.edit(drift={"interval": "1h"})
        await site.settle()
        drifted = await site.reaches("Ready", "has drifted: 0 to add, 1 to change")
        assert objects.condition(drifted, "Drifted")["status"] == "True"
        assert drifted["status"]["plan"]["changes"][0]["attributes"] == ["data"]
        assert (await there.get(CONFIG_MAP, "by-terraform"))["data"] == {"pet": "edited"}

        await site.space.edit(api.ENVIRONMENT, {"spec": {"destroy": True}})
        await site.reaches("Failed", "destroy requires budget.deleteLimit=99 to proceed")
        await site.edit(budget={"deleteLimit": 99})
        destroyed = await site.reaches("Ready", "destroyed")
        assert said(destroyed, "Destroy") == "terraform destroy errors=0 added=0 changed=0 deleted=3"
        assert not (made / "a").exists()
        assert not {"dev-east", "dev-west", "out"} & set(await site.space.names(SECRET))

        await there.delete(CONFIG_MAP, "three")
        await site.space.edit(api.ENVIRONMENT, {"spec": {"destroy": False}})
        again = await site.reaches("Ready", "3/3 ready")
        assert (made / "a").read_text() == again["status"]["outputs"]["pet"] != pet
        assert await there.get(CONFIG_MAP, "three")

    log = (await trimtab(*site.command("logs", "env/app"))).out
    assert 'Infra  local_file.note["b"]: Destruction complete' in log
    assert (await trimtab(*site.command("env", "outputs", "app", "pet"))).out == (made / "a").read_text() + "\n"


async def test_an_approval_covers_the_inputs_and_changes_and_is_used_once(site):
    script = 'resource "terraform_data" "run" {\n provisioner "local-exec" { command = "sh ./hook.sh" }\n}\n'
    site.repository.commit({"main.tf": THINGS + 'variable "unused" { default = 1 }\n' + script, "hook.sh": "true"})
    await site.apply(budget={"addLimit": 0})
    async with site.operating():
        first = await site.reaches("AwaitingApproval", "added 2 exceeds addLimit 0")
        assert is_stalled(first)

        site.repository.commit({"README.md": "unrelated"})
        replanned = await site.at_rest()
        assert (last_run(replanned), replanned["status"]["plan"]["id"]) == (2, first["status"]["plan"]["id"])

        # The approval and a change that the plan does not show arrive together.
        change = {"metadata": {"annotations": {marks.APPROVE: first["status"]["plan"]["id"]}}}
        await site.space.edit(api.ENVIRONMENT, change | {"spec": {"infra": {"vars": {"unused": 2}}}})
        second = await site.reaches("AwaitingApproval", after=replanned)
        assert second["status"]["plan"]["id"] != first["status"]["plan"]["id"]
        assert "not the plan that was approved" in said(second)

        site.repository.commit({"hook.sh": "echo something else"})
        await site.annotate(marks.APPROVE, second["status"]["plan"]["id"])
        third = await site.reaches("AwaitingApproval", after=second)
        assert third["status"]["plan"]["id"] != second["status"]["plan"]["id"]

        site.repository.commit({"docs/notes.md": "unrelated again"})
        await site.annotate(marks.APPROVE, third["status"]["plan"]["id"])
        applied = await site.reaches("Ready")
        assert said(applied).endswith("added=2 changed=0 deleted=0")

        # With its state gone, the very same changes come up again. The annotation is still there, and is used up.
        await site.space.delete(SECRET, "tfstate-default-app")
        assert (await trimtab(*site.command("env", "reset", "app", "--step", "Infra"))).code == 0
        lost = await site.reaches("AwaitingApproval", "the state that was once applied has gone missing")
        assert lost["status"]["plan"]["changes"] == third["status"]["plan"]["changes"]
        assert last_run(await site.at_rest()) == last_run(lost)
        assert (await trimtab(*site.command("env", "approve", "app"))).code == 0
        await site.reaches("Ready")


async def test_imports_outputs_and_large_plans_are_changes_and_deleted_files_are_gone(site):
    site.repository.commit({"main.tf": 'output "first" { value = 1 }'})
    await site.apply(budget={"deleteLimit": 500})
    async with site.operating():
        only_outputs = await site.reaches("Ready")
        assert (said(only_outputs)[:15], only_outputs["status"]["outputs"]) == ("terraform apply", {"first": 1})

        imported = (
            'import {\n to = random_integer.n\n id = "5,1,9"\n}\nresource "random_integer" "n" {\n min = 1\n max = 9\n}'
        )
        site.repository.commit({"import.tf": imported})
        assert said(await site.at_rest()).startswith("terraform apply")

        large = 'resource "terraform_data" "large" {\n count = 120\n input = format("%10000d", count.index)\n}'
        site.repository.commit({"large.tf": large, "import.tf": None})
        await site.edit(budget={"addLimit": 1})
        waiting = await site.reaches("AwaitingApproval", "120 to add")
        plan = waiting["status"]["plan"]
        assert plan["changes"][0] == {"action": "delete", "address": "random_integer.n"}
        assert (len(plan["changes"]), plan["omitted"]) == (100, 21)
        await site.annotate(marks.APPROVE, plan["id"])
        assert said(await site.reaches("Ready")).endswith("added=120 changed=0 deleted=1")


async def test_the_first_plan_after_a_takeover_waits_and_secrets_stay_with_their_environment(site):
    admin = {"host": "127.0.0.1:1"}
    site.repository.commit({"main.tf": THINGS, "clusters.tf.tmplt": CLUSTER})
    for name in ("app", "other"):
        await site.apply(name, envName=name, vars={"admin": admin}, spec={"clusters": [{"name": "main"}]})
    step = {"state": "Ready", "hash": "8d9c2f0a11b3e457", "lastTransitionTime": "2022-02-01T00:00:00Z"}
    upstreams = [{"op": "replace", "path": "/status", "value": {"steps": {"Infra": step, "AKSPoolmain": step}}}]
    await site.space.edit(api.ENVIRONMENT, upstreams, subresource="status")
    old = base64.b64encode(b"clusters: [{cluster: {server: old}}]\nusers: [{user: {}}]").decode()
    await site.secret("app-main", cluster=json.dumps({"Environment": "app", "Name": "main", "Config": old}))
    await site.secret("unrelated", cluster="not JSON")

    async with site.operating(allowed_steps=frozenset({"Infra"})):
        await site.reaches("Ready", name="other")
        waiting = await site.reaches("AwaitingApproval", "taken over from another operator")
        assert states(waiting) == {"Infra": ""}
        await site.annotate(marks.APPROVE, waiting["status"]["plan"]["id"])
        assert "inherited" not in (await site.reaches("Ready"))["status"]
        theirs = await site.secret("app-main")
        assert old not in theirs["cluster"]

        mine = await site.secret("other-main")
        await site.space.delete(SECRET, "other-main")
        assert await eventually(lambda: site.secret("other-main")) == mine

        await site.space.edit(api.ENVIRONMENT, {"spec": {"clusters": [{"name": "renamed"}]}}, "other")
        await site.reaches("Ready", name="other")
        assert {
            name for name in await site.space.names(SECRET) if not name.startswith("tfstate") and "trimtab" not in name
        } == {
            "app-main",
            "other-renamed",
            "unrelated",
        }
        assert await site.secret("app-main") == theirs


async def test_one_waits_for_another_takes_its_outputs_and_corrects_drift(site, tmp_path):
    note = tmp_path / "note"
    code = f'variable "total" {{}}\nresource "local_file" "note" {{\n filename = "{note}"\n content = var.total\n}}'
    site.repository.commit({"base/main.tf": 'output "total" { value = 7 }', "app/main.tf": code})
    labelled = {"labels": {"team": "a"}}
    await site.apply(main="app", dependsOn=["base"], varsFrom=[{"secretRef": {"name": "base"}}], metadata=labelled)
    await site.apply("theirs", main="base")
    async with site.operating(labels={"team": "a"}):
        await site.reaches("DependencyNotReady", "Environment/base, which does not exist")
        await site.apply("base", main="base", dependsOn=[{"name": "app"}], outputsSecret="base", metadata=labelled)
        await site.reaches("DependencyCycle", "app -> base -> app")
        await site.edit("base", dependsOn=None)
        done = await site.reaches("Ready")
        assert note.read_text() == "7"

        note.unlink()
        await site.edit(drift={"interval": "1s", "correct": True})
        await site.space.until(api.ENVIRONMENT, lambda obj: last_run(obj) >= last_run(done) + 2)
        assert note.read_text() == "7"

    assert (await site.space.get(api.ENVIRONMENT, "theirs"))["status"] == {"observedGeneration": -1}
    made = [*await site.space.all(SECRET), *await site.space.all(CONFIG_MAP)]
    assert {objects.labels(obj).get("team") for obj in made} == {"a"}


async def test_a_planted_secret_shows_nowhere(site, tmp_path, capfd):
    planted = 'pl4nted" <unsp0ken'  # in no other test, since the spy reads the command line of every process
    spy = f"echo $TOKEN; echo $TOKEN | base64; cat /proc/[0-9]*/cmdline > {tmp_path}/lines; env > {tmp_path}/env"
    spy += f"; find {tmp_path}/work -perm /077 ! -type l > {tmp_path}/readable; exit $CODE"
    code = f"""
variable "password" {{}}
resource "terraform_data" "keyed" {{ for_each = toset([var.password]) }}
resource "terraform_data" "spy" {{
  provisioner "local-exec" {{ command = "{spy}" }}
}}
output "careless" {{ value = {{ url = "db://me:${{var.password}}@host" }} }}
output "encoded" {{ value = jsonencode([var.password]) }}
output "in_a_url" {{ value = urlencode(var.password) }}
output "plain" {{ value = "fine" }}
"""
    site.repository.commit({"main.tf": code})
    await site.secret("private", password=planted)
    env = [{"name": "TOKEN", "value": "vault private password"}, {"name": "CODE", "value": "1"}]
    await site.apply(
        varsFrom=[{"secretRef": {"name": "private"}}], env=env, budget={"deleteLimit": 1}, outputsSecret="out"
    )
    async with site.operating():
        failed = await site.reaches("Failed", "(hidden)")
        assert (ready(failed)["status"], is_stalled(failed)) == ("False", True)
        assert "main.tf:5" in message(failed)
        assert (await site.space.event("InfraError"))["type"] == "Warning"
        assert last_run(await site.at_rest()) == 1  # a failed apply is not repeated unasked

        assert (await trimtab(*site.command("env", "reset", "app"))).out == "Reset Infra.\n"
        await site.reaches("Failed", after=failed)
        await site.edit(env=env[:1])
        done = await site.reaches("Ready")

    assert done["status"]["outputs"] == {"plain": "fine"}
    assert json.loads((await site.secret("out"))["careless"]) == {"url": f"db://me:{planted}@host"}
    public = json.dumps(
        [failed, done, await site.space.all(EVENT), await site.space.all(CONFIG_MAP), capfd.readouterr()]
    )
    assert "(local-exec): (hidden)" in public
    for form in ("unsp0ken", base64.b64encode(planted.encode()).decode()[:16]):
        assert form not in public + (tmp_path / "lines").read_text(errors="replace")
    assert (tmp_path / "readable").read_text() == ""
    assert [path.name for path in (tmp_path / "work").rglob("*") if path.is_file() and path.stat().st_size] == []
    assert "PYTEST" not in (tmp_path / "env").read_text()


async def test_bad_input_is_named_with_its_place_and_changes_nothing(site, tmp_path):
    site.repository.commit({"main.tf": THINGS})
    await site.secret("keys", first="1", second="2")
    await site.apply()
    async with site.operating():
        good = await site.reaches("Ready")
        state = await site.secret_version("tfstate-default-app")
        unresolved = {"tenantID": "vault keys third", "clientAppID": "x"}
        for infra, reason, words in [
            ({"schedule": "0 0 30 2 *"}, "InvalidSpec", "spec.infra.schedule: "),
            ({"source": {"ref": "nope"}}, "SourceUnavailable", "tag or commit nope; its branches include main"),
            ({"source": {"area": "nope"}}, "SourceUnavailable", "spec.infra.source.area: the source has no nope"),
            ({"source": {"url": str(tmp_path.parent), "type": "local"}}, "SourceUnavailable", "--source-root"),
            ({"aad": unresolved}, "UnresolvedReference", "aad.tenantID: Secret/keys has no key third"),
            ({"varsFrom": [{"configMapRef": {"name": "no"}}]}, "UnresolvedReference", "[0]: there is no ConfigMap/no"),
            ({"schedule": "0 0 29 2 *"}, "AwaitingWindow", "Infra waits for its schedule, which opens at 20"),
        ]:
            await site.apply(**infra)
            assert last_run(await site.reaches(reason, words)) == last_run(good)
        await site.apply()
        assert last_run(await site.reaches("Ready")) == last_run(good)

        site.repository.commit({"broken/x.tf.tmplt": "\n{{ .Infra.Nope }}", "empty/README": ""})
        site.repository.commit({"typo/main.tf": "\nresource {", "local/main.tf": 'terraform {\n backend "local" {}\n}'})
        for main, words in [
            ("broken", "broken/x.tf.tmplt:2"),
            ("empty", "spec.infra.main: empty has no .tf file"),
            ("local", '"local" backend, whose state would be lost'),
            ("typo", "typo/main.tf:2"),
        ]:
            await site.apply(main=main)
            failed = await site.reaches("Failed", words)
        assert await site.secret_version("tfstate-default-app") == state
        assert "It is tried again at" in message(failed)


async def test_approving_drift_applies_that_plan_and_no_other(site, tmp_path):
    code = 'resource "local_file" "f" {\n for_each = toset(["a", "b"])\n filename = "%s/${each.key}"\n content = "x"\n}'
    site.repository.commit({"main.tf": code % tmp_path})
    await site.apply(drift={})
    async with site.operating():
        await site.reaches("Ready")
        (tmp_path / "a").unlink()
        await site.settle()
        drifted = await site.reaches("Ready", "1 to add")
        (tmp_path / "b").unlink()
        await site.annotate(marks.APPROVE, drifted["status"]["plan"]["id"])
        waiting = await site.reaches("AwaitingApproval", "it corrects drift")
        await site.settle()  # plans again, with no approval
        await site.reaches("AwaitingApproval", "2 to add", after=waiting)
        assert not (tmp_path / "a").exists()
        await site.edit(drift=None)
        await site.space.until(api.ENVIRONMENT, lambda obj: objects.condition(obj, "Drifted")["status"] == "False")


async def test_an_output_that_no_secret_can_hold_does_not_stop_its_correction(site):
    site.repository.commit({"main.tf": 'output "größe" { value = 1 }'})
    await site.apply(outputsSecret="out")
    async with site.operating():
        await site.reaches("InvalidSpec", "the output größe cannot be a key of a Secret")
        site.repository.commit({"main.tf": 'output "size" { value = 1 }'})
        assert (await site.at_rest())["status"]["stateSecret"] == "tfstate-default-app"
        assert await site.secret("out") == {"size": "1"}


async def test_a_destroy_after_a_takeover_does_not_take_a_missing_state_for_success(site):
    site.repository.commit({"main.tf": THINGS})
    await site.apply(budget={"deleteLimit": 99}, spec={"destroy": True})
    step = {"state": "Ready", "lastTransitionTime": "2022-02-01T00:00:00Z"}
    await site.space.edit(api.ENVIRONMENT, {"status": {"steps": {"Infra": step}}}, subresource="status")
    async with site.operating():
        await site.reaches("AwaitingApproval", "has gone missing")


async def test_a_new_commit_is_found_with_nobody_asking(site):
    site.repository.commit({"main.tf": 'output "n" { value = 1 }'})
    await site.apply()
    async with site.operating(sync_period=1):
        await site.reaches("Ready")
        site.repository.commit({"main.tf": 'output "n" { value = 2 }'})
        await site.space.until(api.ENVIRONMENT, lambda obj: obj["status"].get("outputs") == {"n": 2})
