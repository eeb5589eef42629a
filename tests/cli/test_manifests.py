import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.errors import UsageError
from trimtab.kube import manifests

OBJECT = {"apiVersion": "v1", "kind": "A", "data": {"text": "é\nb\n"}}
TEXT = "apiVersion: v1\nkind: A\ndata:\n  text: |\n    é\n    b\n"


def value(text):
    return manifests.parse(f"apiVersion: v1\nkind: A\nvalue: {text}".encode(), "f")[0].get("value")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# nothing\n---\n{TEXT}---\n".encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("kind: A", "kind:\tA\t# tabs").encode(),
        TEXT.replace("kind: A", "kind: A\nkind: A").encode(),
        f"\ufeff# one file\n---\n\ufeff{TEXT}\ufeff---\n".encode(),
        f"{TEXT}status: null\n...\n".encode(),
        json.dumps({"apiVersion": "v1", "kind": "AList", "items": [{"data": OBJECT["data"]}]}).encode(),
        json.dumps(OBJECT, indent="\t").encode(),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [OBJECT]}).encode(),
    ],
)
def test_forms_that_people_save(data):
    assert manifests.parse(data, "f") == [OBJECT]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on", True),
        ("0644", 420),
        ("0o644", 420),
        ("089", 89),
        ("0X1F", 31),
        ("0x1ffffffffffffffff", "0x1ffffffffffffffff"),
        ("-.5", -0.5),
        ("1_000", 1000),
        ("12e03", 12000),
        ("1234e56", 1.234e59),
        ("123e4567", "123e4567"),
        ("1.10", 1.1),
        ("1.2.3", "1.2.3"),
        ("._", "._"),
        ("<<", "<<"),
        ("'on'", "on"),
        ("!Ref 1", "1"),
        ('!!int "1"', 1),
        ("!!binary aGk=", "hi"),
        ("a\tb", "a\tb"),
        ("{1.0: a, y: b}", {"1": "a", "true": "b"}),
        ("{a: 2, <<: {a: 1}}", {"a": 1}),
        ("{<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 3}, b: 4}", {"a": 1, "b": 4, "c": 3}),
        ("2030-01-01", "2030-01-01"),
        ("12:30", "12:30"),
        ("=", "="),
        ("1.0", 1),
        ("{a: null, 1: b}", {"1": "b"}),
        ("[&x {a: 1}, {<<: *x, b: 2}]", [{"a": 1}, {"a": 1, "b": 2}]),
    ],
)
def test_values_mean_what_they_mean_to_kubectl(text, expected):
    assert value(text) == expected


def test_only_a_kind_with_items_is_a_list():
    allowed = OBJECT | {"kind": "AllowList"}
    assert manifests.parse(json.dumps(allowed).encode(), "f") == [allowed]
    assert manifests.parse(b"apiVersion: v1\nkind: List\nitems:\n", "f") == []


@given(
    st.text()
    | st.text("0189+-._eExXoO", max_size=5)
    | st.sampled_from(["on", "y", "089", "0o7", "<<", "null", "12:30", "2030-01-01", "a \nb", "\n", "#a\n"])
)
def test_printed_yaml_reads_back_the_same(text):
    obj = OBJECT | {"data": {"text": text, text[:100]: "as a key"}}
    assert manifests.parse(manifests.as_yaml([obj, obj]).encode(), "f") == [obj, obj]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"a: b\n\tc: d", "f:2: not valid YAML"),
        (b"kind: A\nkind: hunter2", 'f:2: the key "kind" is repeated with another value; remove one of them$'),
        (b"a: b\nc: 'd\ne: f\n", "f:2: not valid YAML"),
        (b"a: b\nc: {{ .Values.c }}", "f:2: .*render the template"),
        (b'{\n\t"a": 1\n\t"b": 2\n}', "f:3: not valid JSON"),
        (b'// saved\n{\n  "a": 1\n}', "f:3: .*remove the comment"),
        (b'{\n  "a": 1,\n  // b\n  "b": 2\n}', "f:3: not valid JSON: .*remove the comment"),
        (b'{"kind": "A", "kind": "hunter2"}', 'f: the key "kind" is repeated with another value; remove one of them$'),
        (b"kind: A", "f: document 1 has no apiVersion"),
        (b"- a", "f: document 1 is not a Kubernetes object"),
        (b"a: b\nc: \xe9", "f:2: is not UTF-8"),
        ("a: b".encode("utf-16-le"), "f:1: .*save the file as UTF-8"),
        (b"a: b\nc: \x1b[0m", r"f:2: has the control character U\+001B"),
        (rb'{"a": "\ud83d"}', "f: a string holds half of a UTF-16 pair"),
        (b"a: !!int hunter2", "f:1: this value is no !!int"),
        (b"a: .inf", "f:1: .inf is not a number"),
        (b"a: &a [*a]", "f:1: .*no anchor"),
        (b"[" * 5000, "f:1: is nested more than 100"),
        (b"- " * 102, "f:1: is nested more than 100"),
        (b'{"a":' * 5000, "f: is nested more than 100"),
        (BOMB.encode(), r"f:\d+: its aliases expand to more than 16 MiB"),
        (b"a: &a " + b"x" * 2**20 + b"\nb: [" + b"*a, " * 17 + b"]", "f:2: its aliases expand"),
        (b" " * (manifests.MAX_BYTES + 1), "f: is larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_is_refused_with_its_place(data, error):
    with pytest.raises(UsageError, match=error):
        manifests.parse(data, "f")
