"""What every format promises, whatever the name and the value."""

import contextlib
import json
import tomllib
from xml.etree import ElementTree

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tests.formats.support import EXAMPLES, editor, values
from trimtab.formats import NAMES, EditError, FormatError
from trimtab.formats import json as json_format

BOM = "\ufeff"

each_format = pytest.mark.parametrize("name", NAMES)
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=40, phases=[Phase.generate])

MARKS = [*"'\"\\#;=:[]{}<>&$%`,!*|-. aé1😀", "${x}", "%{if}", "$${", "]]>", "<!--", "on", "null", ": ", " #", "\\n"]
BREAKS = ["\n", "\r", "\r\n", "\t", "\0", "\x1b", "\x85", "\u2028", BOM, "\nevil = 1", "\n[evil]\n", '", "evil": "']
awkward = st.lists(st.sampled_from(MARKS), max_size=6).map("".join)
hostile = st.lists(st.sampled_from(MARKS + BREAKS), max_size=6).map("".join) | st.text(max_size=8)


def saved(name):
    """The example as different editors save it."""

    def save(crlf, bom, last_newline):
        text = EXAMPLES[name].text if last_newline else EXAMPLES[name].text.rstrip("\n")
        return BOM * bom + (text.replace("\n", "\r\n") if crlf else text)

    return st.builds(save, st.booleans(), st.booleans(), st.booleans())


def parameters(name):
    return st.sampled_from(EXAMPLES[name].present + EXAMPLES[name].absent)


def others(name, text, key):
    """Without the parameter, and without its parents, which are listed only while they are empty."""
    found = values(name, text)
    return {k: v for k, v in found.items() if k != key and not (key.startswith(f"{k}.") and v in ("{}", ""))}


def assert_saved_alike(before, after):
    assert after.startswith(BOM) == before.startswith(BOM)
    assert after.endswith("\n") == before.endswith("\n")
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in before else 0)
    assert after.count("note") == before.count("note")


@each_format
@repeatable
@given(st.data())
def test_an_edit_changes_that_key_only_reads_back_and_is_idempotent(name, data):
    text, parameter = data.draw(saved(name)), data.draw(parameters(name))
    value = data.draw(awkward.filter(lambda v: len(v) < 2 or v[0] != v[-1] or v[0] not in "'\""))
    value = value.strip() if name == "pgbouncer" else value  # which has no way to write a blank there
    key = editor(name).canonical(parameter)
    edited = editor(name).set(text, parameter, value, "string")
    assert values(name, edited)[key] == value
    assert others(name, edited, key) == others(name, text, key)
    assert editor(name).set(edited, parameter, value, "string") == edited
    assert_saved_alike(text, edited)


@each_format
@repeatable
@given(st.data())
def test_unsetting_removes_that_key_only(name, data):
    text, parameter = data.draw(saved(name)), data.draw(parameters(name))
    key = editor(name).canonical(parameter)
    edited = editor(name).unset(text, parameter)
    assert key not in values(name, edited)
    assert others(name, edited, key) == others(name, text, key)
    assert (edited == text) == (parameter in EXAMPLES[name].absent)
    assert editor(name).unset(edited, parameter) == edited
    assert_saved_alike(text, edited)


@each_format
@repeatable
@given(st.data(), hostile)
def test_a_hostile_value_adds_nothing(name, data, value):
    text, parameter = EXAMPLES[name].text, data.draw(parameters(name))
    key = editor(name).canonical(parameter)
    with contextlib.suppress(EditError):
        edited = editor(name).set(text, parameter, value, "string")
        assert others(name, edited, key) == others(name, text, key)
        assert len(edited.splitlines()) <= len(editor(name).set(text, parameter, "a").splitlines())


@each_format
@repeatable
@given(hostile)
def test_a_hostile_name_adds_one_key_at_most(name, suffix):
    text = EXAMPLES[name].text
    with contextlib.suppress(EditError):
        before = values(name, text)
        after = values(name, editor(name).set(text, EXAMPLES[name].absent[0] + suffix, "a"))
        assert before.items() <= after.items()
        assert len(after) <= len(before) + 1


@each_format
@repeatable
@given(st.data(), hostile)
def test_a_damaged_file_is_edited_or_refused_but_never_crashes(name, data, damage):
    text = EXAMPLES[name].text
    at = data.draw(st.integers(0, len(text)))
    text = text[:at] + damage + text[at + data.draw(st.integers(0, 5)) :]
    with contextlib.suppress(EditError, FormatError):
        editor(name).unset(editor(name).set(text, data.draw(parameters(name)), "a"), data.draw(parameters(name)))


@each_format
def test_setting_what_is_there_changes_nothing(name):
    text = EXAMPLES[name].text
    for parameter in EXAMPLES[name].present:
        assert editor(name).set(text, parameter, values(name, text)[editor(name).canonical(parameter)]) == text


@each_format
@pytest.mark.parametrize("text", ["", "\n", BOM])
def test_an_empty_file_works(name, text):
    parameter = EXAMPLES[name].absent[0]
    assert values(name, text) == {}
    assert editor(name).unset(text, parameter) == text
    assert values(name, editor(name).set(text, parameter, "1")) == {editor(name).canonical(parameter): "1"}


@each_format
def test_line_ends_comments_and_a_bom_are_no_difference(name):
    text = EXAMPLES[name].text
    assert values(name, BOM + text.replace("\n", "\r\n").replace("note", "other")) == values(name, text)


def load_yaml(version):
    return lambda text: YAML(typ="safe", pure=True).load(f"%YAML {version}\n---\n{text}")


@pytest.mark.parametrize(
    ("name", "load"),
    [("json", json.loads), ("toml", tomllib.loads), ("yaml", load_yaml("1.1")), ("yaml", load_yaml("1.2"))],
)
@repeatable
@given(
    hostile
    | st.sampled_from(["no", "Y", "0644", "1_000", "12:30", "2001-01-01", "1e3", "0x1F", "~", "<<", "=", "._"])
    | st.recursive(
        st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner | hostile, max_size=3) | st.dictionaries(hostile, inner, max_size=3),
        max_leaves=4,
    )
)
def test_another_parser_reads_what_was_set(name, load, value):
    text, is_text = EXAMPLES[name].text, isinstance(value, str)
    expected = load(text)
    expected["log"]["new"] = value
    edited = editor(name).set(text, "log.new", value if is_text else json.dumps(value), "string" if is_text else None)
    assert load(edited) == expected
    assert type(load(edited)["log"]["new"]) is type(value)


@repeatable
@given(hostile)
def test_another_parser_reads_the_xml_that_was_set(value):
    with contextlib.suppress(EditError):
        text = editor("xml").set(editor("xml").set(EXAMPLES["xml"].text, "db.name", value), "db.name.@lang", value)
        element = ElementTree.fromstring(text).find("name")
        assert (element.text or "", element.attrib, len(element)) == (value, {"lang": value}, 0)


def test_a_faulty_editor_is_caught_before_its_text_is_returned(monkeypatch):
    monkeypatch.setattr(json_format, "_literal", lambda value: f'"{value}"')
    with pytest.raises(EditError, match=r"^a: cannot be changed without"):
        editor("json").set('{"a": "x"}', "a", 'y", "evil": "z')
