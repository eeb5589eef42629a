"""The webhook's certificate: making one, keeping it in a Secret's data, and presenting it."""

import asyncio
import base64
import json
import ssl
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.objects import Object

RENEW_AFTER = 2 / 3  # of its lifetime


@dataclass(frozen=True, slots=True, repr=False)
class Certificate:
    """All in PEM. The host and the time are kept too, so that the operator need not read X.509."""

    host: str
    renew_at: datetime
    public: bytes
    key: bytes
    authority: bytes
    earlier_authority: bytes = b""
    """Of the certificate that this one follows, which some copies may still present."""

    @property
    def bundle(self) -> str:
        """What the API server must trust, as a `caBundle`."""
        return base64.b64encode(self.authority + self.earlier_authority).decode()

    def is_trusted_by(self, configuration: Object) -> bool:
        bundles = (hook["clientConfig"].get("caBundle", "") for hook in configuration.get("webhooks", ()))
        return all(self.authority in base64.b64decode(bundle) for bundle in bundles)

    def as_data(self) -> dict[str, str]:
        fields = {
            "host": self.host.encode(),
            "renew-at": self.renew_at.isoformat().encode(),
            "tls.crt": self.public,
            "tls.key": self.key,
            "ca.crt": self.authority,
            "earlier-ca.crt": self.earlier_authority,
        }
        return {key: base64.b64encode(value).decode() for key, value in fields.items()}

    def load_into(self, tls: ssl.SSLContext) -> None:
        """Connections that are open stay so. Python reads a key only from a file."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.key + self.public)
            file.flush()
            tls.load_cert_chain(file.name, password="")


async def issue(host: str, now: datetime, lifetime: timedelta, after: Certificate | None = None) -> Certificate:
    """Each has an authority of its own."""
    command = [sys.executable, "-P", "-m", f"{__package__}.signing", host, (now + lifetime).isoformat()]
    done = await asyncio.to_thread(subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise TrimtabError(f"cannot make a certificate for {host}: {cause}")
    public, key, authority = (pem.encode() for pem in json.loads(done.stdout))
    return Certificate(host, now + lifetime * RENEW_AFTER, public, key, authority, after.authority if after else b"")


def stored_in(secret: Object) -> Certificate | None:
    """None if it holds none that can be used."""
    data = {key: base64.b64decode(value or "") for key, value in (secret.get("data") or {}).items()}
    try:
        found = Certificate(
            host=data["host"].decode(),
            renew_at=objects.parse_time(data["renew-at"].decode()).astimezone(),
            public=data["tls.crt"],
            key=data["tls.key"],
            authority=data["ca.crt"],
            earlier_authority=data.get("earlier-ca.crt", b""),
        )
        trial = server_context()
        found.load_into(trial)
        trial.load_verify_locations(cadata=found.authority.decode())
    except (KeyError, ValueError, ssl.SSLError):
        return None
    return found


def server_context() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
