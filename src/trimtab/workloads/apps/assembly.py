"""From an application's spec to its members. Any mistake is found here, before anything is written."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.kube import objects
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import definitions, kinds
from trimtab.workloads.apps import api, fieldpaths, members
from trimtab.workloads.apps.catalog import Catalog, Source
from trimtab.workloads.apps.members import Member, Part
from trimtab.workloads.workload import REVISION

WORKLOAD_TYPE = "workload.oam.dev/type"
TRAIT_TYPE = "trait.oam.dev/type"


@dataclass(frozen=True, slots=True)
class Assembly:
    spec: api.ApplicationSpec
    parts: list[Part]
    claims: list[Member]

    @property
    def members(self) -> list[Member]:
        return [*self.claims, *(member for part in self.parts for member in (part.workload, *part.traits))]


@dataclass(frozen=True, slots=True)
class _Trait:
    member: Member
    definition_name: str
    definition: definitions.TraitDefinitionSpec | None


async def assemble(app: Object, recorded: Sequence[api.WorkloadRecord], catalog: Catalog) -> Assembly:
    """`recorded` is the last status, whose names are kept. Raises InvalidError and StepError."""
    spec = models.decode(app.get("spec", {}), api.ApplicationSpec, "spec")
    parts: list[Part] = []
    for index, entry in enumerate(spec.components):
        parts.append(await _part(app, entry, f"spec.components[{index}]", recorded, catalog))
    assembly = Assembly(spec, parts, list(_claims(app, spec)))

    seen: dict[tuple[str, str], Member] = {}
    for member in assembly.members:
        if (first := seen.setdefault(objects.identity(member.manifest), member)) is not member:
            raise InvalidError(
                member.field, f"makes {member.title}, as {first.field} does; give one another metadata.name"
            )
    return assembly


async def _part(
    app: Object, entry: api.ComponentEntry, at: str, recorded: Sequence[api.WorkloadRecord], catalog: Catalog
) -> Part:
    source = await catalog.source(entry, at)
    labels = {members.COMPONENT: source.component, REVISION: source.revision}
    embedded = source.spec.workload
    if "kind" not in embedded or "apiVersion" not in embedded:
        kind = await catalog.defined_kind(
            kinds.WORKLOAD_DEFINITION, embedded["type"], f"{at}: {source.title} spec.workload.type"
        )
        embedded = _in_full(embedded, "type", kind, WORKLOAD_TYPE, embedded.get("spec"))
    filled, paths = members.with_values(embedded, source.spec, entry, at, source.title)
    place = f"{at}: {source.title} spec.workload"
    _check_is_whole(filled, place)
    manifest = members.as_member(filled, app, labels | {members.ROLE: "WORKLOAD"}, place)
    workload = Member(at, manifest, await catalog.kind(manifest, at), entry.data_inputs, entry.data_outputs, paths)

    traits = [await _trait(app, each, f"{at}.traits[{n}]", labels, catalog) for n, each in enumerate(entry.traits)]
    own_name = objects.name(manifest)
    keeps_history = not own_name and any(trait.definition and trait.definition.revision_enabled for trait in traits)
    earlier = [record for record in recorded if record.component_name == source.component]
    manifest["metadata"]["name"] = own_name or (
        _name_by_revision(source, earlier) if keeps_history else source.component
    )

    mine = [record for record in earlier if members.is_same(record.workload_ref, workload)]
    is_only_use = (
        len(earlier) == 1 and sum(e.get("componentName") == source.component for e in app["spec"]["components"]) == 1
    )
    _name_traits(
        traits, source.component, [objects.name(app), own_name, entry.revision_name], earlier if is_only_use else mine
    )
    for trait in traits:
        if trait.definition and (path := trait.definition.workload_ref_path):
            field = f"{trait.member.field}: TraitDefinition/{trait.definition_name} spec.workloadRefPath"
            fieldpaths.put(trait.member.manifest, fieldpaths.parse(path, field), workload.reference, field)
    return Part(
        source.component, source.revision, workload, [trait.member for trait in traits], entry.scopes, keeps_history
    )


async def _trait(app: Object, entry: api.TraitEntry, at: str, labels: dict[str, str], catalog: Catalog) -> _Trait:
    embedded = entry.trait
    if "kind" not in embedded and isinstance(embedded.get("name"), str):
        defined = await catalog.defined_kind(kinds.TRAIT_DEFINITION, embedded["name"], f"{at}.trait.name")
        embedded = _in_full(embedded, "name", defined, TRAIT_TYPE, embedded.get("properties"))
    _check_is_whole(embedded, f"{at}.trait")
    manifest = members.as_member(embedded, app, labels | {members.ROLE: "TRAIT"}, f"{at}.trait")
    kind = await catalog.kind(manifest, at)

    guess = f"{manifest['kind'].lower()}s.{objects.group(manifest)}"
    name = dig(embedded, "metadata", "labels", TRAIT_TYPE) or (kind.resource if kind else guess)
    definition = await catalog.definition(kinds.TRAIT_DEFINITION, name, definitions.TraitDefinitionSpec)
    if kind in kinds.TRAITS and not (definition and definition.workload_ref_path):  # it cannot work without
        revision_enabled = bool(definition and definition.revision_enabled)
        definition = definitions.TraitDefinitionSpec(
            definitions.DefinitionRef(name), "spec.workloadRef", revision_enabled
        )
    member = Member(
        at, manifest, kind, entry.data_inputs, entry.data_outputs, lacks_definition="" if definition else name
    )
    return _Trait(member, name, definition)


def _in_full(short: Object, key: str, kind: Kind, label: str, spec: object) -> Object:
    metadata = short.get("metadata") if isinstance(short.get("metadata"), dict) else {}
    own_labels = dig(metadata, "labels", default={})
    labels = (
        own_labels | {label: short[key]}
        if isinstance(own_labels, dict) and len(short[key]) <= names.MAX_LABEL
        else own_labels
    )
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": (metadata or {}) | {"labels": labels},
        "spec": spec or {},
    }


def _check_is_whole(embedded: Object, at: str) -> None:
    for key in ("apiVersion", "kind"):
        if not embedded.get(key) or not isinstance(embedded[key], str):
            raise InvalidError(f"{at}.{key}", "is required; add it")
    if not isinstance(embedded.get("spec") or {}, dict):
        raise InvalidError(f"{at}.spec", "expected a map")


def _name_by_revision(source: Source, earlier: Sequence[api.WorkloadRecord]) -> str:
    """A workload that runs already keeps its name until the revision changes."""
    running = (r.workload_ref.name for r in earlier if r.workload_ref and r.component_revision_name == source.revision)
    return next((name for name in running if name == source.component), source.revision)


def _name_traits(traits: list[_Trait], component: str, salt: list[str], earlier: Sequence[api.WorkloadRecord]) -> None:
    taken = {objects.title(trait.member.manifest) for trait in traits}
    for trait in traits:
        metadata, kind = trait.member.manifest["metadata"], trait.member.manifest["kind"]
        if metadata["name"]:
            continue
        recorded = [each.trait_ref.name for record in earlier for each in record.traits if each.trait_ref.kind == kind]
        stem = names.shortened(f"{component}-{trait.definition_name.partition('.')[0]}", names.MAX_LABEL - 9)
        generated = (f"{stem}-{names.digest([salt, number], 8)}" for number in itertools.count())
        metadata["name"] = next(name for name in itertools.chain(recorded, generated) if f"{kind}/{name}" not in taken)
        taken.add(f"{kind}/{metadata['name']}")


def _claims(app: Object, spec: api.ApplicationSpec) -> Iterator[Member]:
    for index, entry in enumerate(spec.volume_claims):
        at, fields = f"spec.volumeClaims[{index}]", models.encode(entry)
        if entry.type == "HostPath":  # it has no claim: the traits that name it mount the path
            if not entry.host_path:
                raise InvalidError(f"{at}.hostPath", "is required for the type HostPath; add it")
            continue
        head = {"apiVersion": kinds.VOLUME_CLAIM.api_version, "kind": kinds.VOLUME_CLAIM.name}
        embedded = head | {"metadata": {"name": fields.pop("name")}, "spec": fields}
        if not entry.name:
            raise InvalidError(f"{at}.name", "is empty; name the claim")
        yield Member(at, members.as_member(embedded, app, {}, at), kinds.VOLUME_CLAIM)
