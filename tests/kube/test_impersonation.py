"""A kubeconfig's user acts as whom it names, on every kind of request."""

import json

import pytest

from tests.support.proxy import write_kubeconfig
from trimtab.kube import credentials, pods
from trimtab.kube.calls import Call
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError, CredentialsError
from trimtab.kube.kinds import CONFIG_MAP, POD

ANN = {"as": "ann", "as-uid": "7", "as-groups": ["a", "b c"], "as-user-extra": {"example.com/scopes": ["x", "y"]}}


@pytest.fixture
def kubeconfig(idle, tmp_path):
    admin = idle.client.credentials
    user = {"token": admin.authorization.removeprefix("Bearer ")} | ANN
    return write_kubeconfig(tmp_path / "config", admin.server, user, **{"insecure-skip-tls-verify": True})


async def who(kubeconfig):
    async with connect(kubeconfig) as client:
        answer = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    return json.loads(answer)["status"]["userInfo"]


async def test_the_server_sees_every_part_here_and_in_what_is_handed_on(kubeconfig, tmp_path):
    (handed := tmp_path / "handed").write_text(json.dumps((await credentials.find(kubeconfig)()).kubeconfig))
    groups = ["a", "b c", "system:authenticated"]
    expected = {"username": "ann", "uid": "7", "groups": groups, "extra": ANN["as-user-extra"]}
    assert [await who(kubeconfig), await who(handed)] == [expected, expected]


async def test_no_kind_of_request_has_the_tokens_own_rights(idle, kubeconfig):
    pod = {"metadata": {"name": "app", "namespace": idle.name}}
    async with connect(kubeconfig) as client:
        with pytest.raises(ApiError, match='User "ann" cannot get'):
            await client.get(CONFIG_MAP, idle.name, "app")
        with pytest.raises(ApiError, match='User "ann" cannot watch'):
            await anext(client.transport.lines(Call("GET", POD.path(idle.name), {"watch": "true"}, {}), silence=10))
        with pytest.raises(ApiError, match=r"forbidden.*/exec"):
            await pods.execute(client, pod, "main", ["true"])
        with pytest.raises(ApiError, match=r"forbidden.*/portforward"):
            async with client.websocket(POD.path(idle.name, "app", "portforward"), [], "v4.channel.k8s.io"):
                pass


@pytest.mark.parametrize(
    ("user", "words"),
    [({"as-groups": ["a"]}, "add as"), ({"as": "ann", "as-groups": "a"}, "as-groups"), ({"as": "a\nb"}, "line break")],
)
async def test_what_cannot_be_impersonated_is_refused(tmp_path, user, words):
    with pytest.raises(CredentialsError, match=f"{tmp_path}.*{words}"):
        await credentials.find(write_kubeconfig(tmp_path / "config", "http://127.0.0.1:1", user))()
