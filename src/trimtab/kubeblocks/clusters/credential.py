"""The Secret with a Cluster's credentials. It is generated once: the database keeps the password that it began with."""

import base64
import re
import secrets
import string
import uuid
from collections.abc import Callable

from trimtab import redaction
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.clusters import remains, unapplied
from trimtab.kubeblocks.clusters.blueprint import Blueprint
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError

_PLACEHOLDER = re.compile(r"\$\(CONN_CREDENTIAL\)\.([\w-]+)|\$\(([\w-]+)\)")


def generate(blueprint: Blueprint) -> dict[str, str]:
    """Raises InvalidError."""
    known, given = _placeholders(blueprint), blueprint.definition.connection_credential
    made: dict[str, str] = {}

    def value(key: str, trail: tuple[str, ...]) -> str:
        def filled(match: re.Match[str]) -> str:
            if match[1] in given and match[1] not in trail:
                return value(match[1], (*trail, match[1]))
            if match[2] in known:
                return known[match[2]]()
            field = f"ClusterDefinition/{blueprint.spec.cluster_definition_ref} spec.connectionCredential.{key}"
            raise InvalidError(field, f"{match[0]} stands for nothing; use another key, or one of {', '.join(known)}")

        if key not in made:
            made[key] = _PLACEHOLDER.sub(filled, given[key])
        return made[key]

    return {key: value(key, (key,)) for key in given}


def manifest(blueprint: Blueprint, values: dict[str, str]) -> Object:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    metadata = blueprint.metadata(blueprint.credential, is_data=True)
    return {"apiVersion": SECRET.api_version, "kind": SECRET.name, "metadata": metadata, "data": data}


async def ensure(context: Context, blueprint: Blueprint) -> dict[str, str]:
    """Its values. A Secret that somebody else has put there is used as it is."""
    if not blueprint.definition.connection_credential:
        return {}
    live = await unapplied.find(context, SECRET, blueprint.credential)
    if live is None and not status.is_requested_anew(context.obj) and await _had_one(context):
        problem = (
            f"Secret/{blueprint.credential} is gone, and a new password would not be the database's. "
            "Restore it, or set the annotation trimtab.dev/reconcile-at to have a new one generated"
        )
        raise StepError("cannot use the credential", problem, reason="CredentialLost", stalled=True, retry=False)
    if live is None or unapplied.is_ours(context, live):
        live = await unapplied.keep(context, SECRET, manifest(blueprint, {} if live else generate(blueprint)), live)
    return values_of(live)


def values_of(secret: Object) -> dict[str, str]:
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}


def hidden(text: str, blueprint: Blueprint, values: dict[str, str]) -> str:
    return redaction.Redactor(secrets_among(values, blueprint)).text(text)


def secrets_among(values: dict[str, str], blueprint: Blueprint) -> set[str]:
    """The values that do not follow from the definition."""
    public = generate(blueprint).values() if values else ()
    return {*values.values()} - {*public}


async def _had_one(context: Context) -> bool:
    """An earlier Cluster's claims count too: their data has that one's password."""
    return bool(dig(context.obj, "status", "hasCredential") or await remains.claims(context))


def _placeholders(blueprint: Blueprint) -> dict[str, Callable[[], str]]:
    def password(length: int) -> str:
        return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))

    order = [definition.name for definition in blueprint.definition.component_defs]
    first = min(blueprint.components, key=lambda c: (c.definition.service is None, order.index(c.definition.name)))
    namespace, identifier = objects.namespace(blueprint.cluster), uuid.uuid4()
    fixed = {
        "UUID": str(identifier),
        "UUID_HEX": identifier.hex,
        "UUID_B64": base64.b64encode(identifier.bytes).decode().rstrip("="),
        "UUID_STR_B64": base64.b64encode(identifier.hex.encode()).decode().rstrip("="),
        "SVC_FQDN": f"{first.name}.{namespace}.svc",
        "HEADLESS_SVC_FQDN": f"{first.name}-headless.{namespace}.svc",
        "KB_CLUSTER_COMP_NAME": first.name,
    }
    fixed |= {
        f"SVC_PORT_{p.name}": str(p.port) for p in (first.definition.service.ports if first.definition.service else ())
    }
    return {"RANDOM_PASSWD": lambda: password(8), "STRONG_RANDOM_PASSWD": lambda: password(16)} | {
        name: text.__str__ for name, text in fixed.items()
    }
