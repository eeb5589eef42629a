"""What the commands say about one object, and how they print it."""

from typing import Any

import msgspec
import typer
from rich.console import Console
from rich.text import Text

from trimtab.cli.options import Format
from trimtab.kube import manifests, objects
from trimtab.kube.objects import Object
from trimtab.runtime import status
from trimtab.runtime.status import State

UNKNOWN = "Unknown"

_WARNING = (
    "FlowValid",
    "Discovered",
    "Drifted",
    "ScalingActive",
)  # conditions that have a message only when something is amiss
_STYLES = {State.READY.value: "green", State.RECONCILING.value: "yellow", State.STALLED.value: "red"}


class Finding(msgspec.Struct, omit_defaults=True):
    """Also the format of `-o json`."""

    kind: str
    namespace: str
    name: str
    state: str = ""
    reason: str = ""
    message: str = ""
    fix: str = ""
    excerpt: str = ""
    unsupported: str = ""
    warnings: list[str] = []
    children: list["Finding"] = []

    @classmethod
    def about(cls, obj: Object, **fields: Any) -> "Finding":
        return cls(obj["kind"], objects.namespace(obj), objects.name(obj), **fields)

    def headline(self, *, with_namespace: bool = False) -> Text:
        text = Text(f"{self.namespace}/" if with_namespace else "")
        text.append(f"{self.kind}/{self.name}", "bold")
        if self.state:
            reason = f" ({self.reason})" if self.reason not in ("", self.state) else ""
            text.append(f"  {self.state}{reason}", _STYLES.get(self.state, "dim"))
        return text


def from_status(obj: Object) -> Finding:
    """What the operator has recorded about one of our objects."""
    ready = objects.condition(obj, "Ready")
    if objects.is_terminating(obj) and ready.get("status") != "False":
        return Finding.about(obj, state=State.RECONCILING.value, reason="Terminating", message="it is being deleted")
    if ready.get("reason") != status.SUSPENDED and not status.is_current(obj):
        message = "the operator has yet to act on this spec. If that lasts, check that `trimtab run` is running"
        return Finding.about(obj, state=UNKNOWN, reason="NotObserved", message=message)
    state = next((s.value for s in State if objects.condition(obj, s.value).get("status") == "True"), UNKNOWN)
    message, _, excerpt = ready.get("message", "").partition(f"\n{status.EXCERPT_HEADING}\n")
    unsupported = objects.condition(obj, "Unsupported").get("message", "")
    reason = ready.get("reason", "")
    warnings = [line for type_ in _WARNING for line in objects.condition(obj, type_).get("message", "").splitlines()]
    return Finding.about(
        obj, state=state, reason=reason, message=message, excerpt=excerpt, unsupported=unsupported, warnings=warnings
    )


def console() -> Console:
    # Messages hold users' text: it is never markup, and never wrapped, so that it can be searched.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_data(value: object, output: Format) -> None:
    plain = msgspec.to_builtins(value)
    typer.echo(manifests.as_json(plain) if output is Format.JSON else manifests.as_yaml([plain]), nl=False)
