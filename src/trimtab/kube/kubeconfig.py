"""Reading kubeconfigs as kubectl does: merging the files, and choosing one cluster and one user."""

import base64
import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.errors import CredentialsError
from trimtab.kube.objects import Object

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

T = TypeVar("T")


class Extension(msgspec.Struct):
    name: str
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab"):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class Provider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    plugin: Plugin | None = msgspec.field(default=None, name="exec")
    auth_provider: Provider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _Named(msgspec.Struct):
    """Its content is checked only once it is chosen, so a mistake in another cluster's entry does no harm."""

    name: str
    cluster: Object = {}
    user: Object = {}
    context: Object = {}


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


@dataclass(frozen=True, slots=True)
class Entry:
    """A cluster, a user or a context as it is written, but with absolute paths."""

    file: Path
    title: str
    fields: Object

    def error(self, problem: str) -> CredentialsError:
        return CredentialsError(f"cannot use the kubeconfig {self.file}: {self.title}: {problem}")

    def typed(self, model: type[T]) -> T:
        try:
            return msgspec.convert(self.fields, model)
        except msgspec.ValidationError as error:
            raise self.error(_mistake(error)) from None

    def content(self, field: str) -> str:
        """The text of a field that names a file, unless the field `-data` beside it has the text in base64."""
        data, path = self.fields.get(f"{field}-data"), self.fields.get(field)
        try:
            if data:
                return base64.b64decode("".join(data.split()), validate=True).decode().strip()
            return Path(path).read_text(errors="replace").strip() if path else ""
        except OSError as error:
            raise self.error(f"cannot read its {field}, {path}: {error.strerror}; correct the path") from None
        except ValueError:
            raise self.error(f"{field}-data is not PEM text in base64; encode the file with `base64`") from None


@dataclass(frozen=True, slots=True)
class Choice:
    context: str
    namespace: str
    cluster: Entry
    user: Entry


def choose(paths: Sequence[Path], context: str | None) -> Choice:
    """Of several files, the first that has a name, or a current context, wins."""
    files = {path: _read(path) for path in paths}
    where = os.pathsep.join(map(str, files))
    context = context or next((file.current_context for file in files.values() if file.current_context), "")
    if not (entry := _find(files, "context", context)):
        known = dict.fromkeys(named.name for file in files.values() for named in file.contexts)
        problem = f"has no context {context!r}" if context else "sets no current context"
        raise CredentialsError(f"{where} {problem}. Pass --context with one of: {', '.join(known) or '(none)'}")
    chosen = entry.typed(_Context)
    cluster = _find(files, "cluster", chosen.cluster)
    user = _find(files, "user", chosen.user) if chosen.user else Entry(entry.file, entry.title, {})
    if not cluster or not user:
        missing = f"user {chosen.user!r}" if cluster else f"cluster {chosen.cluster!r}"
        raise entry.error(f"there is no {missing}; add it, or correct the name")
    return Choice(context, chosen.namespace or "default", cluster, user)


def standalone(cluster: Object, user: Object) -> Object:
    """A kubeconfig with nothing else in it, for another program to use."""
    if plugin := user.get("exec"):  # it keeps its logins in the home folder, which the other program may not share
        user = user | {"exec": plugin | {"env": [{"name": "HOME", "value": str(Path.home())}, *plugin.get("env", ())]}}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(objects.without_nulls(_parsed(path.read_bytes(), str(path)) or {}), _File)
    except OSError as error:
        raise CredentialsError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except UsageError as error:
        raise CredentialsError(f"cannot use the kubeconfig {error}") from None
    except msgspec.ValidationError as error:
        raise CredentialsError(f"cannot use the kubeconfig {path}: {_mistake(error)}") from None


def _parsed(data: bytes, source: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(data)  # as a runner gets it, which then need not import a YAML parser
    from trimtab.kube import manifests

    documents = [value for value in manifests.values(manifests.decode(data, source), source) if value is not None]
    return documents[0] if documents else None


def _find(files: dict[Path, _File], kind: str, name: str) -> Entry | None:
    for path, file in files.items():
        if found := [named for named in getattr(file, f"{kind}s") if named.name == name]:
            entry = Entry(path, f"{kind} {name!r}", _anchored(getattr(found[0], kind), path.parent.absolute()))
            if any(other != found[0] for other in found):
                raise entry.error("two entries have this name; rename or remove one")
            return entry
    return None


def _anchored(fields: Object, folder: Path) -> Object:
    """A path is relative to the file that has it. A plugin's command is a path only if it has a slash."""
    paths = {key: str(folder / path) for key in _PATHS if (path := fields.get(key)) and isinstance(path, str)}
    match fields.get("exec"):
        case {"command": str(command)} if os.sep in command:
            return fields | paths | {"exec": fields["exec"] | {"command": str(folder / command)}}
    return fields | paths


def _mistake(error: msgspec.ValidationError) -> str:
    problem, _, place = str(error).partition(" - at `$")
    place = place.strip(".`")
    if missing := re.fullmatch("Object missing required field `(.*)`", problem):
        return f"{f'{place}.{missing[1]}'.lstrip('.')} is missing; add it"
    if problem.startswith("Invalid enum"):
        versions = "client.authentication.k8s.io/v1 or client.authentication.k8s.io/v1beta1"
        return f"{place} must be {versions if place.endswith('apiVersion') else 'Never, IfAvailable or Always'}"
    fix = "put it in quotes" if re.match("Expected `str`, got `(int|float|bool)`", problem) else "correct it"
    return f"{place or 'its content'} has the wrong type ({problem.replace('`', '').lower()}); {fix}"
