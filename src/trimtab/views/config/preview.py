"""What a plan means to the person who is about to carry it out. All of this is pure."""

from collections.abc import Iterator, Sequence

from trimtab import redaction
from trimtab.changes.contents import Files
from trimtab.changes.files import differences
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning.plan import Plan
from trimtab.changes.targets.base import Target
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.views import textdiff
from trimtab.views.textdiff import DiffLine


def diff(observed: Observation, plan: Plan) -> Iterator[tuple[str, list[DiffLine]]]:
    """For each file that changes, a heading and its lines."""
    return between(observed.target, observed.files, plan.revision.files, plan.revision.differences, context=1)


def between(
    target: Target | None, before: Files, after: Files, found: Sequence[differences.Difference], *, context: int
) -> Iterator[tuple[str, list[DiffLine]]]:
    """The target tells the formats of the files that it still has."""
    for key in sorted(before | after):
        texts = [files.get(key, "") for files in (before, after)]
        if texts[0] != texts[1]:
            program = target.place(key).program if target and key.partition("/")[0] in target.sources else None
            old, new = (differences.masked_file(program, text, key) for text in texts)
            hidden = [each.name for each in found if each.key == key and _is_hidden(each)]
            notes = [DiffLine("~", f"{name} changes from {redaction.MASK} to another value") for name in hidden]
            lines = [*textdiff.compare(old, new, context=context), *notes]
            unseen = DiffLine("~", "only a masked value or a line ending changes")
            yield f"ConfigMap/{key.replace('/', ': ')}", lines or [unseen]


def for_git(observed: Observation, plan: Plan) -> Iterator[str]:
    """What makes the change last where a tool writes the ConfigMap."""
    for key in dict.fromkeys(change.key for change in plan.revision.differences):
        name, _, file = key.partition("/")
        if (owner := _owner(observed.target.sources[name].obj)) is None:
            continue
        yield f"{owner} writes the ConfigMap {name}. To make this change last, put it in the source of {file} in git:"
        program = observed.target.place(key).program
        old, new = (
            differences.masked_file(program, f.get(key, ""), key).splitlines()
            for f in (observed.files, plan.revision.files)
        )
        yield from (f"  {line}" for line in new if line not in old)
        for change in (
            change for change in plan.revision.differences if change.key == key and change.name and not change.via
        ):
            if change.new is None:
                yield f"  (remove {change.name})"
            elif _is_hidden(change):
                yield f"  (the new value of {change.name})"


def _is_hidden(change: differences.Difference) -> bool:
    """Whether the masks hide that there is a change at all."""
    return all(value is not None and change.shown(value) == redaction.MASK for value in (change.old, change.new))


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
