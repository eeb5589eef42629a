"""Stable digests, and names that fit Kubernetes' limits."""

import hashlib
import re
from typing import Any

import msgspec

MAX_LABEL = 63
MAX_NAME = 253

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def digest(value: Any, length: int = 16) -> str:
    """Digests are stored in clusters, and some sit on pod templates: changing this function restarts pods."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]


def is_dns_label(text: str) -> bool:
    return len(text) <= MAX_LABEL and _DNS_LABEL.fullmatch(text) is not None


def is_object_name(text: str) -> bool:
    return len(text) <= MAX_NAME and all(map(_DNS_LABEL.fullmatch, text.split(".")))


def is_key(text: str) -> bool:
    """Of a ConfigMap or a Secret."""
    return re.fullmatch(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}", text) is not None


def shortened(text: str, limit: int = MAX_LABEL) -> str:
    """`text` if it fits. Otherwise its start and a digest, so that different texts stay different."""
    return text if len(text) <= limit else _with_digest(text, text, limit)


def dns_label(text: str) -> str:
    """`text` if it is a DNS label. Otherwise a cleaned form with a digest."""
    if is_dns_label(text):
        return text
    return _with_digest(re.sub(r"[^a-z0-9]+", "-", text.lower()), text, MAX_LABEL).lstrip("-")


def _with_digest(start: str, original: str, limit: int) -> str:
    suffix = "-" + digest(original, 8)
    return start[: limit - len(suffix)].rstrip("-._") + suffix


def clipped(text: str, max_bytes: int) -> str:
    encoded = text.encode()
    return text if len(encoded) <= max_bytes else encoded[: max_bytes - 3].decode(errors="ignore") + "..."
