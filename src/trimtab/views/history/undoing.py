"""How to undo an entry. All of this is pure."""

import re

import msgspec

from trimtab.health import rollout
from trimtab.runtime.apply import authors
from trimtab.views.history.entries import Entry

LASTS = "The undo ends with the next edit of the ConfigMap, so revert the commit too."

_RELEASE = re.compile(rf"{authors.HELM}([\w.-]+), revision (\d+)")


class Undo(msgspec.Struct, omit_defaults=True):
    how: str
    command: str = ""
    is_ours: bool = False  # `trimtab undo` does it
    revision: int | None = None  # its `--to`


def of_change(entry: Entry, *, files: int | None, rollout_revision: str, has_template: bool, is_last: bool) -> Undo:
    """`files` is the revision that it replaced, if it changed any. `rollout_revision` is that of the old template."""
    where, is_begun = f"{entry.subject.lower()} -n {entry.namespace}", entry.result in ("Trying", "Spreading")
    if entry.origin == "Baseline":
        return Undo("There is nothing to undo: this is how Trimtab found it.")
    if entry.result in ("Pending", "Waiting", "AwaitingApproval"):
        drop = f"kubectl -n {entry.namespace} delete changes.trimtab.dev {entry.id.partition('/')[2]}"
        if entry.origin == "Request":
            return Undo("It has not begun. To withdraw it, delete the request.", drop)
        return Undo("It has not begun. To withdraw it, revert the edit where it was made.")
    if entry.result == "RollingBack":
        return Undo("Trimtab is undoing it now.")
    if entry.result == "Superseded" or (entry.result in ("Refused", "RolledBack") and not is_last):
        return Undo("There is nothing to undo: a later change has taken its place.")
    if entry.origin == "Secret":
        return Undo("Trimtab keeps no copy of a Secret. Put the earlier value back, and it is tried like any change.")
    if entry.result in ("Refused", "RolledBack") and not has_template:
        source = "" if entry.origin == "Request" else " Correct or revert the edit where it was made."
        return Undo(f"There is nothing to undo: the pods run what they ran before.{source}")
    if entry.subject.partition("/")[0] not in (kind.name for kind in rollout.KINDS):
        return Undo("Apply the earlier spec or ConfigMap again, or revert the commit.")
    later = "" if is_last else " That undoes the later changes too."
    if has_template:
        return _of_template(entry, rollout_revision, later)
    if is_begun:
        return Undo("Call it off, and the pods that have it go back.", f"trimtab undo {where}", is_ours=True)
    if files is None:
        return Undo("It changed no file, or the earlier files are no longer kept, so there is nothing to go back to.")
    how = f"Go back to the files of revision {files}. {LASTS}{later}"
    return Undo(how, f"trimtab undo {where} --to {files}", is_ours=True, revision=files)


def of_run(entry: Entry, commit: str) -> Undo:
    if entry.result == "Running":
        return Undo("A run cannot be undone while it is under way.")
    if entry.result not in ("Applied", "Done", "Failed", "Interrupted"):
        return Undo("There is nothing to undo: this run applied nothing.")
    what = f"the commit {commit[:10]}, or the edit of the spec," if commit else "the edit of the code or the spec"
    return Undo(f"Revert {what} and Trimtab plans the way back. That does not restore the data of deleted resources.")


def _of_template(entry: Entry, rollout_revision: str, later: str) -> Undo:
    if entry.who.startswith((authors.ARGO_CD, authors.FLUX)):
        return Undo(f"Revert the commit in git: the {entry.who} would put any other undo back.")
    if (release := _RELEASE.fullmatch(entry.who)) and int(release[2]) > 1:
        command = f"helm rollback {release[1]} {int(release[2]) - 1} -n {entry.namespace}"
        return Undo(f"Roll the release back, or further if the revision before it had failed too.{later}", command)
    if not rollout_revision:
        return Undo("Apply the earlier pod template again, or revert the commit.")
    command = f"kubectl -n {entry.namespace} rollout undo {entry.subject.lower()} --to-revision={rollout_revision}"
    return Undo(f"Put the earlier pod template back, which brings its files with it.{later}", command)
