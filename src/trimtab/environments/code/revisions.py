"""What each Environment's sources hold now. Git cannot be watched, so they are looked at again from time to time."""

import shutil
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from trimtab import waiting
from trimtab.environments import api
from trimtab.environments.code import git, sources
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.settings import Settings

_FIRST_PAUSE = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class Revision:
    digest: str = ""
    problem: str = ""  # why there is no digest
    is_passing: bool = False


@dataclass(frozen=True, slots=True)
class _Known:
    revision: Revision
    tip: str
    occasion: str
    pause: timedelta
    until: datetime


class Revisions:
    """Keeps digests only. Nothing stays on disk, and what no pass asks for is forgotten."""

    def __init__(self, settings: Settings) -> None:
        self._roots = settings.of(EnvironmentSettings).roots
        self._period = timedelta(seconds=settings.of(EnvironmentSettings).sync_period)
        self._known: dict[str, dict[str, _Known]] = {}  # by the Environment's UID, then by source

    async def of(self, obj: Object, source: api.Source, field: str, now: datetime, main: str | None = None) -> Revision:
        """`main` is the folder of the root module, if the source is Terraform code."""
        key, occasion = names.digest([models.encode(source), field, main]), _occasion(obj)
        last = self._known.get(objects.uid(obj), {}).get(key)
        if last and last.occasion == occasion and now < last.until:
            return last.revision
        try:
            tip, digest = await self._look(source, field, main, last)
            revision, pause = Revision(digest), self._period
        except RunError as error:
            tip, revision = "", Revision(problem=str(error), is_passing=isinstance(error, PassingError))
            pause = min(last.pause * 2 if last and last.revision.problem else _FIRST_PAUSE, self._period)
        self._drop_unused(now)
        self._known.setdefault(objects.uid(obj), {})[key] = _Known(revision, tip, occasion, pause, now + pause)
        return revision

    def next_look(self, obj: Object, now: datetime) -> datetime:
        times = (known.until for known in self._known.get(objects.uid(obj), {}).values() if known.until > now)
        return min(times, default=now + self._period)

    def forget(self, obj: Object) -> None:
        self._known.pop(objects.uid(obj), None)

    async def _look(self, source: api.Source, field: str, main: str | None, last: _Known | None) -> tuple[str, str]:
        folder = await waiting.in_thread(sources.allowed_folder, source, self._roots, field)
        if folder and source.type == "local":
            return "", await waiting.in_thread(sources.digest, folder, source.area, field, main)
        try:
            tip = await git.tip(source)
        except git.GitError as error:
            raise PassingError(f"{field}.{error.field}: {error}") from error
        if last and last.revision.digest and tip == last.tip:
            return tip, last.revision.digest
        scratch = Path(tempfile.mkdtemp(prefix="trimtab-source-"))
        try:
            await sources.fetch(source, scratch / "tree", field, self._roots)
            return tip, await waiting.in_thread(sources.digest, scratch / "tree", source.area, field, main)
        finally:
            await waiting.in_thread(shutil.rmtree, scratch, ignore_errors=True)

    def _drop_unused(self, now: datetime) -> None:
        for uid, known in list(self._known.items()):
            self._known[uid] = {key: entry for key, entry in known.items() if entry.until + self._period > now}
            if not self._known[uid]:
                del self._known[uid]


def _occasion(obj: Object) -> str:
    """A person who edits, approves or asks expects the newest code."""
    notes = objects.annotations(obj)
    return names.digest([obj["metadata"]["generation"], notes.get(marks.RECONCILE_AT), notes.get(marks.APPROVE)])
