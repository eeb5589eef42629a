"""What free text loses: the values of the Secrets in use, and what looks secret by its shape."""

import base64
import html
import json
import shlex
from urllib.parse import quote

import pytest
import structlog
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab import formats, redaction
from trimtab.redaction import Redactor
from trimtab.runtime import status
from trimtab.runtime.telemetry import logs

VALUE = "hun\"ter ${it's} <\\é/>"


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        shlex.quote,
        html.escape,
        quote,
        json.dumps,
        lambda value: json.dumps(json.dumps(value)),
        lambda value: json.dumps(value, ensure_ascii=False).replace("${", "$${"),
        lambda value: value.replace("'", "''"),
        lambda value: value.encode().hex(),
        lambda value: base64.b64encode(value.encode()).decode(),
    ],
)
def test_a_known_value_is_hidden_in_each_spelling(spell):
    assert Redactor([VALUE]).text(f"got {spell(VALUE)} here").translate(dict.fromkeys(b"\"'\\=")) == "got *** here"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_is_hidden_within_longer_base64(user):
    shown = Redactor(["correct horse battery"]).text(
        base64.b64encode(f"{user}:correct horse battery".encode()).decode()
    )
    assert ("***" in shown, len(shown) < 16) == (True, True), shown


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("url", "postgres://app:hunter%21@db/x"),
        ("conninfo", "host=db password=hunter! user=app"),
        ("my.cnf", "[client]\npassword = hunter! # the new one\n"),
        ("app.json", '{"user": "app", "password": "hunter\\u0021"}'),
        ("lines", "first\nhunter!\n"),
    ],
)
def test_a_password_within_a_secrets_value_is_hidden_alone(key, value):
    redactor = Redactor()
    redactor.hide_secret({"data": {key: base64.b64encode(value.encode()).decode()}})
    assert redactor.text("app cannot log in with hunter!") == "app cannot log in with ***"


def test_switches_and_small_numbers_are_no_secret_values():
    redactor = Redactor()
    redactor.hide_secret({"stringData": {"auth": "true", "token": "0", "port": "5432", "zone": "us", "tls": "False"}})
    said = "true False 0 5432 us"
    assert redactor.text(said) == said


def test_a_short_password_is_hidden_as_a_word():
    redactor = Redactor()
    redactor.hide_secret({"stringData": {"password": "pw", "pin": "4821"}})
    assert redactor.text("pw and 4821, upwards of 148213") == "*** and ***, upwards of 148213"


def test_each_password_of_a_list_is_hidden():
    redactor = Redactor()
    redactor.hide_passwords('["hunter1","hunter2"]', "on >hunter3 ~*")
    assert redactor.text("hunter1, hunter2 or hunter3") == "***, *** or ***"


def test_values_that_overlap_leave_no_end():
    assert Redactor(["abcdef", "defghi"]).text("abcdefghi") == "***"


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("at redis://:p@ss@cache:6379/0 now", "at redis://:***@cache:6379/0 now"),
        ("https://token@example.com/a.git", "https://***@example.com/a.git"),
        ("host=db password='a b' user=app", "host=db password='***' user=app"),
        ("set password=x, hz=10", "set password=***, hz=10"),
        ('ldap ldapbindpasswd="a b" radiussecrets=a,b', 'ldap ldapbindpasswd="***" radiussecrets=***'),
        ("GET /x?api_key=abc&page=2", "GET /x?api_key=***&page=2"),
        ('{"level":"error","token":"abc"}', '{"level":"error","token":"***"}'),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
        ("key:\n-----BEGIN OPENSSH PRIVATE KEY-----\nabc", "key:\n***"),
        ("abc\n-----END PRIVATE KEY-----\nbye", "***\nbye"),
        (base64.b64encode(b"-----BEGIN PRIVATE KEY-----\n" + b"a" * 64).decode(), "***"),
    ],
)
def test_what_looks_secret_is_hidden_once(said, shown):
    assert (redaction.text(said), redaction.text(shown)) == (shown, shown)


@pytest.mark.parametrize(
    "said", ['password authentication failed for user "app"', "auth=true", "token=(hidden).", "spec.token: is required"]
)
def test_other_messages_stay_as_they_are(said):
    assert redaction.text(said) == said


def test_a_condition_is_redacted():
    assert status.condition("Ready", False, "Failed", "no db://a:hunter@b")["message"] == "no db://a:***@b"


@pytest.mark.parametrize("as_json", [True, False])
def test_the_log_is_redacted_with_its_tracebacks(as_json, capsys):
    before, url = structlog.get_config(), "db://a:hunter@b"
    logs.configure(as_json=as_json, level="info")
    try:
        structlog.get_logger().error(url, error=url, exc_info=ValueError(url))
    finally:
        structlog.configure(**before)
    written = capsys.readouterr().err
    assert (written.count("db://a:***@b"), "hunter" in written) == (3, False)


PIECES = ["password", "a", "value", "name", "user ", "://", "@", "<<E", "\ufeff", "- ", *" \n\r:=\"'\\#[]{}<>/,;|&*"]


@settings(deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, *formats.NAMES]))
def test_a_known_value_is_hidden_in_any_text_of_any_format(text, format):
    redactor = Redactor(["hunter2", text])
    assert "hunter2" not in redactor.file(f"{text}hunter2{text}", format and formats.named(format))
