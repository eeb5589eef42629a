"""What must hold for each parser, whatever it is given. A target raises only if it has found a fault."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.formats.support import EXAMPLES, editor
from trimtab import formats, windows
from trimtab.environments.addons import forwarding, waits
from trimtab.errors import TrimtabError
from trimtab.formats import spelling
from trimtab.kube import jsonpath, manifests, quantities
from trimtab.runtime import durations
from trimtab.workloads.apps import fieldpaths

FOLDER = Path(__file__).parents[2] / "examples"
PART = "\x1e"  # between the arguments of a target that takes several

_NOW = datetime(2030, 3, 30, 12, tzinfo=UTC)  # the day before Europe's clocks change
_POD = {"metadata": {"labels": {"a.b/c": "d"}}, "spec": {"containers": [{"name": "a", "ports": [1, None, [2]]}]}}
_RULES = (
    {"type": "integer", "minimum": 1, "x-unit": "8kB"},
    {"type": "number", "maximum": 9, "x-unit": "ms"},
    {"type": "number", "multipleOf": 0.5, "x-unit": "quantity"},
    {"type": "string", "enum": ["on", "off", "a"]},
    {"type": "boolean"},
    {"type": "array", "items": {"type": "integer"}},
)
_FLOW = """\
id: order
version: 1.10
specVersion: "0.8"
start: A
functions: [{name: f, operation: "a.json#f"}]
events: [{name: e, type: t, source: s, kind: consumed}]
errors: [{name: oops, code: "1"}]
timeouts: {workflowExecTimeout: {duration: PT1H, runBefore: C}}
states:
- {name: A, type: switch, dataConditions: [{condition: .a, transition: B}], defaultCondition: {end: true}}
- name: B
  type: operation
  actions: [{functionRef: f, sleep: {before: PT1S}}]
  onErrors: [{errorRef: oops, transition: {nextState: C}}]
  end: {produceEvents: [{eventRef: e}]}
- {name: C, type: event, onEvents: [{eventRefs: [e], actions: []}], end: true}
"""


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]
    seeds: Sequence[str]
    takes_objects: bool = False


def _text(data):
    """As it would come from an object in the cluster."""
    return data.decode(errors="ignore")


def _parts(data, count):
    return [*_text(data).split(PART), *[""] * count][:count]


def config_file(name, data):
    """An edit is refused, or leaves a file that reads."""
    text, parameter, value = _parts(data, 3)
    format_ = editor(name)
    try:
        format_.read(text)
    except formats.FormatError:
        return
    with contextlib.suppress(formats.EditError):
        format_.read(format_.unset(text, parameter))
    with contextlib.suppress(formats.EditError):
        format_.read(format_.set(text, parameter, value))


def manifest(data):
    """What is read can be printed, and reads back the same."""
    try:
        found = manifests.documents(data, "f")
    except TrimtabError:
        return
    objects = [document.obj for document in found if not document.is_definition]
    manifests.nodes(found[0].text if found else "")
    assert manifests.parse(manifests.as_yaml(objects).encode(), "f") == objects
    assert manifests.parse("".join(map(manifests.as_json, objects)).encode(), "f") == objects


def validation(data):
    """All that `trimtab validate` does: the models, the checks and the rendering of every feature."""
    from trimtab.views import validate  # it imports every feature, which is slow to instrument

    with tempfile.NamedTemporaryFile(suffix=".yaml") as file, contextlib.suppress(TrimtabError):
        file.write(data)
        file.flush()
        validate.examine([file.name])


def json_path(data):
    try:
        path = jsonpath.Path.of(_text(data))
    except ValueError:
        return
    path.texts(_POD)


def field_path(data):
    """What is put at a path is found there."""
    with contextlib.suppress(TrimtabError):
        path, obj = fieldpaths.parse(_text(data), "f"), {"spec": {"containers": [{"name": "a"}]}}
        fieldpaths.put(obj, path, "value", "f")
        assert fieldpaths.get(obj, path) == "value"
        fieldpaths.remove(obj, path)


def window(data):
    """A window is open at the time at which it says that it opens."""
    try:
        parsed = windows.Window.parse(_text(data), "f")
    except TrimtabError:
        return
    opens = parsed.opens_at(_NOW)
    assert parsed.opens_at(opens) == opens >= _NOW


def duration(data):
    seconds = durations.seconds(_text(data))
    assert seconds is None or 0 <= seconds < math.inf


def quantity(data):
    amount = quantities.parse(_text(data))
    assert amount is None or (amount.is_finite() and amount >= 0)


def parameter_value(data):
    """Any value can be judged by any rule, and is the same as itself."""
    text = _text(data)
    for rule in _RULES:
        spelling.with_unit(text, rule)
        for format_ in ("postgresql", "ini", "redis", "yaml"):
            spelling.problem(text, rule, format_)
            spelling.same(text, "1.5", rule, format_)
            assert spelling.same(text, text, rule, format_)


def kubectl_flags(data):
    for parse in (waits.parse, forwarding.parse):
        with contextlib.suppress(TrimtabError):
            parse(_text(data))


def _edits(example):
    names = (*example.present, *example.absent)
    return [PART.join((example.text, *edit)) for edit in zip(names, ("1", "a 'b' #", '{"a": [1.5]}') * 9, strict=False)]


def _examples(*patterns):
    return [path.read_text(encoding="utf-8") for pattern in patterns for path in sorted(FOLDER.glob(pattern))]


TARGETS = {name: Target(functools.partial(config_file, name), _edits(EXAMPLES[name])) for name in formats.NAMES} | {
    "manifest": Target(
        manifest,
        [
            *_examples("staging.yaml", "greeting-resources.yaml"),
            "apiVersion: v1\nkind: A\na: &a {b: [on, 0644, 1e3, ~, !!binary aGk=]}\nc: {<<: *a, d: '1'}\n---\n",
            '{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "A", "a": "\\u00e9\\n"}]}',
        ],
    ),
    "validation": Target(
        validation, _examples("hello.yaml", "greeting.yaml", "s*.yaml", "*-cluster.yaml"), takes_objects=True
    ),
    "workflow": Target(validation, [_FLOW], takes_objects=True),
    "jsonpath": Target(json_path, ['.spec.containers[?(@.name=="a")].ports[-1]', r"$.metadata['labels'].a\.b/c[*]"]),
    "field-path": Target(field_path, ["spec.containers[0].image", "metadata.labels['app.oam.dev/name']"]),
    "window": Target(window, ["TZ=Europe/Amsterdam * 20-04 * * FRI-MON", "*/5 2,3 29 FEB ?"]),
    "duration": Target(duration, ["1h30m", "0.5s", "90", "10ms"]),
    "quantity": Target(quantity, ["500m", "1.5Gi", "+1e3", ".5"]),
    "parameter-value": Target(parameter_value, ["64MB", "0x1F", "1.5e3 min", "on", "[1, 2]", "a,off", "1e99", "8192"]),
    "kubectl-flags": Target(
        kubectl_flags,
        [
            "-n web --for condition=Ready=true pod -l app=shop --timeout 90s",
            "--for=jsonpath='{.status.phase}'=Running pod/a -A --all=true",
            "-n vault svc/vault 8200:http --address a",
        ],
    ),
}
