"""From job files and templates to the work of each step. It reads the source and the vault, never the cluster."""

import copy
import mmap
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trimtab import templates
from trimtab.environments.addons import actions, files, forwarding, functions, hashicorp, jobs, mkv, secrets, waits
from trimtab.environments.addons.failures import UnresolvedError, at
from trimtab.environments.addons.jobs import Apply, Entry, Job, JobFile, Step, Work
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.errors import TrimtabError
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig

_NO_VALUE = "<no value>"  # what Go prints for a missing key
_STAND_IN = "trimtab-stand-in"


class _Get(Mapping[str, Object]):
    """A template's `.Get`, which notices whether it is used."""

    def __init__(self, secrets: Object) -> None:
        self._secrets = secrets
        self._use = mmap.mmap(-1, 1)  # memory that the template's worker process shares

    @property
    def is_used(self) -> bool:
        return bool(self._use[0])

    def __getitem__(self, key: str) -> Object:
        self._use[0] = 1
        return {"secret": self._secrets}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["secret"])

    def __len__(self) -> int:
        return 1


class _AnyData(dict[str, str]):
    """The data of a Secret that has yet to be fetched."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> str:
        return functions.b64enc(_STAND_IN)


@dataclass(frozen=True, slots=True)
class Renderer:
    """Its methods block, and raise RunError."""

    tree: Path
    overrides: Mapping[str, str]
    vault: mkv.Lookup
    transcript: Transcript

    def jobs(self, names: Sequence[str]) -> list[Job]:
        found = [self._job(name) for name in names]
        holders: dict[tuple[str, str], Job] = {}
        for job in found:
            store = job.file.prune.store
            if store.name and (first := holders.setdefault((store.namespace, store.name), job)) is not job:
                raise RunError(f"{job.name}: {first.name} uses the prune.store {store.name} too; give each its own")
        return found

    def work(self, job: Job, step: Step, fetched: Object) -> Work:
        """`fetched` holds Secrets by namespace and name."""
        with at(step.title):
            return self._work(job, step, _Get(fetched))

    def _job(self, name: str) -> Job:
        with at("addons.jobs"):
            source = self._source(Path(name))
            defaults = jobs.one_map(source, name).get("defaults")
            text = self._render(Path(name), source, defaults if isinstance(defaults, dict) else {}, _Get({}))
            content = jobs.one_map(text, name if text == source else f"{name} (as rendered)")
            job = Job(name, Path(name).parent, jobs.decode(content, JobFile, name))
        for key in sorted(content.keys() - set(JobFile.__struct_fields__)):
            self.transcript.note(f"warning: {name}: the key {key} is ignored; a job has steps, defaults and prune")
        store = job.file.prune.store
        if bool(store.name) != bool(store.namespace):
            raise RunError(f"{name}: prune.store needs both a namespace and a name")
        return replace(job, steps=tuple(self._steps(job)))

    def _steps(self, job: Job) -> Iterator[Step]:
        awaited: Object = {}
        for number, entry in enumerate(job.file.steps, 1):
            title = f"{job.name} step {number}"
            with at(title):
                step = _step(title, entry)
            with at(step.title):
                work = self._rehearsal(job, step, awaited)
            # What may have seen a stand-in is never run.
            yield step if awaited else replace(step, work=work)
            if isinstance(work, actions.GetSecret):
                awaited.setdefault(work.namespace, {})[work.name] = {"data": _AnyData()}

    def _rehearsal(self, job: Job, step: Step, awaited: Object) -> Work | None:
        """Render with stand-ins for the Secrets, to find now the faults that do not hang on their content."""
        get = _Get(awaited)
        try:
            return self._work(job, step, get)
        except TrimtabError as error:
            is_unresolved = isinstance(error, UnresolvedError | PassingError) and _STAND_IN not in str(error)
            if is_unresolved or not (awaited and get.is_used):
                raise
            return None

    def _work(self, job: Job, step: Step, get: _Get) -> Work:
        entry = step.entry
        if entry.wait:
            return waits.parse(entry.wait)
        path = job.folder / (entry.tmplt or entry.action)
        source = self._source(path)
        text = self._render(path, source, job.file.defaults | entry.values, get)
        name = os.path.normpath(path) + ("" if text == source else " (as rendered)")
        work = self._apply(text, name, job) if entry.tmplt else self._action(text, name, step)
        if _NO_VALUE not in source and (gap := re.search(rf"^(?![ \t]*#).*{_NO_VALUE}", text, re.MULTILINE)):
            line = text.count("\n", 0, gap.start()) + 1
            problem = f"{name}:{line}: a key is missing, and prints as {_NO_VALUE}"
            if get.is_used or entry.action:
                raise RunError(f"{problem}; check its name, and that an earlier getSecret fetches what .Get reads")
            self.transcript.note(f"warning: {problem}")
        return work

    def _apply(self, text: str, name: str, job: Job) -> Apply:
        labels = {key: str(value) for key, value in job.file.prune.labels.items()}
        found = []
        for document in manifests.documents(functions.as_bytes(text), name):
            obj, where = document.obj, f"{name}: document {document.place[0] + 1}"
            if document.is_definition or not isinstance(own := dig(obj, "metadata", "name"), str) or not own:
                raise RunError(f"{where} needs apiVersion, kind, and a metadata.name that is a string")
            for field, type_, what in (("namespace", str, "a string"), ("labels", dict, "a map")):
                if not isinstance(obj["metadata"].get(field, type_()), type_):
                    raise RunError(f"{where}: metadata.{field} must be {what}")
            if objects.is_of(obj, SECRET):
                with at(where):
                    obj = secrets.normalized(obj)
                self.transcript.redactor.hide_secret(obj)
            if labels:
                obj["metadata"]["labels"] = objects.labels(obj) | labels
            found.append(obj)
        return Apply(found)

    def _action(self, text: str, name: str, step: Step) -> actions.Action:
        content = jobs.one_map(text, name)
        if (model := actions.BY_TYPE.get(str(content.get("type")))) is None:
            raise RunError(f"{name}: type must be one of {', '.join(actions.BY_TYPE)}")
        action = jobs.decode(content, model, name)
        assert isinstance(action, actions.Action)
        with at(name):
            if isinstance(action, actions.GetSecret):
                secrets.check(action)
            else:
                hashicorp.hide(action, self.transcript)
                hashicorp.check(action, step.forward)
        return action

    def _source(self, path: Path) -> str:
        return manifests.decode(files.read(self.tree, path), os.path.normpath(path))

    def _render(self, path: Path, source: str, values: dict[str, Any], get: _Get) -> str:
        near = files.Files(self.tree, path.parent)
        data = {
            "Values": copy.deepcopy(values) | dict(self.overrides),  # Sprig's `set` and `merge` change their argument
            "Get": get,
            "Files": {"Get": near.get, "Glob": near.glob},
        }
        acting = {"vault": self.vault}
        try:
            return templates.render(
                os.path.normpath(path), source, data, functions.ALL, max_chars=manifests.MAX_BYTES, acting=acting
            )
        except PassingError:
            raise
        except RunError as error:  # only a file or the vault raises one
            raise UnresolvedError(f"{os.path.normpath(path)}: {error}") from error


def _step(title: str, entry: Entry) -> Step:
    given = [f"{key}: {value}" for key in ("tmplt", "wait", "action") if (value := getattr(entry, key))]
    if len(given) != 1:
        raise RunError("needs exactly one of tmplt, wait and action; start each step with a dash")
    forward = forwarding.parse(entry.port_forward) if entry.port_forward else None
    return Step(f"{title} ({given[0].strip()})", entry, forward)
