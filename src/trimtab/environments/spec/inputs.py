"""Reading what a spec refers to: vault references, Secrets and ConfigMaps."""

import asyncio
import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from trimtab.environments import api, azure
from trimtab.environments.code import git, sources
from trimtab.environments.settings import EnvironmentSettings
from trimtab.environments.spec import vaults
from trimtab.environments.spec.environment import Environment, check_variable
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, Kind
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.settings import Settings

_SSH_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")


@dataclass(frozen=True, slots=True, repr=False)
class Inputs:
    """The spec with every reference replaced by its value."""

    infra: api.Infra
    clusters: tuple[api.Cluster, ...]
    variables: dict[str, Any]
    env: dict[str, str]
    secrets: tuple[str, ...]  # those of the values that must never be shown


class SharedCredentials:
    """The credentials that the administrator lends to every Environment."""

    def __init__(self, settings: Settings) -> None:
        chosen = settings.of(EnvironmentSettings)
        self.azure = azure.read_login(chosen.credentials_file) if chosen.credentials_file else None
        self.vault = vaults.external(chosen.vault, self.azure) if chosen.vault else None


async def resolve(context: Context, environment: Environment) -> Inputs:
    """Raises StepError if anything is missing, so that a reference's own text can never become a value."""
    reader, infra, chosen = _Reader(context), environment.infra, context.settings.of(EnvironmentSettings)
    values = {text: await reader.resolved(text, field) for field, text in environment.references()}

    async def source(given: api.Source) -> api.Source:
        found = replace(given, token=values[given.token])
        if (folder := chosen.ssh_dir) and git.is_ssh(found.url) and not git.has_key(found):
            found = await asyncio.to_thread(_with_lent_key, found, folder)
        if found.type == "local":
            found = replace(found, url=await asyncio.to_thread(sources.under_a_root, found.url, chosen.roots))
        reader.secrets += git.secrets_of(found)
        return found

    aad = api.ActiveDirectory(**{name: values.get(text, text) for name, text in asdict(infra.aad).items()})
    state = replace(infra.state, access=values[infra.state.access])
    reader.secrets += [aad.server_app_secret, state.access]

    env = {"ARM_ACCESS_KEY": state.access} if state.access else {}
    env |= await reader.every_key(infra.env_from, "spec.infra.envFrom")
    for index, variable in enumerate(infra.env):
        origin, field = variable.value_from, f"spec.infra.env[{index}].valueFrom"
        if (value := await reader.one_key(origin, field) if origin else values[variable.value]) is not None:
            env[variable.name] = value
    for name, value in env.items():
        check_variable(name, "spec.infra.envFrom")
        if "\0" in value:
            raise InvalidError("spec.infra.env", f"the value of {name} holds a null byte; encode it as base64")

    return Inputs(
        infra=replace(infra, source=await source(infra.source), state=state, aad=aad),
        clusters=tuple(
            [replace(c, addons=replace(c.addons, source=await source(c.addons.source))) for c in environment.clusters]
        ),
        variables=await reader.every_key(infra.vars_from, "spec.infra.varsFrom") | infra.vars,
        env=env,
        secrets=tuple(filter(None, reader.secrets)),
    )


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.secrets: list[str] = []

    async def resolved(self, text: str, field: str) -> str:
        reference = vaults.parse(text, field)
        if reference is None:
            return text
        if vault := self._context.shared(SharedCredentials).vault:
            try:
                value = await vault.read(objects.namespace(self._context.obj), reference)
            except vaults.UnresolvedError as error:
                raise _unresolved(field, str(error), is_watched=False) from error
            self.secrets.append(value)
            return value
        data = await self._data(SECRET, api.Reference(reference.name), field)
        if not reference.field and len(data) != 1:
            problem = f"Secret/{reference.name} has the keys {', '.join(data) or '(none)'}; name one after it"
            raise _unresolved(field, problem)
        if not (value := self._text(SECRET, reference.name, data, reference.field or next(iter(data)), field)):
            raise _unresolved(field, f"the value in Secret/{reference.name} is empty; set it")
        return value

    async def every_key(self, entries: tuple[api.ValuesFrom, ...], field: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for index, entry in enumerate(entries):
            for kind, reference in ((SECRET, entry.secret_ref), (CONFIG_MAP, entry.config_map_ref)):
                if reference:
                    data = await self._data(kind, reference, place := f"{field}[{index}]")
                    found |= {entry.prefix + key: self._text(kind, reference.name, data, key, place) for key in data}
        return found

    async def one_key(self, origin: api.ValueFrom, field: str) -> str | None:
        kind, wanted = (
            (SECRET, origin.secret_key_ref) if origin.secret_key_ref else (CONFIG_MAP, origin.config_map_key_ref)
        )
        assert wanted
        data = await self._data(kind, api.Reference(wanted.name, wanted.optional), field)
        if wanted.optional and wanted.key not in data:
            return None
        return self._text(kind, wanted.name, data, wanted.key, field)

    async def _data(self, kind: Kind, reference: api.Reference, field: str) -> dict[str, str]:
        found = await self._context.read(kind, reference.name)
        if found is None and not reference.optional:
            raise _unresolved(field, f"there is no {kind.name}/{reference.name} in this namespace; create it")
        return dict(objects.dig(found, "data", default={}))

    def _text(self, kind: Kind, name: str, data: dict[str, str], key: str, field: str) -> str:
        if key not in data:
            raise _unresolved(field, f"{kind.name}/{name} has no key {key}; it has {', '.join(data) or 'none'}")
        if kind != SECRET:
            return data[key]
        try:
            self.secrets.append(base64.b64decode(data[key]).decode())
        except UnicodeDecodeError:
            raise _unresolved(field, f"the key {key} of Secret/{name} is not text; store it as base64") from None
        return self.secrets[-1]


def _with_lent_key(source: api.Source, folder: Path) -> api.Source:
    def first(*names: str) -> str:
        return next(((folder / name).read_text() for name in names if (folder / name).is_file()), "")

    return replace(source, token=first(*_SSH_KEYS), known_hosts=source.known_hosts or first("known_hosts"))


def _unresolved(field: str, problem: str, *, is_watched: bool = True) -> StepError:
    return StepError(
        "cannot read the inputs",
        f"{field}: {problem}",
        reason="UnresolvedReference",
        stalled=False,
        retry=not is_watched,
    )
