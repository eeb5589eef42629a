"""An Environment's plan as a person reviews it: the commits, OpenTofu's own text, and what to import."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import msgspec

from trimtab.environments import api
from trimtab.environments.code.commits import Commit, Log
from trimtab.environments.execution import plans, reviews
from trimtab.environments.execution.reviews import Review
from trimtab.environments.results import plans as stored
from trimtab.environments.scheduling import transitions
from trimtab.environments.spec import hcl
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.redaction import HIDDEN
from trimtab.runtime.crd import models

_COMMENT_BYTES = 45_000  # a comment on GitHub takes 65,536 characters, and the lists need the rest
_SHORT = 10
_SIGN = re.compile(r" *(-/\+|\+/-|[-+~]) ")


@dataclass(frozen=True, slots=True)
class Reading:
    environment: str
    review: Review
    ref: str = ""  # of a preview
    is_waiting: bool = False
    without_values: str = ""  # why there is no text
    imports: str = ""

    @property
    def plan(self) -> api.Plan:
        return self.review.plan

    @property
    def title(self) -> str:
        return f"Preview of {self.ref}" if self.ref else f"Plan {self.plan.id}"

    @property
    def holds(self) -> list[str]:
        verb = "would wait" if self.ref else "waits" if self.is_waiting else "needed approval"
        return [f"It {verb}: {reason}." for reason in self.plan.held_because]

    @property
    def gaps(self) -> list[str]:
        """What the text does not show."""
        review, found = self.review, list(filter(None, [self.without_values]))
        if review.omitted_lines:
            found.append(f"The plan was cut: its last {review.omitted_lines} lines are not shown.")
        if review.shortened_lines:
            found.append(f"The plan was cut: {review.shortened_lines} long line(s) lack their middle.")
        return found


async def waiting(client: Client, obj: Object) -> Reading | None:
    record, name = transitions.opened(obj), objects.name(obj)
    if (plan := record.plan) is None:
        return None
    imports = import_blocks(plan.unrecorded)
    try:
        review = stored.find(await _secret(client, obj), plan.run)
        problem = (
            f"Its values are not kept. To plan again: trimtab env reset {name} --step {next(iter(record.steps), '')}"
        )
    except ApiError as error:
        if error.code != 403:
            raise
        review, problem = None, f"Its values are in Secret/{stored.secret_name(name)}, which you may not read."
    if review and review.plan.id == plan.id:
        return Reading(name, review, is_waiting=True, imports=imports)
    bare = Review(plan=plan, log=Log(Commit(plan.commit) if plan.commit else None))
    return Reading(name, bare, is_waiting=True, without_values=problem, imports=imports)


async def of_run(client: Client, obj: Object, number: int) -> Reading:
    name = objects.name(obj)
    run = next((each for each in transitions.opened(obj).history if each.number == number), None)
    if run is None or (review := stored.find(await _secret(client, obj), number)) is None:
        raise TrimtabError(f"{objects.title(obj)} keeps no plan of run {number}. See `trimtab env history {name}`")
    return Reading(name, review, ref=run.ref)


def import_blocks(resources: Iterable[api.Creation]) -> str:
    """HCL to add to the root module. What cannot be a block is a comment that says what to do."""
    blocks = []
    for each in resources:
        lines = []
        which = f" Its id is {hcl.dumps(each.id).strip()}." if each.id else ""
        if each.left_the_code:
            blocks.append(
                f"# {each.address} was {each.progress.lower()}, and is not in the code. Delete it if it exists.{which}"
            )
            continue
        if each.leaves is not None:
            old = f", whose id is {hcl.dumps(each.leaves).strip()}," if each.leaves else ""
            lines.append(
                f"# The earlier {each.address}{old} may still exist. If you import the new one, delete that by hand."
            )
        if each.replaces:
            lines.append(
                f"# The state still has the earlier {each.address}. Before an import, run `tofu state rm` on it."
            )
        if each.id and HIDDEN not in each.address and not each.address.endswith("..."):
            lines += ["import {", f"  to = {each.address}", f"  id = {hcl.dumps(each.id).strip()}", "}"]
        elif each.progress == "Made":
            lines.append(f"# {each.address} was made. Look up its id and import it, or delete it.")
        else:
            lines.append(f"# {each.address} was begun. If it exists, import it or delete it.")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def commit_lines(log: Log) -> Iterator[str]:
    if log.head is None:
        return
    yield f"Commit {_commit(log.head)}"
    if log.base == log.head.id:
        yield "It is the commit that was last applied."
    elif log.base and log.since is None:
        yield f"The repository no longer has {log.base[:_SHORT]}, which was last applied."
    elif log.base and not log.since:
        yield f"It is older than {log.base[:_SHORT]}, which was last applied."
    elif log.since:
        yield f"Commits since {log.base[:_SHORT]}, which was last applied:"
        yield from (f"  {_commit(each)}" for each in log.since)
        yield from ["  and more"] * log.has_more


def change_lines(plan: api.Plan) -> Iterator[str]:
    signs = {"delete": "-", "replace": "-/+", "update": "~", "create": "+"}
    for change in plan.changes:
        cause = f"  ({', '.join(change.attributes)})" if change.attributes else ""
        yield f"{signs.get(change.action, ''):>4} {change.action:7} {change.address}{cause}"
    if plan.omitted:
        yield f"     and {plan.omitted} more"


def sign_of(line: str) -> str:
    """That of a line of a plan, with - for a replacement. Empty if it changes nothing."""
    sign = _SIGN.match(line)
    return "" if sign is None else "-" if "/" in sign[1] else sign[1]


def as_data(reading: Reading) -> Object:
    review = reading.review
    more = {"ref": reading.ref, "text": review.text, "gaps": reading.gaps, "imports": reading.imports}
    more["commits"] = msgspec.to_builtins(review.log.since)
    return models.encode(review.plan) | {key: value for key, value in more.items() if value}


def as_markdown(reading: Reading) -> str:
    """All text from the code and from git is in code spans or fences, where it can neither link nor mention."""
    reading = replace(reading, review=reviews.cut(reading.review, _COMMENT_BYTES))
    plan, review = reading.plan, reading.review
    what = f"Preview of {_span(reading.ref)}" if reading.ref else f"Plan {_span(plan.id)}"
    parts = [f"### {what} for {_span(reading.environment)}", f"**{plans.counts(plan)}**"]
    parts += [_fenced("\n".join([*commit_lines(review.log), *reading.holds]), "text")]
    parts += [_fenced("\n".join(change_lines(plan)), "text")]
    # A diff is coloured by a line's first character.
    parts += [_fenced(re.sub(r"(?m)^( +)([-+]|~)(?= )", lambda m: m[2].replace("~", "!") + m[1], review.text), "diff")]
    parts += [*(f"> {gap}" for gap in reading.gaps), _fenced(reading.imports, "hcl")]
    return "\n\n".join(filter(None, parts)) + "\n"


async def _secret(client: Client, obj: Object) -> Object | None:
    return await client.get(SECRET, objects.namespace(obj), stored.secret_name(objects.name(obj)))


def _commit(commit: Commit) -> str:
    return " ".join(filter(None, (commit.id[:_SHORT], commit.subject, commit.author and f"({commit.author})")))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def _fenced(text: str, language: str) -> str:
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}" if text else ""
