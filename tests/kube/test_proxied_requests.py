"""What a user's check may send through the API server, under the operator's credentials."""

import pytest

from trimtab.kube.http import Get


@pytest.mark.parametrize("path", ["/", "", "/healthz", "healthz", "/a/b.html", "/.well-known/x/", "/ready?full=1&a=b"])
def test_an_ordinary_path_is_proxied(path):
    assert Get(80, path, headers={"Host": "shop"}).is_plain


@pytest.mark.parametrize(
    "path", ["/..", "/../../secrets", "/a/../b", "/./a", "//a", "/%2e%2e/a", "/a b", "/a#b", "/a\n"]
)
def test_a_path_that_could_lead_elsewhere_is_not(path):
    assert not Get(80, path).is_plain


@pytest.mark.parametrize("header", ["Authorization", "Impersonate-User", "Upgrade"])
def test_nor_is_a_header_that_the_api_server_would_act_on(header):
    assert not Get(80, "/", headers={header: "x"}).is_plain
