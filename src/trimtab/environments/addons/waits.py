"""The `wait` step, which takes the flags of `kubectl wait`."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from trimtab.environments.addons import flags, watching
from trimtab.environments.addons.target import Target
from trimtab.environments.transcript import Transcript
from trimtab.kube import jsonpath, objects
from trimtab.kube.client import Query
from trimtab.kube.objects import Object, dig
from trimtab.runtime import durations

Check = Callable[[Object], str]  # what the object lacks, or nothing

_WEEK = 7 * 24 * 3600  # what kubectl takes a negative timeout for


@dataclass(frozen=True, slots=True)
class Wait:
    subjects: tuple[tuple[str, str], ...]  # a type, and a name unless the selectors choose
    namespace: str | None  # None for all of them, empty for the default one
    labels: str
    fields: str
    checks: tuple[Check, ...]
    until_gone: bool
    seconds: float


def parse(text: str) -> Wait:
    parser = flags.Parser("wait", "-n web --for condition=Ready pod -l app=shop")
    parser.add_argument("--for", dest="goals", action="append", required=True)
    parser.add_argument("-l", "--selector", default="")
    parser.add_argument("--field-selector", default="")
    parser.add_argument("--timeout", default="10m")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("-A", "--all-namespaces", action="store_true")
    given = parser.read(re.sub(r"(--all(?:-namespaces)?)=true\b", r"\1", text))
    try:
        return Wait(
            _subjects(given.words, is_selected=bool(given.all or given.selector or given.field_selector)),
            None if given.all_namespaces else given.namespace,
            given.selector,
            given.field_selector,
            tuple(_check(goal) for goal in given.goals if goal.lower() not in ("create", "delete")),
            "delete" in map(str.lower, given.goals),
            _seconds(given.timeout),
        )
    except ValueError as error:
        parser.error(str(error))


async def wait(spec: Wait, target: Target, transcript: Transcript) -> None:
    deadline = time.monotonic() + spec.seconds
    for word, name in spec.subjects:
        kind = await target.kind_named(word)
        namespace = None if spec.namespace is None or not kind.namespaced else spec.namespace or target.namespace
        query = watching.named(kind, namespace, name) if name else Query(kind, namespace, spec.labels, spec.fields)
        selectors = " ".join(filter(None, (name, spec.labels, spec.fields, namespace and f"in {namespace}")))
        lack = _remaining() if spec.until_gone else _unmet(spec.checks, f"there is no {kind.name} {selectors}".strip())
        await watching.until(target.client, query, lack, max(0, round(deadline - time.monotonic(), 1)), transcript)


def _unmet(checks: tuple[Check, ...], if_none: str) -> Callable[[list[Object]], str]:
    def lack(found: list[Object]) -> str:
        problems = (f"{objects.title(obj)} {problem}" for obj in found for check in checks if (problem := check(obj)))
        return next(problems, "") if found else if_none

    return lack


def _remaining() -> Callable[[list[Object]], str]:
    """Only the objects that were there at first count: a controller may replace them."""
    first: set[str] = set()

    def lack(found: list[Object]) -> str:
        if not first:
            first.update(map(objects.uid, found))
        return next((f"{objects.title(obj)} still exists" for obj in found if objects.uid(obj) in first), "")

    return lack


def _subjects(words: list[str], *, is_selected: bool) -> tuple[tuple[str, str], ...]:
    if not words:
        raise ValueError("it names no type of object")
    if any("/" in word for word in words):
        if not all(re.fullmatch(r"[^/]+/[^/]+", word) for word in words):
            raise ValueError("if one object is given as TYPE/NAME, all must be")
        subjects = [(word.partition("/")[0], word.partition("/")[2]) for word in words]
    else:
        subjects = [(type_, name) for type_ in words[0].split(",") for name in words[1:] or [""]]
    if bool(subjects[0][1]) == is_selected:
        raise ValueError("give either names, or one of -l, --field-selector and --all")
    return tuple(subjects)


def _check(goal: str) -> Check:
    if found := re.fullmatch(r"(?i:condition)=([^=]+)(?:=(.+))?", goal):
        return _condition(found[1], found[2] or "True")
    if found := re.fullmatch(r"jsonpath=(?:\{(.+?)\}|((?:[^={]|==)+))(?:=(.+))?", goal):
        return _field(found[1] or found[2], found[3])
    raise ValueError(f"--for {goal} is none of create, delete, condition=TYPE[=STATUS] and jsonpath={{PATH}}[=VALUE]")


def _condition(type_: str, status: str) -> Check:
    def check(obj: Object) -> str:
        conditions = dig(obj, "status", "conditions", default=())
        found = next((c for c in conditions if str(dig(c, "type")).lower() == type_.lower()), None)
        if found is None:
            return f"has no condition {type_}"
        observed = found.get("observedGeneration", obj["status"].get("observedGeneration"))
        if isinstance(observed, int) and observed < obj["metadata"].get("generation", 0):
            return "has a status that is older than its spec"
        if str(found.get("status")).lower() == status.lower():
            return ""
        why = found.get("message") or found.get("reason")
        return f"has {type_}={found.get('status')}" + (f": {why}" if why else "")

    return check


def _field(text: str, value: str | None) -> Check:
    path = jsonpath.Path.of(text)

    def check(obj: Object) -> str:
        if not (found := path.texts(obj)):
            return f"has no {text}"
        # What was found is not quoted: the object may be a Secret.
        return "" if value is None or all(item.strip() == value for item in found) else f"lacks {text}={value}"

    return check


def _seconds(text: str) -> float:
    seconds = durations.seconds(text.removeprefix("-"))
    if seconds is None or (seconds and not text[-1].isalpha()):
        raise ValueError(f"--timeout {text} is not a duration such as 90s or 5m")
    return _WEEK if text.startswith("-") else seconds
