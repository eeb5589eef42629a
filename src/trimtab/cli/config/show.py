"""`trimtab config get`, `history` and `explain`."""

import contextlib
import difflib
from collections.abc import Iterable, Sequence

import msgspec

from trimtab import formats
from trimtab.cli import findings, lookup
from trimtab.cli.config import subjects
from trimtab.cli.options import Format
from trimtab.errors import TrimtabError, UsageError
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import changes, engines, masking, overrides, requests
from trimtab.reconfigure import target as targets
from trimtab.reconfigure import values as spelling
from trimtab.reconfigure.api import CONFIGURATION
from trimtab.reconfigure.engines.base import UnavailableError
from trimtab.reconfigure.instance import Instance


class Row(msgspec.Struct, omit_defaults=True):
    """Also the format of `get -o json`."""

    file: str
    name: str
    value: str | None
    override: bool
    live: dict[str, str] = {}  # by pod


async def values(
    client: Client,
    namespace: str | None,
    subject: str,
    names: list[str],
    output: Format | None,
    component: str | None = None,
) -> None:
    reader = lookup.Reader(client, namespace or client.credentials.namespace)
    configuration = await subjects.find(reader, subject, component)
    if configuration["kind"] != CONFIGURATION.name:
        configuration = await subjects.drafted(reader, configuration, None, None)
    target = await targets.resolve(reader, configuration, opted_in=True)
    pinned = {overrides.slot(target, override) for override in overrides.of(target.spec)}
    homes = [(requests.home_of(target, target.files, name), name) for name in names]
    ready = [pod for pod in await target.pods(reader) if pods.is_ready(pod)] if names else []

    rows = []
    for key, text in target.files.items():
        place = target.place(key)
        if (constraint := place.constraint) is None:
            continue
        settings = changes.read(constraint, key, text)
        asked = [constraint.format.canonical(name) for home, name in homes if home == (place.item, place.file)]
        live = {objects.name(pod): await _live(Instance(client, pod, place, [text]), asked) for pod in ready if asked}
        for name in asked if names else [*settings, *(n for k, n in sorted(pinned) if k == key and n not in settings)]:
            change = changes.of(constraint, key, name, None, settings.get(name))
            answers = {pod: change.shown(found[name]) for pod, found in live.items() if name in found}
            if change.new is None and not answers and (key, name) not in pinned:
                raise TrimtabError(
                    f"{name} is not in {place.file}, and no pod knows it; {constraint.did_you_mean(name)}"
                )
            value = None if change.new is None else change.shown(change.new)
            rows.append(Row(place.file, name, value, (key, name) in pinned, answers))
    if output:
        return findings.print_data(rows, output)
    table = [
        [r.file, r.name, "(unset)" if r.value is None else r.value, "yes" if r.override else "", _by_pod(r.live)]
        for r in rows
    ]
    return _print_table(["FILE", "NAME", "VALUE", "OVERRIDE", "LIVE" if names else ""], table)


async def history(
    client: Client, namespace: str | None, subject: str, output: Format | None, component: str | None = None
) -> None:
    configuration = await subjects.stored(
        lookup.Reader(client, namespace or client.credentials.namespace), subject, component
    )
    revisions: list[Object] = dig(configuration, "status", "revisions", default=[])
    if output:
        return findings.print_data(revisions, output)
    live = dig(configuration, "status", "liveRevision")
    table = [
        [
            f"{r['number']}{' (live)' if r['number'] == live else ''}",
            r["startedAt"],
            r["result"],
            " ".join(filter(None, (r["origin"], r.get("by")))),
            r.get("summary") or r.get("message", ""),
        ]
        for r in reversed(revisions)
    ]
    return _print_table(["REVISION", "STARTED", "RESULT", "ORIGIN", "CHANGE"], table)


def explanation(engine: str, name: str, output: Format | None) -> None:
    if engine not in engines.ENGINES:
        raise UsageError(f"there is no engine {engine!r}; use one of {', '.join(engines.ENGINES)}")
    known, catalog = engines.ENGINES[engine], engines.catalog(engine)
    name = formats.named(known.format, known.section).canonical(name)
    if (parameter := catalog.parameters.get(name)) is None:
        near = difflib.get_close_matches(name, catalog.parameters, n=3)
        raise TrimtabError(
            f"{known.title} has no parameter {name}" + (f"; did you mean {' or '.join(near)}?" if near else "")
        )
    rule = parameter.rule
    facts = {
        "name": name,
        "change": "never" if parameter.immutable else "reload" if parameter.dynamic else "restart",
        "type": rule.get("type"),
        "unit": rule.get(spelling.UNIT),
        "range": spelling.allowed_range(rule) if "minimum" in rule else None,
        "choices": rule.get("enum"),
        "default": rule.get("default"),
        "masked": masking.looks_secret(name) or None,
        "source": f"{known.title} {' and '.join(catalog.versions)}; a running server has the last word",
    }
    given = {key: value for key, value in facts.items() if value is not None}
    if output:
        return findings.print_data(given, output)
    shown = {key: ", ".join(value) if isinstance(value, list) else str(value) for key, value in given.items()}
    return _print_table([f"{shown.pop('name')}", ""], ([f"  {key}:", value] for key, value in shown.items()))


async def _live(instance: Instance, names: list[str]) -> dict[str, str]:
    constraint = instance.place.constraint
    with contextlib.suppress(UnavailableError, KubeError):  # the files are still worth showing
        if constraint and constraint.spec.read_back_command:
            return {name: await instance.live(name) for name in names}
        if engine := instance.engine:
            facts = (await engine.survey(names, instance.place.path)).facts
            return {name: spelling.with_unit(f.value, f.rule) for name, f in facts.items() if f.value is not None}
    return {}


def _by_pod(live: dict[str, str]) -> str:
    if len(set(live.values())) == 1:
        return f"{next(iter(live.values()))} on {len(live)} pod{'s' if len(live) > 1 else ''}"
    return ", ".join(f"{pod}: {value}" for pod, value in live.items())


def _print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [heading, *([cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(heading))]
    for line in lines:
        findings.console().print("   ".join(map(str.ljust, line, widths)).rstrip())
