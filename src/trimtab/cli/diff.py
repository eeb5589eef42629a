"""`trimtab diff`."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import typer
from rich.text import Text

from trimtab.cli import costs, findings, offline
from trimtab.cli.forecast import Change, Forecast
from trimtab.cli.offline import Examined
from trimtab.cli.options import Format
from trimtab.cli.redaction import Redactor
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import manifests, objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object
from trimtab.runtime import applying, marks
from trimtab.runtime.failures import StepError
from trimtab.runtime.preview import Cost

_STYLES = {"+": "green", "-": "red", "@": "dim"}
_SIGNS = {"create": "+", "update": "~", "delete": "-", "none": "="}
# Bookkeeping that changes along with what matters.
_NOISE = re.compile(
    rf"{marks.PREFIX}(applied|managed|owner|rendering)|app\.oam\.dev/generation|deployment\.kubernetes\.io/.*"
)


class Entry(msgspec.Struct, omit_defaults=True):
    """Also the format of `diff -o json`."""

    kind: str
    namespace: str
    name: str
    action: str
    owner: str = ""
    diff: str = ""
    costs: list[Cost] = []
    remarks: list[str] = []
    error: str = ""


async def show(
    client: Client, found: list[Examined], namespace: str, output: Format | None, dev_image: str | None
) -> int:
    """Print what would change, and return the exit code."""
    forecast = await forecast_of(client, found, namespace, dev_image)
    await forecast.unfold()
    redactor = await forecast.redactor()
    entries = [entry for root in forecast.roots for entry in _entries(root, "", redactor)]
    if output:
        findings.print_data(entries, output)
    else:
        findings.console().print(Text("\n").join(_lines(entries)))
    if any(entry.error for entry in entries):
        return 2
    return 1 if any(entry.action != "none" or entry.costs for entry in entries) else 0


async def forecast_of(client: Client, found: list[Examined], namespace: str, dev_image: str | None = None) -> Forecast:
    """Raises UsageError, after naming them, if the API server would refuse any of the objects."""
    forecast = Forecast(client, dev_image)
    for examined in offline.in_order(found):
        if examined.is_valid and not examined.is_whole:
            needs = "a name, whole owner references, and every label, annotation and data value as a string"
            examined.add(offline.ERROR, f"metadata: needs {needs}")
        try:
            if examined.is_valid:
                await forecast.give(examined.obj, namespace)
        except ApiError as error:
            said = Redactor(each.obj for each in found).message(str(error))
            examined.add(offline.ERROR, f"{error.fields[0]}: {said}" if error.fields else f"{said}{error.advice}")
        except TrimtabError as error:
            if type(error) is not TrimtabError:
                raise
            examined.add(offline.ERROR, f"kind: {error}")
    if errors := [problem for examined in found for problem in examined.problems if problem.severity == offline.ERROR]:
        typer.echo("\n".join(map(str, errors)), err=True)
        raise UsageError("nothing was changed")
    return forecast


def _entries(change: Change, owner: str, redactor: Redactor) -> Iterator[Entry]:
    obj = change.obj
    old, new = (_shown(each, redactor, is_given=change.is_given) for each in (change.before, change.after))
    action = "create" if not old else "delete" if not new else "none" if old == new else "update"
    entry = Entry(obj["kind"], objects.namespace(obj), objects.name(obj), action, owner, costs=costs.of(change))
    if action == "update":
        entry.diff = "\n".join(list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:])
    entry.remarks = list(map(redactor.message, change.preview.remarks))
    if error := change.error:
        said = redactor.message(error.cause if isinstance(error, StepError) else str(error))
        entry.error, entry.remarks = (said, entry.remarks) if offline.is_refusal(error) else ("", [said])
    below = [each for child in change.children for each in _entries(child, objects.title(obj), redactor)]
    if action != "none" or entry.costs or entry.error or below or (entry.remarks and not owner):
        yield entry
    yield from below


def _shown(obj: Object | None, redactor: Redactor, *, is_given: bool) -> list[str]:
    if obj is None:
        return []
    plain = applying.content(obj)
    if not is_given:
        plain["metadata"].pop("ownerReferences", None)
    return manifests.as_yaml([redactor.value(_quiet(plain))]).splitlines()


def _quiet(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: _quiet(item) for key, item in value.items() if item is not None and not _NOISE.fullmatch(key)}
    return {key: kept[key] for key in sorted(kept) if kept[key] != {} or key not in ("labels", "annotations")}


def _lines(entries: list[Entry]) -> Iterator[Text]:
    for entry in entries:
        sign, of = _SIGNS[entry.action], f"  (of {entry.owner})" if entry.owner else ""
        yield Text.assemble((f"{sign} {entry.kind}/{entry.name}", f"bold {_STYLES.get(sign, '')}"), (of, "dim"))
        for line in entry.diff.splitlines():
            if not line.startswith("@@"):
                yield Text(f"    {line}", _STYLES.get(line[:1], ""))
            elif not entry.diff.startswith(line):
                yield Text("     ...", "dim")
        yield from (Text(f"    note: {remark}", "yellow") for remark in entry.remarks)
        if entry.error:
            yield Text(f"    error: {entry.error}", "red")
    every_cost = [cost for entry in entries for cost in entry.costs]
    if any(entry.error for entry in entries):
        yield Text("\nThe change cannot be carried out.", "bold red")
    elif every_cost:
        yield Text("\nCost:", "bold")
        yield from (Text(f"  {cost.type + ':':9}{cost.message}") for cost in every_cost)
    elif any(entry.action != "none" for entry in entries):
        doubt = ", but see the notes" if any(entry.remarks for entry in entries) else ""
        yield Text(f"\nCost: no disruption{doubt}.", "bold")
    else:
        yield Text("No difference.")
