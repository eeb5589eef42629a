"""Beginning a history: what the pods run now counts as live. No pod is touched."""

import dataclasses

from trimtab.changes import isolation
from trimtab.changes.contents import Files
from trimtab.changes.controller import recovery
from trimtab.changes.copies.pods import Pods
from trimtab.changes.errors import INVALID_TARGET, RefusedError
from trimtab.changes.history import events
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.sources import configmap, template
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.runtime.failures import StepError


def has_webhook(writer: Writer, observed: Observation) -> bool:
    is_served = writer.context.settings.admits(writer.store.namespace)
    return is_served and observed.guard.isolates(observed.target) is not None


async def take(writer: Writer, observed: Observation, pods: Pods) -> None:
    history, target = writer.history, observed.target
    try:
        await observed.guard.check_exclusive(writer.context.client, target, may_share=has_webhook(writer, observed))
    except RefusedError as error:  # nothing that we watch tells when that ends
        raise StepError("cannot use the target", str(error), reason=INVALID_TARGET, stalled=True, retry=True) from None
    revision = observed.written
    if not history.changes and (left := await recovery.after_lost_history(writer, observed)):
        revision = Revision(left.sources, left.base, left.files, left.overrides)
    if (files := await _in_copies(observed, pods, revision.files)) != revision.files:
        revision = dataclasses.replace(revision, base=files, files=files)
    for origin in list(history.rejected):
        writer.withdraw(origin, "the workload has other files now")
    change = writer.draft("Baseline")
    history.live = history.written = change.number
    history.secrets, history.template, history.templates = observed.secrets, "", {}
    writer.advance(change, events.Found(await writer.keep(revision, change.number)))


async def follow_webhook(writer: Writer, observed: Observation) -> bool:
    """Templates are followed only while there is one. Returns whether it has come or gone."""
    history = writer.history
    is_handed_over = (history.template == template.ANY) != rollout.is_left_to_us(observed.target.workload)
    if has_webhook(writer, observed) == bool(history.template) and not (history.template and is_handed_over):
        return False
    if history.template:
        history.template, history.templates, history.obstacle = "", {}, None
        writer.withdraw("Template", "there is no webhook")
        return True
    history.template = template.wanted_by(observed.target.workload)
    pods = await Pods.of(observed)
    for digest in dict.fromkeys((*pods.templates.values(), history.template)):
        history.prove(digest, pods.holders(digest))
    return True


async def _in_copies(observed: Observation, pods: Pods, files: Files) -> Files:
    """An earlier guard may have kept an edit from the pods. It is then an edit for this one too."""
    witness = next(filter(health.is_ready, reversed(pods.released)), None)
    for source, name in isolation.copies(witness).items() if witness else ():
        copy = await observed.reader.client.get(CONFIG_MAP, objects.namespace(observed.target.workload), name)
        if copy and source in observed.target.sources:
            files = {key: content for key, content in files.items() if not key.startswith(f"{source}/")}
            files |= configmap.ConfigMap(copy | {"metadata": {"name": source}}).files
    return files
