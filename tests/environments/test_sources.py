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
from trimtab.environments.code import sources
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
    accepted = {f"Basic {base64.b64encode(login).decode()}" for login in (b"t0ken:", b"me:p@ss/w:rd")}

    async def serve(request):
        if request.headers.get("Authorization") not in accepted:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        return web.FileResponse(repository.folder / ".git" / request.path.removeprefix("/code.git/"))

    await (server := web.ServerRunner(web.Server(serve))).setup()
    await web.TCPSite(server, "127.0.0.1", 0, ssl_context=tls).start()
    url = f"https://127.0.0.1:{server.addresses[0][1]}/code.git"
    try:
        for login in ({"token": "t0ken\n"}, {"token": "me:p@ss/w:rd"}, {"url": url.replace("//", "//t0ken@")}):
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
