"""What `diff` masks, and what it leaves readable."""

import pytest

from tests.support import build
from trimtab.cli.redaction import Redactor
from trimtab.kube.kinds import SECRET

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
        "server --requirepass hunter",
        "db:\n  password: |\n    one\n\n    hunter\n",
        "-----BEGIN EC PRIVATE KEY-----\nhunter\n-----END EC PRIVATE KEY-----\n",
    ],
)
def test_a_secret_is_masked_and_its_change_still_shows(value):
    redactor = Redactor(SEEN, ["hunter-of-a-cluster"], ["licence"])
    shown = str(redactor.value(value))
    assert ("hunter" in shown, "(secret 1)" in shown) == (False, True)


@pytest.mark.parametrize(
    "lead", ["password: |\n  x\n", "-----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY-----\n", "script: |\n  "]
)
def test_what_follows_a_secret_is_shown(lead):
    assert Redactor(()).value(f"{lead}size: 1").endswith("size: 1")


def test_a_message_loses_what_the_objects_hide():
    redactor = Redactor([{"env": [{"name": "TOKEN", "value": 'hun"ter'}]}])
    assert redactor.message(r'Invalid value: {"Value":"hun\"ter"}') == 'Invalid value: {"Value":"***"}'
