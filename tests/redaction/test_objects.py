"""What `diff` masks, and what it leaves readable."""

import pytest

from tests.support import build
from trimtab.kube.kinds import SECRET
from trimtab.redaction.objects import ObjectRedactor

SEEN = [{"spec": {"workload": build.manifest(SECRET, "s", stringData={"a": "first line\nhunter-in-a-secret\n"})}}]


@pytest.mark.parametrize(
    "value",
    [
        "a = hunter-in-a-secret",
        "a = hunter-of-a-cluster",
        "licence = hunter",
        {"licence": "hunter"},
        {"password": ["hunter"]},
        {"path": "/etc/password", "value": "hunter"},
        ["--requirepass", "hunter"],
        {"credentials": {"alice": "hunter"}},
        {"data": {"app.yaml": "api_key:\n- hunter\n"}},
        {"data": {"app.conf": "password:\n  hunter\n"}},
        {"data": {"secrets.yml": "secret_key_base: hunter"}},
        {"path": "/etc/app.yaml", "value": "shared: &it hunter\npassword: *it\n"},
        "server --requirepass hunter",
        "db:\n  password: |\n    one\n\n    hunter\n",
        "-----BEGIN EC PRIVATE KEY-----\nhunter\n-----END EC PRIVATE KEY-----\n",
    ],
)
def test_a_secret_is_masked_and_its_change_still_shows(value):
    redactor = ObjectRedactor(SEEN, ["hunter-of-a-cluster"], ["licence"])
    shown = str(redactor.value(value))
    assert ("hunter" in shown, "(secret 1)" in shown) == (False, True)


@pytest.mark.parametrize(
    "lead", ["password: |\n  x\n", "-----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY-----\n", "script: |\n  "]
)
def test_what_follows_a_secret_is_shown(lead):
    assert ObjectRedactor(()).value(f"{lead}size: 1").endswith("size: 1")


def test_a_message_loses_what_the_objects_hide():
    redactor = ObjectRedactor([{"env": [{"name": "TOKEN", "value": 'hun"ter'}]}])
    assert redactor.message(r'Invalid value: {"Value":"hun\"ter"}') == 'Invalid value: {"Value":"***"}'


@pytest.mark.parametrize(
    "value",
    [
        {"volumes": [{"name": "tls", "secret": {"secretName": "tls", "defaultMode": 420}}]},
        {"name": "PASSWORD", "fromSecret": {"name": "db", "key": "password"}},
        {"automountServiceAccountToken": False, "imagePullSecrets": [{"name": "registry"}]},
        {"env": [{"name": "USE_AUTH", "value": "true"}, {"name": "DEBUG", "value": "true"}]},
    ],
)
def test_references_and_switches_are_shown(value):
    switch = build.manifest(SECRET, "s", stringData={"enabled": "true", "off": "false"})
    assert ObjectRedactor([switch]).value(value) == value
