"""The cluster that addons go to, and what one run has done to it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from trimtab.environments.errors import PassingError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CRD, NAMESPACE, Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime.apply import applying

# Not the operator's own name: a job may apply an object that the operator acts on too.
_MANAGER = "trimtab-addons"

# The API server takes a moment to act on a CRD or a new namespace, and no watch tells when it has.
SETTLING_SECONDS = 15
_PAUSE = 0.1


class Identity(NamedTuple):
    """The same object has one identity in all versions of its kind."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Identity":
        return cls(obj["apiVersion"].rpartition("/")[0], obj["kind"], *Key.of(obj))

    def __str__(self) -> str:
        return f"{self.kind} {Key(self.namespace, self.name)}"


class Target:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.discovery = Discovery(client)
        self.namespace = client.credentials.namespace
        self.deleted = 0
        # Each object as the run found it and as it left it, so that one that is applied twice counts once.
        self._before: dict[Identity, Object | None] = {}
        self._after: dict[Identity, Object] = {}
        self._settled_at = 0.0

    @property
    def added(self) -> int:
        return sum(before is None for before in self._before.values())

    @property
    def changed(self) -> int:
        return sum(_differs(before, self._after[key]) for key, before in self._before.items() if before)

    async def kind_named(self, word: str) -> Kind:
        return await self._served(lambda: self.discovery.named(word), word)

    async def placed(self, manifest: Object) -> tuple[Kind, Object]:
        """The manifest's kind, and the manifest with a namespace exactly if that kind has one."""
        version, name = manifest["apiVersion"], manifest["kind"]
        kind = await self._served(lambda: self.discovery.kind(version, name), f"{name} in {version}")
        metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
        if kind.namespaced:
            metadata["namespace"] = objects.namespace(manifest) or self.namespace
        return kind, manifest | {"metadata": metadata}

    async def apply(self, kind: Kind, manifest: Object) -> str:
        """Apply a placed manifest, and say what came of it."""
        before, after = await self.write(kind, manifest)
        self._before.setdefault(Identity.of(after), before)
        self._after[Identity.of(after)] = after
        verb = "created" if before is None else "configured" if _differs(before, after) else "unchanged"
        if kind == CRD and verb != "unchanged":
            self._settled_at = time.monotonic() + SETTLING_SECONDS
        return verb

    async def write(self, kind: Kind, manifest: Object) -> tuple[Object | None, Object]:
        """The same without counting. It returns the object before and after."""
        deadline = time.monotonic() + SETTLING_SECONDS
        while True:
            live = await self.client.get(kind, *Key.of(manifest))
            if live and objects.is_terminating(live):
                raise PassingError("it is being deleted, and will be made again once it is gone")
            try:
                return live, await applying.apply(self.client, kind, manifest, live, _MANAGER)
            except ApiError as error:
                if time.monotonic() > deadline or not self._is_early(kind, error):
                    raise
            await asyncio.sleep(_PAUSE)

    async def delete(self, kind: Kind, live: Object) -> bool:
        is_deleted = not objects.is_terminating(live) and await self.client.delete(kind, live)
        self.deleted += is_deleted
        return is_deleted

    def has_applied(self, live: Object) -> bool:
        """By UID, because two groups can serve one object."""
        return any(objects.uid(obj) == objects.uid(live) for obj in self._after.values())

    def applied_within(self, live: Object) -> Identity | None:
        """An object of this run that Kubernetes would delete together with `live`."""
        if objects.is_of(live, NAMESPACE):
            return next((key for key in self._after if key.namespace == objects.name(live)), None)
        defined = (dig(live, "spec", "group"), dig(live, "spec", "names", "kind")) if objects.is_of(live, CRD) else ()
        return next((key for key in self._after if (key.group, key.kind) == defined), None)

    async def _served(self, find: Callable[[], Awaitable[Kind | None]], title: str) -> Kind:
        while (kind := await find()) is None:
            if time.monotonic() > self._settled_at:
                raise PassingError(f"the cluster does not serve {title}; check the name, or apply its CRD first")
            await asyncio.sleep(_PAUSE)
        return kind

    def _is_early(self, kind: Kind, error: ApiError) -> bool:
        if error.code == 409 or "error looking up service account" in str(error):
            return True
        has_our_crd = Identity(CRD.group, CRD.name, "", kind.resource) in self._after
        return has_our_crd and time.monotonic() < self._settled_at  # the server may still go by the old schema


def _differs(before: Object, after: Object) -> bool:
    return applying.content(before) != applying.content(after)
