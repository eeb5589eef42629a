"""Who is let in. Other users of the machine can reach loopback, and so can any site that is open in the browser.

The token is in every address and in no cookie, since a browser would send a cookie to every other port of loopback.
"""

import secrets
from dataclasses import dataclass, field

from aiohttp import web

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(slots=True)
class Gate:
    port: int = 0
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    ticket: str = field(default_factory=lambda: secrets.token_urlsafe(24))  # good for the token, once

    def admit(self, request: web.Request) -> None:
        """Raises the answer, unless the request may go on."""
        hosts = {f"{name}:{self.port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in hosts:
            raise web.HTTPForbidden(text=f"Refused: this page answers only as {LOOPBACK}:{self.port}.\n")
        if origin not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="Refused: the request comes from another site.\n")
        if self.ticket and _is_same(request.query.get("ticket", ""), self.ticket):
            self.ticket = ""
            raise web.HTTPSeeOther(request.rel_url.without_query_params("ticket").update_query(token=self.token))
        if not _is_same(request.query.get("token", ""), self.token):
            raise web.HTTPForbidden(
                text="Refused: open the address that `trimtab ui` printed. Each run has a new one.\n"
            )


def _is_same(given: str, wanted: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), wanted.encode())
