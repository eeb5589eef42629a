"""Reading what the engine says. All of this is pure."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from trimtab.health.verdict import ExcerptLimit
from trimtab.runtime import names
from trimtab.workflows.render import pod, properties

_MANY = 8
_LOST_CONFIG = "SRCFG00014"  # "property is required": also what a race within the engine's reload often ends in
_TRACE = re.compile(r"<pre>(.*?)</?pre>", re.DOTALL)
_FRAME = re.compile(r"^\s+(at |\.\.\. \d+ more|Suppressed: )|^$", re.MULTILINE)
_FAILED_GOAL = re.compile(
    r"^\[ERROR\] Failed to execute goal \S+:generate-code .*? on project [^:]*: (.*)", re.MULTILINE
)
_NOISE = re.compile(
    rf"{re.escape(pod.DEV_ROOT)}/"
    r"|\.\.\d{4}(_\d\d){5}\.\d+/"  # the kubelet's folder for one version of the files
    r"|\b([a-z]\w*\.)+(?=\w+(Exception|Error)\b)"
    r"| -> \[Help 1\]"
)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int  # 0 if there was none
    files: str | None = None  # as `loaded_files` gives
    error: str = ""
    problem: str = "its health report does not name them"


@dataclass(frozen=True, slots=True)
class Answer:
    verdict: Literal["Pending", "Loaded", "Refused", "Unconfirmed"]
    text: str = ""  # the engine's error, which may hold anything; or why there is no confirmation


def conclusion(replies: Sequence[Reply], files: str) -> Answer | None:
    """None if it takes another reply to tell. Pending says that the engine goes on with earlier files."""

    def in_a_row(count: int, holds: Callable[[Reply], object]) -> bool:
        return len(telling) >= count and all(map(holds, telling[-count:]))

    # Between two reloads, what is left of a failed start answers with an error of its own.
    telling = [reply for reply in replies if reply.status < 500 or reply.files is not None or reply.error]
    if not telling or (last := replies[-1]) is not telling[-1]:
        return None
    if last.files == files:
        # Clients that a reload generates can cause a second one. After either, the engine turns requests away for
        # some seconds; any longer is for the probes.
        is_settled = in_a_row(2, lambda r: r == last) if last.status == 200 else in_a_row(_MANY, lambda r: r == last)
        return Answer("Loaded") if is_settled else None
    if last.error:
        # A reload can fail by chance, and the next request starts another. So one failure proves nothing.
        is_repeated = _LOST_CONFIG not in last.error and in_a_row(2, lambda r: r.error == last.error)
        return Answer("Refused", last.error) if is_repeated or in_a_row(_MANY, lambda r: r.error) else None
    if in_a_row(3, lambda r: r.files and r.files != files):
        return Answer("Pending")
    is_another_program = last.status and last.files is None
    if is_another_program or in_a_row(3, lambda r: not (r.files or r.error)):
        return Answer("Unconfirmed", last.problem)
    return None


def loaded_files(report: str) -> str | None:
    """The hash in a health report; empty if it has none. None if this is no health report."""
    try:
        fields = msgspec.json.decode(report, type=dict[str, object])
    except msgspec.DecodeError:
        return None
    return str(fields.get(properties.FILES_FIELD, "")) if "checks" in fields else None


def refusal_in_page(page: str) -> str:
    """The root cause, from the page with which Quarkus answers every request once a start has failed."""
    trace = _TRACE.search(page) if "Error restarting Quarkus" in page else None
    return _root_cause(html.unescape(trace[1])) if trace else ""


def refusal_in_log(log: str) -> str:
    """The container ends if Maven cannot generate clients for the flow, or if Quarkus cannot even serve that page."""
    if found := _FAILED_GOAL.search(log):
        return found[1]
    before, has_given_up, _ = log.partition("Failed to recover after failed start")
    return _root_cause(before) if has_given_up and "\nCaused by: " in before else ""


def _root_cause(trace: str) -> str:
    return _FRAME.split(trace.rpartition("\nCaused by: ")[2], maxsplit=1)[0].strip()


def excerpt(error: str, limit: ExcerptLimit) -> str:
    """An error is often one long line, and the part that helps is at its end."""
    lines = textwrap.wrap(" ".join(_NOISE.sub("", error).split()), limit.line_bytes, break_on_hyphens=False)
    kept = lines if len(lines) <= limit.lines else [f"{lines[0]} ...", *lines[1 - limit.lines :]]
    return "\n".join(names.clipped(line, limit.line_bytes) for line in kept)
