import socket

import pytest

from tests.support import vault as real
from trimtab.environments.spec import vaults
from trimtab.environments.spec.vaults import Reference, UnresolvedError
from trimtab.errors import UsageError
from trimtab.runtime.failures import InvalidError

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")  # the tests' own client

GIT = {"user": "ann", "password": "s3cret", "empty": "", "number": 12345}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with real.running(tmp_path_factory.mktemp("vault"), tls=True) as running:
        running.client.sys.enable_secrets_engine("kv", "old/kv", options={"version": "1"})
        running.client.write_data("old/kv/team/git", data=GIT)
        put(running, "team/git", GIT)
        put(running, "team/deep/token", {"value": "alone"})
        put(running, "other/git", {"password": "theirs"})
        yield running


@pytest.fixture
def store(server, tmp_path, monkeypatch):
    (tmp_path / "ca.pem").write_text(server.ca)
    monkeypatch.setenv("VAULT_CACERT", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("VAULT_TOKEN", server.token)
    monkeypatch.delenv("VAULT_TOKEN_FILE", raising=False)
    return vaults.external(f"{server.url}/secret/{{namespace}}/", None)


def put(server, path, data):
    server.client.write_data(f"secret/data/{path}", data={"data": data})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vault git", Reference("git")),
        ("vault git .", Reference("git")),
        ("vault  git\tpassword\n", Reference("git", "password")),
        ("", None),
        ("vault", None),
        ("vaulted git", None),
        ("a vault git", None),
    ],
)
def test_references_are_parsed(text, expected):
    assert vaults.parse(text, "spec.token") == expected


@pytest.mark.parametrize("text", ["vault ", "vault s3cret b c"])
def test_another_word_count_is_refused(text):
    with pytest.raises(InvalidError, match=r"^spec\.token: .*vault NAME FIELD") as caught:
        vaults.parse(text, "spec.token")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "flag",
    [
        "",
        "localhost:8200/kv",
        "ftp://localhost/kv",
        "https://localhost",
        "https:///kv",
        "https://localhost:port/kv",
        "https://ann:s3cret@localhost/kv",
        "https://localhost/kv?token=s3cret",
        "https://localhost/kv/{name}",
        "https://localhost/kv/../sys",
        "key-vault-with-no-login",
    ],
)
def test_a_bad_flag_is_refused(flag):
    with pytest.raises(UsageError, match=r"^--vault: ") as caught:
        vaults.external(flag, None)
    assert "s3cret" not in str(caught.value)


async def test_both_versions_of_the_engine_are_read(server, store):
    old = vaults.external(f"{server.url}/old/kv/team", None)
    assert await old.read("any", Reference("git", "password")) == "s3cret"
    assert await store.read("team", Reference("git", "password")) == "s3cret"
    assert await store.read("team", Reference("deep/token")) == "alone"


async def test_each_namespace_has_its_own_secrets(store):
    assert await store.read("other", Reference("git", "password")) == "theirs"
    assert await store.read("team", Reference("git", "password")) == "s3cret"


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        (Reference("none"), "secret/team/none .* does not exist"),
        (Reference("git"), "name one of its fields: empty, number, password, user"),
        (Reference("git", "token"), "has no field token"),
        (Reference("git", "empty"), "is empty"),
        (Reference("git", "number"), "not a string"),
        (Reference("../other/git"), "not a secret's name"),
        (Reference("%2e%2e/other/git"), "not a secret's name"),
        (Reference("/git"), "not a secret's name"),
        (Reference("git?version=1"), "not a secret's name"),
    ],
)
async def test_what_is_missing_is_named_and_no_value_is(store, reference, problem):
    with pytest.raises(UnresolvedError, match=problem) as caught:
        await store.read("team", reference)
    assert not any(value in str(caught.value) for value in ("s3cret", "theirs"))


async def test_a_secret_is_kept_for_five_minutes_unless_it_lacks_a_field(server, store):
    now = 0
    store = vaults.external(f"{server.url}/secret", None, clock=lambda: now)
    put(server, "rotating", {"a": "old", "b": "old"})
    assert await store.read("team", Reference("rotating", "a")) == "old"
    put(server, "rotating", {"a": "new", "b": "new"})
    now = 299
    assert await store.read("team", Reference("rotating", "b")) == "old"
    now = 300
    assert await store.read("team", Reference("rotating", "b")) == "new"

    with pytest.raises(UnresolvedError):
        await store.read("team", Reference("rotating", "c"))
    put(server, "rotating", {"c": "added"})
    assert await store.read("team", Reference("rotating", "c")) == "added"


async def test_the_token_file_is_read_afresh_and_needs_only_the_right_to_read(server, store, tmp_path, monkeypatch):
    async def fails(problem):
        with pytest.raises(UnresolvedError, match=problem):
            await store.read("team", Reference("git", "user"))

    monkeypatch.delenv("VAULT_TOKEN")
    await fails("set its VAULT_TOKEN or VAULT_TOKEN_FILE")
    monkeypatch.setenv("VAULT_TOKEN_FILE", str(file := tmp_path / "token"))
    await fails("cannot read the operator's VAULT_TOKEN_FILE")
    file.write_text("expired")
    await fails("permission denied")
    server.client.sys.create_or_update_policy("team", 'path "secret/data/team/*" { capabilities = ["read"] }')
    token = server.client.auth.token.create(policies=["team"], no_default_policy=True)["auth"]["client_token"]
    file.write_text(token + "\n")
    assert await store.read("team", Reference("git", "user")) == "ann"


async def test_only_a_kv_engine_is_read(server, store):
    with pytest.raises(UnresolvedError, match="not a KV engine"):
        await vaults.external(f"{server.url}/sys", None).read("team", Reference("mounts"))


async def test_an_unknown_authority_is_reported(store, monkeypatch):
    monkeypatch.delenv("VAULT_CACERT")
    with pytest.raises(UnresolvedError, match="VAULT_CACERT"):
        await store.read("team", Reference("git", "user"))


async def test_a_server_that_is_down_is_reported(monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "token")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(UnresolvedError, match="no answer"):
            await vaults.external(f"http://127.0.0.1:{deaf.getsockname()[1]}/kv", None).read("team", Reference("git"))
