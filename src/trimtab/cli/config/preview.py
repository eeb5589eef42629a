"""What a plan means to the person who is about to carry it out. All of this is pure."""

import difflib
from collections.abc import Iterator

from rich.text import Text

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.reconfigure import changes, masking
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.situation import Situation

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def diff(situation: Situation, plan: Plan) -> Iterator[Text]:
    for key in sorted(situation.files | plan.snapshot.files):
        texts = [files.get(key, "") for files in (situation.files, plan.snapshot.files)]
        if texts[0] == texts[1]:
            continue
        old, new = (changes.masked_file(situation.target.place(key).constraint, t).splitlines() for t in texts)
        yield Text(f"ConfigMap/{key.replace('/', ': ')}", "bold")
        for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]:
            yield Text(line, _STYLES.get(line[:1], ""))
        for change in plan.snapshot.changes:
            if change.key == key and change.is_secret and None not in (change.old, change.new):
                yield Text(f"~{change.name} changes from {masking.MASK} to another value", "yellow")


def for_git(situation: Situation, plan: Plan) -> Iterator[str]:
    """What makes the change last where a tool writes the ConfigMap."""
    for key in dict.fromkeys(change.key for change in plan.snapshot.changes):
        name, _, file = key.partition("/")
        if (owner := _owner(situation.target.config_maps[name])) is None:
            continue
        yield f"{owner} writes the ConfigMap {name}. To make this change last, put it in the source of {file} in git:"
        constraint = situation.target.place(key).constraint
        old, new = (
            changes.masked_file(constraint, f.get(key, "")).splitlines() for f in (situation.files, plan.snapshot.files)
        )
        yield from (f"  {line}" for line in new if line not in old)
        for change in (change for change in plan.snapshot.changes if change.key == key and change.name):
            if change.new is None:
                yield f"  (remove {change.name})"
            elif change.is_secret and change.old is not None:
                yield f"  (the new value of {change.name})"


def _owner(config_map: Object) -> str | None:
    notes, labels = objects.annotations(config_map), objects.labels(config_map)
    managers = [entry.get("manager", "") for entry in config_map["metadata"].get("managedFields", ())]
    if any("argocd" in word for word in (*notes, *labels, *managers)):
        return "Argo CD"
    if any("toolkit.fluxcd.io" in label for label in labels):
        return "Flux"
    if release := notes.get("meta.helm.sh/release-name"):
        return f"The Helm release {release}"
    return "Helm" if labels.get("app.kubernetes.io/managed-by") == "Helm" else None
