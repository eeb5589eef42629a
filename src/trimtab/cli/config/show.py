"""`trimtab config get`, `history` and `explain`."""

import difflib

from trimtab import redaction
from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.errors import TrimtabError, UsageError
from trimtab.formats import spelling
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.profiles import PROFILES, catalog
from trimtab.views import lookup
from trimtab.views.config import subjects
from trimtab.views.config import values as view


async def values(
    client: Client,
    namespace: str | None,
    subject: str,
    names: list[str],
    output: Format | None,
    component: str | None = None,
) -> None:
    reader = lookup.Reader(client, namespace or client.credentials.namespace)
    guard = await subjects.stored_or_drafted(reader, subject, component, subjects.Hints())
    rows, total = await view.rows(reader, guard, names)
    if output:
        return printing.print_data(rows, output)
    table = [
        [r.file, r.name, "(unset)" if r.value is None else r.value, "yes" if r.override else "", _by_pod(r.live, total)]
        for r in rows
    ]
    return printing.print_table(["FILE", "NAME", "VALUE", "OVERRIDE", "LIVE" if names else ""], table)


async def history(
    client: Client, namespace: str | None, subject: str, output: Format | None, component: str | None = None
) -> None:
    reader = lookup.Reader(client, namespace or client.credentials.namespace)
    revisions, live = await view.history(reader, await subjects.stored(reader, subject, component))
    if output:
        return printing.print_data(revisions, output)
    table = [
        [
            f"{r.number}{' (live)' if r.number == live else ''}",
            objects.format_time(r.started_at),
            r.result,
            " ".join(filter(None, (r.origin, r.by))),
            r.summary or r.message,
        ]
        for r in reversed(revisions)
    ]
    return printing.print_table(["REVISION", "STARTED", "RESULT", "ORIGIN", "CHANGE"], table)


def explanation(engine: str, name: str, output: Format | None) -> None:
    if engine not in PROFILES:
        raise UsageError(f"there is no engine {engine!r}; use one of {', '.join(PROFILES)}")
    known, listed = PROFILES[engine], catalog.of(engine)
    name = known.file_format().canonical(name)
    if (parameter := listed.parameters.get(name)) is None:
        near = difflib.get_close_matches(name, listed.parameters, n=3)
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
        "masked": redaction.is_secret_name(name) or None,
        "source": f"{known.title} {' and '.join(listed.versions)}; a running server has the last word",
    }
    given = {key: value for key, value in facts.items() if value is not None}
    if output:
        return printing.print_data(given, output)
    shown = {key: ", ".join(value) if isinstance(value, list) else str(value) for key, value in given.items()}
    return printing.print_table([f"{shown.pop('name')}", ""], ([f"  {key}:", value] for key, value in shown.items()))


def _by_pod(live: dict[str, str], total: int) -> str:
    count = total if len(live) == total else f"{len(live)} of {total}"
    if len(set(live.values())) == 1:
        return f"{next(iter(live.values()))} on {count} pod{'s' if total > 1 else ''}"
    return ", ".join(f"{pod}: {value}" for pod, value in live.items())
