"""A Configuration's status as one pass edits it, and the outcome that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.reconfigure import overrides, snapshots
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.configuration import (
    ConfigurationSpec,
    ConfigurationStatus,
    ItemStatus,
    Origin,
    ReconcileDetail,
    Rejection,
    Reverts,
    Revision,
)
from trimtab.reconfigure.situation import Situation
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Target
from trimtab.runtime import borrowed, marks, models, names
from trimtab.runtime.context import Context
from trimtab.runtime.status import PROGRESSING, Outcome, State

KEPT = 10  # revisions with content
_KEPT_WITHOUT_CONTENT = 3  # restarts and refusals

MAX_REVERTS = 3
_REVERT_WINDOW = timedelta(minutes=5)
_OWN_FIELDS = ("revisions", "liveRevision", "writtenRevision", "run", "podsBehind", "rejected", "reverts")


@dataclass(frozen=True, slots=True)
class Ledger:
    context: Context
    status: ConfigurationStatus

    @property
    def latest(self) -> Revision:
        return self.status.revisions[0]

    async def add(self, origin: Origin, snapshot: Snapshot | None) -> Revision:
        """Begin a revision. Its content is stored first, so that the status never names content that is not there."""
        number = self.status.revisions[0].number + 1 if self.status.revisions else 1
        if snapshot:
            await self.context.children.apply([snapshots.secret(self.context.obj, number, snapshot)])
        revision = Revision(number, origin, "Running", self.second, has_content=snapshot is not None)
        everything = (revision, *self.status.revisions)
        kept = {r.number for r in [r for r in everything if r.has_content][:KEPT]}
        kept |= {r.number for r in [r for r in everything if not r.has_content][:_KEPT_WITHOUT_CONTENT]}
        kept |= {self.status.live_revision, self.status.written_revision}
        self.status.revisions = tuple(r for r in everything if r.number in kept)
        return revision

    async def prune(self) -> None:
        kept = {snapshots.secret_name(self.context.obj, revision.number) for revision in self.status.revisions}
        await self.context.children.prune([], spare=lambda secret: objects.name(secret) in kept)

    @property
    def second(self) -> datetime:
        return self.context.now.replace(microsecond=0)

    def rejection(self, origin: Origin, situation: Situation) -> Rejection | None:
        """The one that stands for these very inputs."""
        known = self.status.rejected.get(origin)
        return known if known and known.inputs == _inputs(origin, situation) else None

    def reject(self, origin: Origin, situation: Situation, reason: str, message: str, excerpt: str = "") -> None:
        self.status.rejected[origin] = Rejection(_inputs(origin, situation), reason, message, excerpt)

    def note_revert(self, target: Target) -> str | None:
        """Count that our content was taken out again. If that has become a fight, say with whom."""
        earlier = self.status.reverts.times if self.status.reverts else ()
        times = (*(time for time in earlier if time > self.context.now - _REVERT_WINDOW), self.second)
        self.status.reverts = Reverts(times[-MAX_REVERTS:], last_writer(target).get("manager", "another tool"))
        if len(times) < MAX_REVERTS:
            return None
        return (
            f"{self.status.reverts.by} keeps reverting the ConfigMap {', '.join(target.config_maps)}, so Trimtab has "
            f"stopped writing to it. Put the values in that tool's source, or have it ignore the ConfigMap's data "
            f"and set the annotation {marks.RECONCILE_AT}"
        )

    def outcome(self, spec: ConfigurationSpec, recheck_at: datetime | None = None) -> Outcome:
        status = self.status
        if not self.context.settings.log_excerpts:  # an earlier run, with other settings, may have stored some
            status.revisions = tuple(replace(revision, excerpt="") for revision in status.revisions)
            status.rejected = {origin: replace(found, excerpt="") for origin, found in status.rejected.items()}
        rejected = next(iter(status.rejected.values()), None)
        state, reason, excerpt, phase = State.READY, "Ready", "", "Finished"
        message = f"revision {status.live_revision} is live"
        if status.run:
            state, reason, phase = (
                State.RECONCILING,
                "RollingBack" if status.run.is_failing else PROGRESSING,
                "Upgrading",
            )
            message = f"revision {self.latest.number}: {self.latest.message}"
        elif rejected:
            state, reason, message, excerpt = State.STALLED, rejected.reason, rejected.message, rejected.excerpt
            phase = "MergeFailed" if reason == "Refused" else "FailedAndPause"
        elif status.pods_behind:
            state, reason, phase = State.STALLED, "PodsBehind", "FailedAndPause"
            message = (
                f"{len(status.pods_behind)} of the pods may still run a change that was given up. "
                f"Delete them, or set the annotation {marks.RECONCILE_AT} to have them replaced in turn"
            )
        stored = models.encode(status)
        fields = {name: stored.get(name) for name in _OWN_FIELDS} | {
            "configurationStatus": [models.encode(item) for item in self._items(spec, phase, message)]
        }
        unsupported = () if targets.cluster_of(self.context.obj) else tuple(_not_acted_on(spec))
        return Outcome(state, reason, message, excerpt, fields, unsupported=unsupported, recheck_at=recheck_at)

    def _items(self, spec: ConfigurationSpec, phase: str, message: str) -> Iterator[ItemStatus]:
        generation, latest = str(self.context.obj["metadata"]["generation"]), self.latest
        result = {"Finished": "None", "Upgrading": "Retry"}.get(phase, "Failed")
        done = sum(pod.status == "Succeed" for pod in latest.pods)
        counts = (done, latest.expected) if latest.expected else (-1, -1)
        detail = ReconcileDetail(
            latest.policy or "", result, generation, *counts, message if result == "Failed" else ""
        )
        earlier = {item.name: item.last_done_revision for item in self.status.configuration_status}
        for item in spec.config_item_details:
            last_done = generation if phase == "Finished" else earlier.get(item.name, "")
            yield ItemStatus(item.name, phase, generation, last_done, message, detail)


def last_writer(target: Target) -> Object:
    writers = map(borrowed.last_writer, target.config_maps.values())
    return max(writers, key=lambda entry: entry.get("time", ""), default={})


def _inputs(origin: Origin, situation: Situation) -> str:
    constraints = [source.constraint and source.constraint.version for source in situation.target.sources]
    # Only what is not in force, so that a request for something else does not make a bad override look new.
    unapplied = overrides.of(situation.target.spec) ^ set(situation.written.overrides)
    asked = sorted(map(repr, unapplied)) if origin == "Spec" else situation.target.files
    return names.digest([constraints, asked])


def _not_acted_on(spec: ConfigurationSpec) -> Iterator[str]:
    for index, item in enumerate(spec.config_item_details):
        given = models.encode(item)
        fields: list[str] = [name for name in ("version", "importTemplateRef") if name in given]
        templated = ("templateRef", "defaultMode", "asEnvFrom", "legacyRenderedConfigSpec")
        fields += [f"configSpec.{name}" for name in templated if name in given.get("configSpec", {})]
        for field in fields:
            yield f"spec.configItemDetails[{index}].{field}: without a Cluster, the files are the workload's own"
