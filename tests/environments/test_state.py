"""A backend that goes away, a state that is encrypted or large, and the variables that those need."""

import base64
import gzip
import json

import pytest
from aiohttp import web

from tests.support import build, terraform
from tests.support.space import eventually, message
from tests.support.terraform import THINGS, noise, said
from trimtab.environments.execution import unsaved
from trimtab.kube.kinds import SECRET

ENCRYPTED = """
variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state {
      method   = method.aes_gcm.method
      enforced = true
    }
    plan { method = method.aes_gcm.method }
  }
}
"""
REMOTE = """
variable "address" {}
terraform {
  backend "http" {
    address        = var.address
    lock_address   = var.address
    unlock_address = var.address
    retry_max      = 0
  }
}
"""
PASSPHRASE = {"passphrase": "sixteen characters or more"}


class Backend:
    """A server for OpenTofu's `http` backend."""

    state = lock = b""
    refuses = ()

    async def serve(self, request):
        body = await request.content.read()
        if request.method in self.refuses:
            return web.Response(status=503)
        if request.method == "LOCK" and self.lock:
            return web.Response(status=423, body=self.lock)
        if request.method == "POST":
            self.state = body
        elif request.method != "GET":
            self.lock = body if request.method == "LOCK" else b""
        return web.Response(body=self.state if request.method == "GET" else b"")


@pytest.fixture
async def backend(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    made = Backend()
    await (server := web.ServerRunner(web.Server(made.serve))).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    made.address = f"http://127.0.0.1:{server.addresses[0][1]}/state"
    yield made
    await server.cleanup()


async def kept(site):
    return [secret for secret in await site.space.all(SECRET) if unsaved.is_piece(secret)]


@pytest.mark.long
async def test_an_encrypted_state_that_the_backend_missed_is_kept_as_it_is_and_pushed(site, tmp_path, backend):
    site.repository.commit({"main.tf": ENCRYPTED + REMOTE + noise(400) + terraform.gated(tmp_path)})
    await site.apply(vars=PASSPHRASE | {"address": backend.address})
    async with site.operating():
        await terraform.started(tmp_path)
        backend.refuses = ("GET", "POST", "LOCK", "UNLOCK")
        (tmp_path / "open").touch()
        assert "kept in Secret/app-trimtab-unsaved-0" in (await site.space.event("InfraError"))["message"]
        pieces = await kept(site)
        assert (len(pieces), "encrypted_data" in json.loads(unsaved.joined(pieces))) == (2, True)

        backend.refuses = ()
        await site.settle()
        await site.reaches("Failed", "trimtab env unlock app")
        await site.env("unlock", "app")
        assert said(await site.reaches("Ready")) == "terraform plan: nothing to do"

        async def is_cleared():
            return not await kept(site)

        await eventually(is_cleared)
    assert ("encrypted_data" in json.loads(backend.state), (tmp_path / "starts").read_text()) == (True, "x\n")


@pytest.mark.parametrize("meanwhile", ["nothing", "a later serial", "a hotfix"])
async def test_a_kept_state_replaces_the_backends_only_if_that_loses_nothing(site, backend, meanwhile):
    site.repository.commit({"main.tf": REMOTE + THINGS})
    await site.apply(vars={"address": backend.address}, budget={"deleteLimit": 1})
    async with site.operating():
        await site.reaches("Ready")
        backend.refuses = ("POST",)
        await site.edit(vars={"names": ["b", "c"]})
        assert "errored.tfstate" not in (await site.space.event("InfraError"))["message"]
        backend.refuses = ("GET", "POST")
        away = message(await site.reaches("Failed", "tofu init failed"))
        assert ("giving up" in away, "only in Secret/app-trimtab-unsaved-0" in away) == (True, True), away

        state = json.loads(backend.state)
        if meanwhile == "a hotfix":
            (thing,) = state["resources"]
            other = thing["instances"][0] | {"attributes": thing["instances"][0]["attributes"] | {"id": "other"}}
            state["resources"].append(thing | {"name": "hotfix", "instances": [other]})
        backend.state = theirs = json.dumps(state | {"serial": 99} if meanwhile == "a later serial" else state).encode()
        backend.refuses = ()
        await site.settle()
        if meanwhile == "nothing":
            assert said(await site.reaches("Ready")) == "terraform plan: nothing to do"
        else:
            refused = message(await site.reaches("Failed", "the backend's state has changed since"))
            assert ("only it has terraform_data.hotfix" in refused) == (meanwhile == "a hotfix")
            assert (backend.state, len(await kept(site))) == (theirs, 1)


@pytest.mark.long
async def test_if_the_cluster_takes_no_state_either_the_runner_keeps_trying_the_backend(site, backend):
    await site.space.apply(build.manifest(SECRET, unsaved.secret_name("app"), immutable=True), SECRET)
    site.repository.commit({"main.tf": REMOTE + THINGS})
    backend.refuses = ("POST",)
    await site.apply(vars={"address": backend.address})
    async with site.operating():
        await site.reaches("Running", "keeping the state")
        backend.refuses = ()
        done = await site.reaches("Ready")
    assert "the backend took the state at a later try" in done["status"]["history"][0]["message"]
    assert said(done) == "terraform plan: nothing to do"


@pytest.mark.long
async def test_more_instances_are_taken_to_be_as_large_as_those_that_exist(site):
    site.repository.commit(
        {"main.tf": 'variable "n" {}\nresource "random_bytes" "b" {\ncount = var.n\nlength = 200000\n}'}
    )
    await site.apply(vars={"n": 1})
    async with site.operating():
        await site.reaches("Ready")
        await site.edit(vars={"n": 3})
        await site.reaches("AwaitingApproval", "the state could grow from")


@pytest.mark.parametrize(
    ("code", "fits", "too_large"), [("", 200, 600), (ENCRYPTED, 100, 400)], ids=["plain", "encrypted"]
)
@pytest.mark.long
async def test_a_state_that_would_outgrow_its_secret_is_reported_first_and_never_lost(
    site, backend, code, fits, too_large
):
    site.repository.commit({"main.tf": code + noise(fits)})
    await site.apply(vars=PASSPHRASE)
    async with site.operating():
        await site.reaches("Ready")
        version = await site.secret_version("tfstate-default-app")
        site.repository.commit({"main.tf": code + noise(too_large)})
        await site.settle()
        assert "remote backend" in message(await site.reaches("AwaitingApproval", "the state could grow from"))
        assert await site.secret_version("tfstate-default-app") == version

        await site.env("approve", "app")
        await site.reaches("Failed", "is too large for the default backend. Add a remote backend")
        whole = b"".join(base64.b64decode(piece["data"]["state"]) for piece in await kept(site))
        assert len(gzip.decompress(whole)) > 2**20

        site.repository.commit({"remote.tf": REMOTE})
        await site.edit(vars={"address": backend.address})
        assert said(await site.reaches("Ready")) == "terraform plan: nothing to do"


async def test_ephemeral_resources_and_variables_work(site, tmp_path):
    code = f"""
variable "word" {{ ephemeral = true }}
variable "size" {{ type = number }}
ephemeral "random_password" "passing" {{
  length  = var.size
  special = false
}}
resource "terraform_data" "thing" {{
  provisioner "local-exec" {{
    command = "echo ${{var.word}} ${{ephemeral.random_password.passing.result}} > {tmp_path}/said"
  }}
}}
"""
    site.repository.commit({"main.tf": code})
    await site.apply(vars={"word": "hello", "size": "12", "undeclared": 1}, budget={"addLimit": 0})
    async with site.operating():
        plan = (await site.reaches("AwaitingApproval"))["status"]["plan"]
        await site.env("approve", "app")
        await site.reaches("Ready")
    assert [change["address"] for change in plan["changes"]] == ["terraform_data.thing"]
    assert [len(word) for word in (tmp_path / "said").read_text().split()] == [5, 12]


async def test_the_declared_type_decides_how_a_variable_from_a_secret_is_read(site):
    code = """
variable "zones" { type = list(string) }
variable "tags" { type = map(number) }
variable "policy" { type = string }
variable "untyped" {}
variable "replicas" { type = number }
output "all" { value = [length(var.zones), var.tags.a + var.replicas, length(var.policy), length(var.untyped)] }
"""
    site.repository.commit({"main.tf": code, "terraform.tfvars": "zones = []"})
    await site.secret(
        "given", zones='\ufeff["z1","z2"]\r\n', tags='{"a": 1}', policy="[1, 2]", untyped="[1]", replicas="2\n"
    )
    await site.apply(varsFrom=[{"secretRef": {"name": "given"}}])
    async with site.operating():
        assert (await site.reaches("Ready"))["status"]["outputs"] == {"all": [2, 3, 6, 3]}
        await site.secret("given", zones="[]", tags="{a = 1}", policy="", untyped="", replicas="2")
        await site.reaches("Failed", "spec.infra.varsFrom: the code declares tags as map, and its value is not JSON")
