"""Which names say that their value is secret."""

import functools
import re

_KINDS_OF_KEY = (
    "access|account|admin|api|app|application|auth|client|cookie|crypto?|encrypt(?:ion)?|hmac|jwt|licen[cs]e|master"
    "|preshared|priv(?:ate)?|routing|secret|service|session|shared|sign(?:ing)?|ssh|storage|subscription|unseal|write"
)
# These count wherever they stand, as in secret_key_base and DB_PASSWORD_OLD.
_ANYWHERE = re.compile(rf"(?:password|passwd|passphrase|secret|token|credential|(?:{_KINDS_OF_KEY})_?key)s?(?:_|$)")
# These are too common for that. A proxy_pass is an address.
_AT_THE_END = re.compile(
    r"(?:(?<!by)(?<!com)(?<!proxy_)(?<!cgi_)(?<!wsgi_)(?<!grpc_)pass|pwd|auth|authorization|conninfo"
    r"|(?:^|_)(?:pw|pin|psk|salt|pepper|creds|webhook_url|key_data))$"
)
# A setting about a secret, or about where one is kept.
_ABOUT = re.compile(
    r"^(?:max|min|num|existing)_|(?:^|_)(?:image_pull_secrets?|outputs_secret)$"
    r"|_(?:age|algorithm|attempts|bytes|class|count|dir|directory|driver|duration|enabled|encoder|encoding"
    r"|encryption|endpoint|env|expiration|expiry|field|file|filename|format|header|history|interval|issuer|length"
    r"|lifetime|limit|location|method|mode|names?|namespace|path|plugin|policy|prefix|provider|refs?|rounds|seconds"
    r"|selector|size|threshold|time|timeout|ttl|type|uri|url|user|username|version)$"
)
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W\d_]+")
_LONGEST = 200  # the end of a name says the most


def is_secret_name(name: str) -> bool:
    """In any style: DB_PASSWORD, dbPassword, db.password.0. Redis's `user bob` is followed by bob's passwords."""
    return name[:5].lower() == "user " or _says_secret(name[-_LONGEST:])


@functools.lru_cache(maxsize=4096)
def _says_secret(name: str) -> bool:
    words = "_".join(filter(None, _BETWEEN_WORDS.split(name))).lower().replace("pass_word", "password")
    return bool(_AT_THE_END.search(words) or (_ANYWHERE.search(words) and not _ABOUT.search(words)))
