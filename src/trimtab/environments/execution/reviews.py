"""A plan as a person reads it: OpenTofu's own text, without secrets and of a bounded size."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Context, Decimal
from typing import Any

import msgspec

from trimtab.environments import api
from trimtab.environments.code.commits import Log
from trimtab.kube.objects import Object, dig

MAX_BYTES = 256 * 1024
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)

_EXACT = Context(prec=200)
_MAX_LINE = 2000  # so that one large value does not push every other resource out
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a value must not redraw the reader's terminal
_CREDENTIALS = ("client_key", "token", "password")


class Review(msgspec.Struct, kw_only=True):
    """It is stored, so a new field needs a default."""

    plan: api.Plan
    text: str = ""
    omitted_lines: int = 0
    shortened_lines: int = 0
    log: Log = msgspec.field(default_factory=Log)


def of(plan: api.Plan, redacted: str, log: Log) -> Review:
    lines = _CONTROL.sub("\N{REPLACEMENT CHARACTER}", redacted.replace("\r\n", "\n")).strip("\n").split("\n")
    shortened = sum(len(line) > _MAX_LINE for line in lines)
    lines = [line if len(line) <= _MAX_LINE else _shortened(line) for line in lines]
    return cut(Review(plan=plan, text="\n".join(lines), shortened_lines=shortened, log=log), MAX_BYTES)


def cut(review: Review, size: int) -> Review:
    """With as many whole lines as fit in `size` bytes."""
    if len(data := review.text.encode()) <= size:
        return review
    text = data[: size + 1].rpartition(b"\n")[0].decode()
    omitted = review.omitted_lines + review.text.count("\n") - text.count("\n")
    return msgspec.structs.replace(review, text=text, omitted_lines=omitted)


def to_hide(secrets: Iterable[str], variables: Mapping[str, Any], env: Mapping[str, str]) -> tuple[str, ...]:
    """The input secrets, and the parts of those that are variables in JSON, which OpenTofu prints one by one."""
    given = [*variables.values(), *(value for name, value in env.items() if name.startswith("TF_VAR_"))]
    found = set(secrets)
    for secret in [secret for secret in found if secret in given]:
        with contextlib.suppress(msgspec.DecodeError):
            found.update(_strings(msgspec.json.decode(secret.removeprefix("\ufeff"))))
        if NUMBER.fullmatch(secret.strip()):  # OpenTofu prints it without the zeros around it
            found.add(f"{Decimal(secret).normalize(_EXACT):f}")
    return tuple(sorted(found))


def sensitive_values(plan: Object) -> Iterator[str]:
    """A provider can copy one to an attribute that is not marked, as terraform_data does to its output."""
    for name, variable in dig(plan, "configuration", "root_module", "variables", default={}).items():
        if variable.get("sensitive"):
            yield from _strings(dig(plan, "variables", name, "value"))
    changes = [entry["change"] for entry in plan.get("resource_changes") or ()]
    for side in ("before", "after"):
        for change in changes:
            if change["actions"] != ["no-op"]:
                yield from _marked(change.get(side), change.get(f"{side}_sensitive"))
        # This output counts as sensitive, whether or not the code says so.
        yield from _strings(dig(plan, "output_changes", "clusters", side), under=_CREDENTIALS)


def _marked(value: Any, marks: Any) -> Iterator[str]:
    if marks is True:
        yield from _strings(value)
    elif isinstance(value, dict) and isinstance(marks, dict):
        for key, inner in marks.items():
            yield from _marked(value.get(key), inner)
    elif isinstance(value, list) and isinstance(marks, list):
        for item, inner in zip(value, marks, strict=False):
            yield from _marked(item, inner)


def _strings(value: Any, under: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, () if key in under else under)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, under)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and not under:
        yield str(value)


def _shortened(line: str) -> str:
    """The end stays, since that is where OpenTofu says what forces a replacement."""
    half = _MAX_LINE // 2
    return f"{line[:half]} [{len(line) - 2 * half} characters cut] {line[-half:]}"
