"""Writing a user's manifest as `kubectl apply --server-side --force-conflicts` does, whatever wrote it before."""

import base64
import contextlib
from typing import Any

import msgspec

from trimtab import features
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import SECRET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import applying
from trimtab.runtime.apply.applying import KUBECTL
from trimtab.runtime.crd import models
from trimtab.views.lookup import NotInstalledError


async def kind_of(discovery: Discovery, obj: Object) -> Kind:
    if kind := await discovery.kind(obj["apiVersion"], obj["kind"]):
        return kind
    if ours := next((r.kind for r in features.RESOURCES if objects.is_of(obj, r.kind)), None):
        raise NotInstalledError(ours)
    raise TrimtabError(f"the cluster does not serve {obj['kind']} of {obj['apiVersion']}. Install its CRD")


async def placed(discovery: Discovery, manifest: Object, namespace: str) -> tuple[Kind, Object]:
    kind = await kind_of(discovery, manifest)
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
    place = {"namespace": objects.namespace(manifest) or namespace} if kind.namespaced else {}
    return kind, manifest | {"metadata": metadata | place}


async def apply(client: Client, kind: Kind, manifest: Object, live: Object | None) -> Object:
    if "name" not in manifest["metadata"]:
        return await client.create(kind, _as_stated(manifest), manager=KUBECTL)
    return await applying.apply(client, kind, _to_send(manifest, live), live, KUBECTL)


async def dry_run(client: Client, kind: Kind, manifest: Object, live: Object | None) -> Object:
    if "name" not in manifest["metadata"]:
        return await client.create(kind, _as_stated(manifest), manager=KUBECTL, dry_run=True)
    result = await applying.send(client, kind, _to_send(manifest, live), KUBECTL, dry_run=True)
    # Taking over the fields of a client-side apply is a write, so here what it would remove is worked out.
    if live and applying.inherited(live, KUBECTL):
        with contextlib.suppress(msgspec.DecodeError):
            last = msgspec.json.decode(objects.annotations(live).get(marks.LAST_APPLIED, ""), type=Object)
            same = {key: manifest[key] for key in ("apiVersion", "kind")} | {"metadata": last.get("metadata") or {}}
            pruned = _without_dropped(result, _as_stated(last | same), _as_stated(manifest))
            if pruned.get("spec") != live.get("spec"):
                pruned["metadata"]["generation"] = live["metadata"].get("generation", 0) + 1
            return dict(pruned)
    return result


def with_data_encoded(obj: Object) -> Object:
    """The API server moves a Secret's `stringData` to `data`, where no apply would ever remove a key of it."""
    texts, data = obj.get("stringData"), dig(obj, "data", default={})
    if not (objects.is_of(obj, SECRET) and isinstance(texts, dict) and isinstance(data, dict)):
        return obj
    encoded = {key: base64.b64encode(models.as_text(text).encode()).decode() for key, text in texts.items()}
    return {key: value for key, value in obj.items() if key != "stringData"} | {"data": data | encoded}


def _as_stated(manifest: Object) -> Object:
    """Without what a saved `kubectl get` has besides."""
    stated = {key: value for key, value in applying.as_written(with_data_encoded(manifest)).items() if key != "status"}
    notes = {key: value for key, value in objects.annotations(stated).items() if key != marks.LAST_APPLIED}
    metadata = {key: value for key, value in stated["metadata"].items() if key != "annotations"}
    return stated | {"metadata": metadata | ({"annotations": notes} if notes else {})}


def _to_send(manifest: Object, live: Object | None) -> Object:
    """With the record from which a later `kubectl apply` learns which fields to remove.

    The API server fills it in, or drops it if it is too large. It repeats the data, so a Secret is not given one.
    """
    stated = _as_stated(manifest)
    if objects.is_of(manifest, SECRET) and not dig(live, "metadata", "annotations", marks.LAST_APPLIED):
        return stated
    notes = objects.annotations(stated) | {marks.LAST_APPLIED: "{}"}
    return stated | {"metadata": stated["metadata"] | {"annotations": notes}}


def _without_dropped(result: Any, last: Any, wanted: Any) -> Any:
    if isinstance(result, dict) and isinstance(last, dict):
        now = wanted if isinstance(wanted, dict) else {}
        kept = {key: _without_dropped(value, last.get(key), now.get(key)) for key, value in result.items()}
        return {k: v for k, v in kept.items() if k in now or k not in last or (isinstance(v, dict) and v)}
    if isinstance(result, list) and isinstance(last, list) and isinstance(wanted, list):
        was, stays = ({dig(item, "name"): item for item in items if dig(item, "name")} for items in (last, wanted))
        named = [(dig(item, "name"), item) for item in result]
        if len(result) > len(wanted) or stays:
            return [_without_dropped(i, was.get(n), stays.get(n)) for n, i in named if n in stays or n not in was]
    return result
