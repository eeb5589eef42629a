"""Whether the programs that Profiles describe can reload an edit, and what their checks say. It changes nothing."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from trimtab.changes import contents
from trimtab.changes.containers import Container, without_secrets
from trimtab.changes.contents import Files
from trimtab.changes.errors import RejectedFilesError
from trimtab.changes.files import differences
from trimtab.changes.history.observation import Observation
from trimtab.changes.targets import mounts
from trimtab.changes.targets.mounts import Mount
from trimtab.kube import references
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.profiles import container
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.plain import reach
from trimtab.profiles.plain.reach import Edit
from trimtab.profiles.plain.server import Plain, Server


@dataclass(slots=True)
class Verdict:
    services: dict[str, str] = field(default_factory=dict)  # by container, the Profile that would reload it
    obstacle: str = ""  # why a reload does not do
    starts_first: bool = False  # a program has no check


@dataclass(frozen=True, slots=True)
class _File:
    mount: Mount
    name: str
    old: bytes | None = None
    new: bytes | None = None


async def of_files(
    observed: Observation, pod: Object | None, files: Files, keys: Collection[str], *, is_checked: bool = True
) -> Verdict:
    """`pod` is the one to ask. Raises RejectedFilesError."""

    def content(version: Files, key: str) -> bytes | None:
        return contents.as_bytes(version[key]) if key in version else None

    target, live = observed.target, observed.live.files
    edited = [
        _File(mount, key.partition("/")[2], content(live, key), content(files, key))
        for key in keys
        for mount in target.mounts
        if key.startswith(f"{mount.source}/")
    ]
    # The files may need what only a new pod has.
    is_checked &= not (observed.has_new_template or observed.rotated)
    try:
        return await _verdict(observed, pod, edited, is_checked=is_checked)
    except RejectedFilesError as error:
        said = differences.redactor_for(target, live, files).text(str(error))
        raise RejectedFilesError(await without_secrets(observed.reader.client, pod, said)) from None


async def of_secrets(observed: Observation, pod: Object | None, titles: Sequence[str]) -> Verdict:
    """Their values are not looked at, so only the first pod's reload checks them."""
    workload, edited = observed.target.workload, []
    as_variables = {each.get("name") for each in references.in_variables(SECRET, observed.target.template["spec"])}
    for kind, _, name in (title.partition("/") for title in titles):
        own = [mount for mount in mounts.secret_mounts(workload) if mount.source == name and kind == SECRET.name]
        secret = await observed.reader.read(SECRET, name) if own and observed.target.plain else None
        if secret is None or name in as_variables:
            return Verdict()
        edited += [_File(mount, key) for mount in own for key in secret.get("data", ())]
    verdict = await _verdict(observed, pod, edited, is_checked=False)
    if any(observed.target.plain[name].spec.reload.by_itself for name in verdict.services):
        return Verdict(obstacle="nothing shows that a program which reloads by itself watches a Secret too")
    return Verdict(verdict.services, verdict.obstacle)


async def _verdict(observed: Observation, pod: Object | None, edited: list[_File], *, is_checked: bool) -> Verdict:
    target, spec = observed.target, observed.target.template["spec"]
    readers = [
        (each, own)
        for each in (*spec["containers"], *spec.get("initContainers", ()))
        if (own := [file for file in edited if file.mount.path_in(each, file.name)])
    ]
    if pod is None or not any(each["name"] in target.plain for each, _ in readers):
        return Verdict()
    verdict = Verdict()
    obstacles = [f"{file.name} is read as a variable" for file in edited if file.mount.is_variable(file.name)]
    for each, own in readers:
        if (profile := target.plain.get(each["name"])) is None:
            obstacles.append(f"container {each['name']} mounts {own[0].name} too, and Trimtab cannot reload it")
            continue
        reader = _Reader(observed, profile, Container(observed.reader.client, pod, each), own)
        try:
            obstacles += await reader.obstacles(is_checked=is_checked)
        except (UnavailableError, KubeError) as error:  # so only a start can tell
            obstacles.append(f"{profile.title} cannot be asked in container {each['name']}: {error}")
        verdict.services[each["name"]] = profile.name
        verdict.starts_first |= profile.spec.reload.by_itself or not profile.spec.check
    if observed.has_new_template:
        obstacles.append("its pod template has changed too")
    verdict.obstacle = next(iter(obstacles), "")
    return verdict


@dataclass(frozen=True, slots=True)
class _Reader:
    """One container, with the edited files that it mounts."""

    observed: Observation
    profile: Plain
    container: Container
    files: list[_File]

    async def obstacles(self, *, is_checked: bool) -> list[str]:
        spec, place = self.profile.spec, self.container.for_profile
        located = {where: file for file in self.files if (where := self._locate(file.mount, file.name))}
        edits = {where: Edit(where.path, file.old, file.new) for where, file in located.items()}
        found = [f"{f.name} is mounted by subPath, so it never changes in a running pod" for f in self._fixed()]
        if (needed := spec.reload.requires_line) and not self._has_line(needed):
            found.append(f"{self.profile.title} reloads only if a line of its files matches {needed}")
        if spec.reload.by_itself:
            rules = (reach.obstacle(spec, edit, where.mount, (), ()) for where, edit in edits.items())
            return [*found, *filter(None, rules)]

        server = await Server.find(self.profile, place, self.container.log)
        roots = reach.roots(spec, server.arguments, dict(self._mounted()))
        staged = {}
        for where, edit in edits.items():
            if why := reach.obstacle(spec, edit, where.mount, place.command, server.arguments):
                found.append(why)
            if container.innermost(where.path, roots) or await server.mentions(roots, where.mount):
                staged[where] = edit
            else:
                found.append(f"{self.profile.title} is not seen to read {posixpath.basename(where.path)}")
        if is_checked and spec.check and staged:
            roots = reach.outermost([*roots, *(where.mount for where in staged)])
            found += await self._check(server, roots, list(staged.values()))
        return found or list(filter(None, [await server.obstacle()]))

    async def _check(self, server: Server, roots: list[str], edits: list[Edit]) -> list[str]:
        """A pod's own files may be an edit already, so the live ones are put in place as well."""
        if not (complaint := await server.complaint(roots, {edit.path: edit.new for edit in edits})):
            return []
        if await server.complaint(roots, {edit.path: edit.old for edit in edits}):
            return [f"the check of {self.profile.title} fails with the live files too, so only a start can tell"]
        raise RejectedFilesError(f"{self.profile.title} refuses it: {complaint}")

    def _fixed(self) -> Iterator[_File]:
        return (f for f in self.files if (found := f.mount.path_in(self.container.spec, f.name)) and not found[1])

    def _has_line(self, pattern: str) -> bool:
        """In the live files, and in the new ones."""
        new = {file.mount.key(file.name): (file.new or b"").decode(errors="replace") for file in self.files}
        live = contents.texts(self.observed.live.files)
        return all(any(re.search(pattern, text, re.MULTILINE) for text in v.values()) for v in (live, live | new))

    def _mounted(self) -> Iterator[tuple[str, str]]:
        target = self.observed.target
        every = [(m, key.partition("/")[2]) for m in target.mounts for key in contents.within(m.source, target.files)]
        every += [(file.mount, file.name) for file in self.files]
        yield from ((where.path, where.mount) for pair in every if (where := self._locate(*pair)))

    def _locate(self, mount: Mount, name: str) -> "_Location | None":
        path, _ = mount.path_in(self.container.spec, name) or ("", False)
        paths = (posixpath.normpath(each["mountPath"]) for each in dig(self.container.spec, "volumeMounts", default=()))
        return _Location(path, container.innermost(path, paths) or path) if path else None


@dataclass(frozen=True, slots=True)
class _Location:
    path: str
    mount: str  # the same, for one that is mounted by subPath
