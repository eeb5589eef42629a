"""The last pure step for a workload and the traits that are folded into it: check them, and fold."""

import base64
import copy
from collections.abc import Callable, Iterator, Sequence

from trimtab.health import members as health
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET, JOB, SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime.crd import models, schema, shapes
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import kinds
from trimtab.workloads.api import WorkloadSpec
from trimtab.workloads.apps import api, fieldpaths, members
from trimtab.workloads.apps.members import Member, Part
from trimtab.workloads.render import render
from trimtab.workloads.traits import api as trait_api
from trimtab.workloads.traits import autoscaler, canary, folding, volumes
from trimtab.workloads.traits.folding import Traits
from trimtab.workloads.workload import CHILD_KIND, Workload

_SPECS: dict[str, type[models.Model]] = {
    kinds.WORKLOAD.name: WorkloadSpec,
    kinds.SCALER_TRAIT.name: trait_api.ScalerSpec,
    kinds.AUTOSCALER_TRAIT.name: trait_api.AutoscalerSpec,
    kinds.VOLUME_TRAIT.name: trait_api.VolumeSpec,
    kinds.CANARY_TRAIT.name: trait_api.CanarySpec,
    kinds.VOLUME_CLAIM.name: trait_api.VolumeClaimSpec,
}


class _Secret(models.Model):
    data: dict[str, str]
    string_data: dict[str, str]


class _Template(models.Model):
    spec: shapes.Pod | None = None


class _Spec(models.Model):
    """As much of its shape as folding relies on."""

    template: _Template | None = None
    pod_template: Object | None = None


def folded_traits(part: Part) -> list[Member]:
    """Those that are written together with the workload. Any other scaler acts on the workload once it is there."""
    manifest = part.workload.manifest
    is_ours = part.workload.kind == kinds.WORKLOAD
    has_pods = health.has_rollout(manifest) or objects.is_of(manifest, JOB)
    has_count = (
        (health.has_rollout(manifest) and not objects.is_of(manifest, DAEMON_SET))
        or manifest["kind"] == "SonataFlow"
        or dig(manifest, "spec", "replicas") is not None
    )
    folded = []
    for trait in (trait for trait in part.traits if trait.kind in folding.KINDS):
        if is_ours or (has_pods if trait.kind == kinds.VOLUME_TRAIT else has_count):
            folded.append(trait)
        elif trait.kind == kinds.VOLUME_TRAIT:
            raise InvalidError(trait.field, f"a VolumeTrait cannot mount anything in a {manifest['kind']}; remove it")
    if len(scalers := [trait for trait in part.traits if trait.kind == kinds.SCALER_TRAIT]) > 1:
        raise InvalidError(scalers[1].field, f"scales the same workload as {scalers[0].field}; remove one")
    return folded


def without_unknown_fields(member: Member, manifest: Object, unknown: Sequence[str]) -> Object:
    """Upstream's API server drops them, so they are no error, unless a parameter or an input was meant to set one."""
    manifest = copy.deepcopy(manifest) if unknown else manifest
    for text in unknown:
        path = fieldpaths.parse(text, f"{member.field}: {member.title}")
        for wanted, place in member.set_paths.items():
            if wanted[: len(path)] == path:
                raise InvalidError(place, f"a {manifest['kind']} has no field {text}; correct the path")
        fieldpaths.remove(manifest, path)
    return manifest


def finish(
    group: Sequence[tuple[Member, Object]],
    live: Object | None,
    claims: Sequence[api.ClaimEntry],
    *,
    allow_host_paths: bool,
    note: Callable[[str], None],
) -> list[Object]:
    """`group` is a member and the traits to fold into it, each with its data. `live` is the first as it is now."""
    first, *traits = [_checked(member, manifest, note) for member, manifest in group]
    member = group[0][0]
    for trait in traits:
        _point_to_host_paths(trait, claims)
    if (path := next(_host_paths(first, ()), None)) and not allow_host_paths:
        raise InvalidError(f"{member.field}: {member.title} {fieldpaths.spelled(path)}", folding.NO_HOST_PATHS)
    if member.kind != kinds.WORKLOAD and not traits and not (live and folding.ANNOTATION in objects.annotations(live)):
        return [first]

    folded = Traits({objects.title(trait): folding.folded_part(trait) for trait in traits})
    first = copy.deepcopy(first)
    first["metadata"]["annotations"] |= folded.annotation
    with members.within(f"{member.field}: {member.title}"):
        folded.check(allow_host_paths=allow_host_paths)
        if member.kind == kinds.WORKLOAD:
            first["metadata"]["labels"] = _child_kind(folded, live) | first["metadata"]["labels"]
            render(Workload.of(first))
        else:
            models.decode(first.get("spec", {}), _Spec, "spec")
            if isinstance(pod := dig(first, "spec", "template", "spec"), dict):
                first["spec"]["template"]["spec"] = folded.with_volumes(pod, objects.name(first))
            first = folded.with_replicas(first, live)
    return [first, *traits]


def _checked(member: Member, manifest: Object, note: Callable[[str], None]) -> Object:
    """Our own kinds can be checked here. The API server checks the others."""
    place = f"{member.field}: {member.title}"
    if member.kind == SECRET:
        return _with_encoded_data(manifest, place)
    if member.kind == JOB and "ttlSecondsAfterFinished" in manifest.get("spec", {}):
        note(f"{place} spec.ttlSecondsAfterFinished: is left out, as a deleted Job would be made and run again")
        return manifest | {"spec": {k: v for k, v in manifest["spec"].items() if k != "ttlSecondsAfterFinished"}}
    if member.kind not in kinds.MEMBERS:
        return manifest
    model = _SPECS[manifest["kind"]]
    unknown = list(schema.unknown_fields(manifest.get("spec"), schema.of(model), "spec"))
    unknown += [
        f"{key}: unknown field; move it into spec"
        for key in manifest
        if key not in ("apiVersion", "kind", "metadata", "spec", "status")
    ]
    manifest = without_unknown_fields(member, manifest, [text.partition(": ")[0] for text in unknown])
    for text in unknown:
        note(f"{place} {text}")
    with members.within(place):
        spec = models.decode(manifest.get("spec", {}), model, "spec")
        match spec:
            case trait_api.AutoscalerSpec():
                autoscaler.render(manifest, spec, member.reference)
            case trait_api.CanarySpec():
                canary.render(manifest, spec, "")
            case trait_api.VolumeSpec():
                volumes.claims_of_trait(manifest, "any")
            case trait_api.VolumeClaimSpec():
                volumes.claim_of(manifest)
    return {
        key: copy.deepcopy(value) if member.kind == kinds.VOLUME_TRAIT else value
        for key, value in manifest.items()
        if key != "status"
    }


def _with_encoded_data(secret: Object, place: str) -> Object:
    """The API server would quote a value of the wrong type, and would not show an edit of what stringData set."""
    with members.within(place):
        given = models.decode({key: secret.get(key, {}) for key in ("data", "stringData")}, _Secret, "")
    data = given.data | {key: base64.b64encode(text.encode()).decode() for key, text in given.string_data.items()}
    return {key: value for key, value in secret.items() if key != "stringData"} | ({"data": data} if data else {})


def _host_paths(value: object, path: fieldpaths.Path) -> Iterator[fieldpaths.Path]:
    """In the pod specs of any kind, wherever it keeps them."""
    if isinstance(value, dict) and "hostPath" in value and path[-2:-1] == ("volumes",):
        yield (*path, "hostPath")
    for step, inner in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from _host_paths(inner, (*path, step))


def _point_to_host_paths(trait: Object, claims: Sequence[api.ClaimEntry]) -> None:
    on_the_host = {claim.name: claim.host_path for claim in claims if claim.type == "HostPath"}
    for entry in dig(trait, "spec", "volumeList", default=()):
        for path in entry["paths"]:
            if path.get("persistentVolumeClaim") in on_the_host:
                path["hostPath"] = {"path": on_the_host[path.pop("persistentVolumeClaim")]}


def _child_kind(traits: Traits, live: Object | None) -> dict[str, str]:
    """Chosen once, as the early fork does: a later VolumeTrait must not swap a running Deployment for a StatefulSet."""
    if live:
        return {key: value for key, value in objects.labels(live).items() if key == CHILD_KIND}
    return {CHILD_KIND: "StatefulSet"} if traits.has_own_claim else {}
