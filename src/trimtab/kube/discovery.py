"""Which kinds a cluster serves."""

import asyncio
import contextlib
import re
from collections.abc import Callable

import msgspec

from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object

_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*")


class Discovery:
    """It remembers the kinds that it finds, and never that one is missing, so it notices those installed later.

    A kind that is removed stays known. Requests for it then get a 404.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._served: dict[str, list[Kind]] = {}

    async def kind(self, api_version: str, name: str) -> Kind | None:
        """The kind of a manifest."""
        if not _API_VERSION.fullmatch(api_version):  # it comes from a user, and becomes part of a path
            return None
        return await self._find([api_version], lambda kind: kind.name == name)

    async def in_group(self, group: str, name: str) -> Kind | None:
        """The kind in whichever version the server prefers. None only if it is certain that there is none."""
        versions = [version for version in await self._api_versions() if version.rpartition("/")[0] == group]
        return await self._find(versions, lambda kind: kind.name == name)

    async def resource(self, name: str, version: str = "") -> Kind | None:
        """The kind whose CRD has that name, such as `deployments.apps`. By default in the preferred version."""

        def is_wanted(kind: Kind) -> bool:
            return kind.resource == name and version in ("", kind.version)

        if known := [kind for kinds in self._served.values() for kind in kinds if is_wanted(kind) and version]:
            return known[0]
        group = name.partition(".")[2]
        return await self._find([v for v in await self._api_versions() if v.rpartition("/")[0] == group], is_wanted)

    async def named(self, word: str) -> Kind | None:
        """What kubectl takes `po`, `Pod`, `deployments.apps` or `deployments.v1.apps` for."""
        versions = await self._api_versions()
        await asyncio.gather(*map(self._refresh_if_available, versions))
        kinds = [kind for version in versions for kind in self._served.get(version, ())]
        name, _, suffix = word.lower().partition(".")
        found = [
            kind
            for kind in kinds
            if kind.answers_to(name) and suffix in ("", kind.group, f"{kind.version}.{kind.group}")
        ]
        # A kind's own name wins over another's short name. Among equals, the server's order decides.
        return min(found, key=lambda kind: name not in (kind.plural, kind.name.lower()), default=None)

    async def _find(self, api_versions: list[str], is_wanted: Callable[[Kind], bool]) -> Kind | None:
        for version in api_versions:
            if not any(map(is_wanted, self._served.get(version, ()))):
                await self._refresh(version)
            if found := next(filter(is_wanted, self._served[version]), None):
                return found
        return None

    async def _api_versions(self) -> list[str]:
        """The server lists groups by priority, and the preferred version of each first."""
        groups = (await self._get("/apis")).get("groups", ())
        return ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]

    async def _refresh(self, api_version: str) -> None:
        listing = await self._get(f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}")
        self._served[api_version] = [
            Kind(api_version, entry["kind"], entry["name"], tuple(entry.get("shortNames", ())), entry["namespaced"])
            for entry in listing.get("resources") or ()
            if "/" not in entry["name"]
        ]

    async def _refresh_if_available(self, api_version: str) -> None:
        with contextlib.suppress(ApiError):  # an aggregated API that is down must not hide all the others
            await self._refresh(api_version)

    async def _get(self, path: str) -> Object:
        try:
            return msgspec.json.decode(await self._client.request("GET", path), type=Object)
        except ApiError as error:
            if error.code != 404:
                raise
            return {}
