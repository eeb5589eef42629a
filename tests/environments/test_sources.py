"""Real git, over files, https and ssh."""

import asyncio
import base64
import shutil
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import asyncssh
import pytest
import trustme
from aiohttp import web

from tests.support.terraform import Repository
from trimtab import programs
from trimtab.environments import api
from trimtab.environments.code import sources, submodules
from trimtab.environments.code.revisions import Revisions
from trimtab.environments.errors import RunError
from trimtab.environments.settings import EnvironmentSettings
from trimtab.runtime.settings import Settings

FIELD = "spec.infra.source"


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "code.git")
    made.first = made.commit({"main.tf": "first"})
    made.git("tag", "--annotate", "--message=v1", "v1")
    made.git("branch", "release/old")
    made.commit({"main.tf": "second"})
    return made


async def fetched(tmp_path, **fields):
    shutil.rmtree(tmp_path / "tree", ignore_errors=True)
    await sources.fetch(api.Source(**fields), tmp_path / "tree", FIELD)
    assert [path.name for path in (tmp_path / "tree").iterdir()] == ["main.tf"]
    return (tmp_path / "tree/main.tf").read_text()


async def test_type_and_ref_have_defaults_and_any_kind_of_ref_works(repository, tmp_path):
    assert await fetched(tmp_path, url=repository.url) == "second"
    for ref in ("v1", "release/old", "refs/tags/v1", repository.first, repository.first[:9]):
        assert await fetched(tmp_path, url=repository.url, ref=ref) == "first"


async def test_a_digest_follows_the_area_and_not_the_place_or_the_history(repository, tmp_path):
    repository.commit({"infra/a.tf": "a"})
    before = sources.digest(repository.folder, "infra", FIELD)
    repository.commit({"README": "elsewhere"})
    await sources.fetch(api.Source("local", str(repository.folder)), tmp_path / "copy", FIELD)
    assert sources.digest(tmp_path / "copy", "/infra/", FIELD) == before
    assert sources.digest(tmp_path / "copy", "", FIELD) == sources.digest(repository.folder, "", FIELD)
    repository.commit({"infra/a.tf": None, "infra/b.tf": "a"})
    assert sources.digest(repository.folder, "infra", FIELD) != before


MODULES = {
    "envs/prod/main.tf": 'module "db" {\r\n  size = 1\r\n  source="../../modules/db"\r\n}\r\n',
    "envs/prod/net.tf.json": '{"module": {"net": {"source": "../../modules/net"}}}',
    "envs/test/main.tf": 'module "other" { source = "../../modules/other" }',
    "modules/db/main.tf": 'module "disk" { source = "../disk" }\nmodule "self" { source = "./" }',
    "modules/db/templates/init.sh": "",
    "modules/disk/main.tofu": 'module "far" { source = "git::https://example.com/far?ref=${var.v}" }',
    "modules/net/main.tf": 'resource "a" "b" { source = "${path.module}/file" }',
    "modules/other/main.tf": "",
    "common/providers.tf": "",
    "README": "",
}


@pytest.mark.parametrize("area", ["envs/prod", "common"])
def test_a_digest_follows_the_modules_in_use_wherever_the_area_points(tmp_path, area):
    code = Repository(tmp_path / "code")
    code.commit(MODULES)
    (code.folder / "envs/prod/providers.tf").symlink_to("../../common/providers.tf")

    def counts(name):
        before = sources.digest(code.folder, area, FIELD, "envs/prod")
        with (code.folder / name).open("a") as file:
            file.write("\n")
        return sources.digest(code.folder, area, FIELD, "envs/prod") != before

    assert {name for name in MODULES if not counts(name)} == {"envs/test/main.tf", "modules/other/main.tf", "README"}
    for computed in ("local.where", '"../../modules/${var.which}"', '"${local.top}/other"'):
        code.commit({"envs/prod/any.tf": f'module "any" {{\n  source = {computed}\n}}'})
        assert counts("modules/other/main.tf")


def test_a_root_module_above_the_area_does_not_bring_in_the_whole_source(tmp_path):
    code = Repository(tmp_path / "code")
    code.commit({"main.tf": "", "infra/a.tf": ""})
    before = sources.digest(code.folder, "infra", FIELD, "")
    code.commit({"README": "", "docs/a.md": ""})
    assert sources.digest(code.folder, "infra", FIELD, "") == before
    code.commit({"prod.auto.tfvars": ""})
    assert sources.digest(code.folder, "infra", FIELD, "") != before


async def test_submodules_come_at_their_pinned_commits_and_only_from_allowed_places(repository, tmp_path):
    inner, outer = Repository(tmp_path / "inner"), Repository(tmp_path / "outer")
    inner.commit({"a.tf": "pinned"})
    for parent, url, path in ((repository, "../inner", "deep"), (outer, repository.url, "modules/my db")):
        parent.git("-c", "protocol.file.allow=always", "submodule", "add", url, path)
        parent.commit({})
    inner.commit({"a.tf": "later"})
    await sources.fetch(api.Source(url=outer.url), tmp_path / "all", FIELD, [tmp_path])
    assert (tmp_path / "all/modules/my db/deep/a.tf").read_text() == "pinned"

    with pytest.raises(RunError, match=r"submodule modules/my db: .*--source-root.*skipSubmodules"):
        await sources.fetch(api.Source(url=outer.url), tmp_path / "refused", FIELD, [outer.folder])
    await sources.fetch(api.Source(url=outer.url, skip_submodules=True), tmp_path / "none", FIELD)
    assert list((tmp_path / "none/modules/my db").iterdir()) == []


@pytest.mark.parametrize(
    ("parent", "url", "fetched_from", "gets_token"),
    [
        ("https://git.example/a/b.git", "../c.git", "https://git.example/a/c.git", True),
        ("https://git.example/a/b.git", "git@git.example:d/e.git", "https://git.example/d/e.git", True),
        ("git@git.example:a/b.git", "../../d/e.git", "git@git.example:d/e.git", True),
        ("ssh://git@git.example:2222/a/b", "https://git.example/d/e", "ssh://git@git.example:2222/d/e", True),
        ("https://git.example/a/b", "https://git.example:8443/d", "https://git.example:8443/d", False),
        (
            "https://git.example/a/b",
            "https://git.example@other.example/d",
            "https://git.example@other.example/d",
            False,
        ),
    ],
)
def test_a_submodule_gets_the_token_only_on_its_parents_server(parent, url, fetched_from, gets_token):
    found = submodules.source(api.Source(url=parent, token="t0ken"), url, "abc")
    assert (found.url, found.ref, found.token == "t0ken") == (fetched_from, "abc", gets_token)


async def test_the_log_starts_after_the_base_and_says_when_it_cannot(repository, tmp_path):
    async def log(base, ref=""):
        shutil.rmtree(tmp_path / "tree", ignore_errors=True)
        return await sources.fetch(api.Source(url=repository.url, ref=ref), tmp_path / "tree", FIELD, base=base)

    newest = repository.commit({}, "third \x1b[2J")
    assert [commit.subject for commit in (await log(repository.first)).since] == ["third  [2J", "change"]
    assert ((await log(newest, "v1")).since, (await log("0" * 40)).since) == ((), None)
    for _ in range(60):
        repository.git("commit", "--allow-empty", "--message=more")
    long = await log(repository.first)
    assert (len(long.since), long.has_more) == (50, True)


def test_no_path_reaches_beyond_the_roots(repository, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(repository.folder)
    for source in (
        api.Source("local", f"{root}/link"),
        api.Source("local", f"{root}/.."),
        api.Source(url=repository.url),
    ):
        with pytest.raises(RunError, match="--source-root"):
            sources.allowed_folder(source, [root], FIELD)
    with pytest.raises(RunError, match="area: link leads out of the source"):
        sources.digest(root, "link", FIELD)


async def test_a_source_is_looked_at_once_a_period_and_a_deleted_environment_is_forgotten(repository, tmp_path):
    revisions = Revisions(Settings(features=(EnvironmentSettings(source_roots=(tmp_path,), sync_period=60),)))
    now, source = datetime.now(UTC), api.Source(url=repository.url)
    kept, deleted = ({"metadata": {"uid": uid, "generation": 1}} for uid in "ab")
    first = await revisions.of(kept, source, FIELD, now)
    await revisions.of(deleted, source, FIELD, now)
    repository.commit({"main.tf": "third"})
    assert await revisions.of(kept, source, FIELD, now + timedelta(seconds=59)) == first
    assert await revisions.of(kept, source, FIELD, now + timedelta(seconds=121)) != first
    assert list(revisions._known) == ["a"]


async def test_a_token_goes_over_https_and_into_no_message(repository, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    repository.git("update-server-info")
    # Both GitLab and GitHub take a token as the password. In a URL, it is sent as it is written.
    logins = (b"oauth2:glpat-t0ken", b"x-access-token:ghs_t0ken", b"t0ken:", b"me:p@ss/w:rd")
    accepted = {f"Basic {base64.b64encode(login).decode()}" for login in logins}

    async def serve(request):
        if request.headers.get("Authorization") not in accepted:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        return web.FileResponse(repository.folder / ".git" / request.path.removeprefix("/code.git/"))

    await (server := web.ServerRunner(web.Server(serve))).setup()
    await web.TCPSite(server, "127.0.0.1", 0, ssl_context=tls).start()
    url = f"https://127.0.0.1:{server.addresses[0][1]}/code.git"
    try:
        tokens = ({"token": token} for token in ("glpat-t0ken\n", "ghs_t0ken", "me:p@ss/w:rd"))
        for login in (*tokens, {"url": url.replace("//", "//t0ken@")}):
            assert await fetched(tmp_path, **{"url": url} | login) == "second"
        with pytest.raises(RunError) as refusal:
            await fetched(tmp_path, url=url.replace("//", "//me:rotated@"))
        assert str(refusal.value) == f"{FIELD}.token: {url} refuses access; give a token that it accepts"
    finally:
        await server.cleanup()


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs the ssh client")
async def test_ssh_takes_a_key_and_trusts_only_the_given_host(repository, tmp_path):
    host, user = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    async def upload(session):
        command = (programs.own_or_pinned("git"), "upload-pack", repository.folder)
        git = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        await session.redirect(stdin=git.stdin, stdout=git.stdout)
        code = await git.wait()
        await session.stdout.drain()
        session.exit(code)

    allowed = asyncssh.import_authorized_keys(user.export_public_key().decode())
    options = {"server_host_keys": [host], "authorized_client_keys": allowed, "encoding": None}
    async with asyncssh.listen("127.0.0.1", 0, process_factory=upload, **options) as server:
        source = {"url": f"ssh://git@127.0.0.1:{server.get_port()}/code", "token": user.export_private_key().decode()}
        with pytest.raises(RunError, match="knownHosts: lacks the key"):
            await fetched(tmp_path, **source)
        known = f"[127.0.0.1]:{server.get_port()} {host.export_public_key().decode()}"
        assert await fetched(tmp_path, **source, known_hosts=known) == "second"
