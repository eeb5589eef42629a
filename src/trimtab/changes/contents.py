"""A workload's files, each by the key `source/file`."""

import hashlib
from collections.abc import Mapping

Content = str | bytes  # bytes for what a source keeps as binary
Files = dict[str, Content]


def as_bytes(content: Content) -> bytes:
    return content.encode() if isinstance(content, str) else content


def texts(files: Mapping[str, Content]) -> dict[str, str]:
    return {key: content for key, content in files.items() if isinstance(content, str)}


def within(source: str, files: Mapping[str, Content]) -> Files:
    return {key: content for key, content in files.items() if key.partition("/")[0] == source}


def digest(files: Mapping[str, Content]) -> str:
    hashes = sorted((key, hashlib.sha256(as_bytes(content)).hexdigest()) for key, content in files.items())
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16]
