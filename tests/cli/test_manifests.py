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


@given(st.text() | st.sampled_from(["on", "y", "0644", "1e3", "null", "12:30", "2030-01-01", "a \nb", "\n", "#a\n"]))
def test_printed_yaml_reads_back_the_same(text):
    obj = OBJECT | {"data": {"text": text}}
    assert manifests.parse(manifests.as_yaml([obj, obj]).encode(), "f") == [obj, obj]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"a: b\n\tc: d", "f:2: not valid YAML"),
        (b"kind: A\nkind: hunter2", 'f:2: not valid YAML: found duplicate key "kind"$'),
        (b"kind: A", "f: document 1 has no apiVersion"),
        (b"- a", "f: document 1 is not a Kubernetes object"),
        (b"a: b\nc: \xe9", "f:2: is not UTF-8"),
        (b"a: \x00", "f: .*#x0000"),
        (rb'a: "\ud83d"', "f: a string holds half of a UTF-16 pair"),
        (b"a: !!int x", "f: "),
        (b"a: &a [*a]", "f: is nested more than"),
        (b"[" * 5000, "f: is nested more than"),
        (BOMB.encode(), "f: its aliases expand"),
        (b" " * (manifests.MAX_BYTES + 1), "f: is larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_is_refused_with_its_place(data, error):
    with pytest.raises(UsageError, match=error):
        manifests.parse(data, "f")
