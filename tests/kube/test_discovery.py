import pytest

from tests.support.space import eventually
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CRD, DEPLOYMENT, EVENT, NAMESPACE, POD


async def test_words_mean_what_they_mean_to_kubectl(idle):
    discovery = Discovery(idle.client)
    expected = {"po": POD, "Pod": POD, "ns": NAMESPACE, "crd": CRD, "events": EVENT, "pods.apps": None, "": None}
    expected |= dict.fromkeys(("deploy", "deployments.apps", "deployment.v1.apps", "deploy.apps"), DEPLOYMENT)
    assert {word: await discovery.named(word) for word in expected} == expected


@pytest.mark.parametrize(
    ("api_version", "name", "kind"),
    [
        ("apps/v1", "Deployment", DEPLOYMENT),
        ("v1", "Namespace", NAMESPACE),
        ("apps/v1", "Scale", None),
        ("apps/v9", "Deployment", None),
        ("../version", "Pod", None),
    ],
)
async def test_the_kind_of_a_manifest(idle, api_version, name, kind):
    assert await Discovery(idle.client).kind(api_version, name) == kind


async def test_a_kind_that_is_installed_later_is_noticed(idle):
    discovery, group = Discovery(idle.client), f"{idle.name}.example.com"
    assert await discovery.kind(f"{group}/v1", "Gadget") is None
    assert await discovery.in_group(group, "Gadget") is None
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "names": {"kind": "Gadget", "plural": "gadgets"}, "scope": "Cluster", "versions": [version]}
    await idle.client.create(CRD, {"metadata": {"name": f"gadgets.{group}"}, "spec": spec})

    kind = await eventually(lambda: discovery.kind(f"{group}/v1", "Gadget"))
    assert (kind.plural, kind.namespaced) == ("gadgets", False)
    assert await eventually(lambda: discovery.in_group(group, "Gadget")) == kind
    assert await discovery.named(f"gadget.{group}") == kind
