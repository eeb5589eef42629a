"""Reading API objects, which travel as plain dictionaries."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from trimtab.kube.kinds import Kind

Object = dict[str, Any]
T = TypeVar("T")


class Key(NamedTuple):
    """Names an object of a known kind. The namespace of a cluster-scoped object is empty."""

    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    """The value at `path`, or `default` where the path ends early or in a null."""
    for step in path:
        if not isinstance(obj, dict):
            return default
        obj = obj.get(step)
    return default if obj is None else obj


def name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def namespace(obj: Object) -> str:
    return str(obj["metadata"].get("namespace", ""))


def uid(obj: Object) -> str:
    return str(obj["metadata"].get("uid", ""))


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def json_annotation(obj: Object | None, key: str, type_: type[T]) -> T | None:
    """None if it is missing or is not of that type, since anybody can write an annotation."""
    try:
        return msgspec.json.decode(annotations(obj).get(key, ""), type=type_) if obj else None
    except msgspec.DecodeError:
        return None


def title(obj: Object) -> str:
    """How messages name an object: `Deployment/web`."""
    return f"{obj['kind']}/{name(obj)}"


def group(obj: Object) -> str:
    return str(obj["apiVersion"]).rpartition("/")[0]


def identity(obj: Object) -> tuple[str, str]:
    """What tells the objects of a namespace apart. The version does not: one object is served in several."""
    return group(obj), title(obj)


def is_of(obj: Object, kind: Kind) -> bool:
    """A kind's name is not enough: Knative has a Service too."""
    return (obj["apiVersion"], obj["kind"]) == (kind.api_version, kind.name)


def age(obj: Object) -> tuple[str, str]:
    """Sorts older objects first, and one that is not stored yet last."""
    return obj["metadata"].get("creationTimestamp", "9999"), name(obj)


def is_terminating(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def controller(obj: Object) -> Object | None:
    """The owner reference of the object's controller."""
    return next((ref for ref in obj["metadata"].get("ownerReferences") or () if ref.get("controller")), None)


def is_controlled_by(obj: Object, owner: Object) -> bool:
    ref = controller(obj)
    return ref is not None and ref["uid"] == uid(owner)


def reference(obj: Object) -> Object:
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": name(obj), "uid": uid(obj)}


def condition(obj: Object, type_: str) -> Object:
    """The status condition of that type; empty if there is none."""
    return next((c for c in dig(obj, "status", "conditions", default=()) if c.get("type") == type_), {})


def difference(present: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str | None]:
    """The merge patch from one flat map to another."""
    return {key: wanted.get(key) for key in (*present, *wanted) if present.get(key) != wanted.get(key)}


def without_nulls(value: Any, except_under: Collection[str] = ()) -> Any:
    """In a manifest, a key with nothing after it counts as absent."""
    if isinstance(value, dict):
        given = ((key, item) for key, item in value.items() if item is not None)
        return {key: item if key in except_under else without_nulls(item, except_under) for key, item in given}
    return [without_nulls(item, except_under) for item in value] if isinstance(value, list) else value


def is_newer(version: str, than: str) -> bool:
    """Order two resourceVersions of one kind. False if they cannot be ordered."""
    return version.isdecimal() and than.isdecimal() and int(version) > int(than)


def label_selector(wanted: Object) -> str:
    """The query form of a LabelSelector."""
    forms = {
        "In": "{key} in ({values})",
        "NotIn": "{key} notin ({values})",
        "Exists": "{key}",
        "DoesNotExist": "!{key}",
    }
    terms = [f"{key}={value}" for key, value in (wanted.get("matchLabels") or {}).items()]
    for term in wanted.get("matchExpressions") or ():
        terms.append(forms[term["operator"]].format(key=term["key"], values=",".join(term.get("values") or ())))
    return ",".join(terms)


def matches(obj: Object, selector: Object) -> bool:
    """Whether a LabelSelector selects the object."""
    found = labels(obj)

    def holds(term: Object) -> bool:
        is_in = found.get(term["key"]) in term["values"] if term.get("values") else term["key"] in found
        return is_in == (term["operator"] in ("In", "Exists"))

    exact = selector.get("matchLabels") or {}
    return bool(exact.items() <= found.items()) and all(map(holds, selector.get("matchExpressions") or ()))


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
