"""The TLS settings for an API server."""

import functools
import ssl
import tempfile
from pathlib import Path


class AuthorityError(ValueError):
    """The authority's text holds no certificate."""


@functools.lru_cache(maxsize=8)
def context(
    authority: str, certificate: str = "", key: str = "", verify: bool = True, name: str = "", *, http2: bool = False
) -> ssl.SSLContext:
    """Cached by content: connections are pooled per context, so a reload that changes nothing keeps them.

    With a `name`, every handshake asks for that, whichever host the caller names.
    """
    try:
        tls = ssl.create_default_context(cadata=authority.encode("ascii", "ignore").decode() or None)
    except ssl.SSLError as error:
        raise AuthorityError from error
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and many clusters' authorities fail it
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate or key:
        with tempfile.TemporaryDirectory() as folder:  # OpenSSL reads them only from a file
            (pair := Path(folder, "pair.pem")).write_text(f"{certificate}\n{key}\n")
            tls.load_cert_chain(pair, password="")  # or it would ask for an encrypted key's
    if http2:
        tls.set_alpn_protocols(["h2", "http/1.1"])
    if name:
        _always_ask_for(name, tls)
    return tls


def _always_ask_for(name: str, tls: ssl.SSLContext) -> None:
    wrap = tls.wrap_bio

    def named(incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, **_: object) -> ssl.SSLObject:
        return wrap(incoming, outgoing, server_hostname=name)

    tls.wrap_bio = named  # type: ignore[assignment,method-assign]
