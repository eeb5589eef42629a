"""Printing values so that kubectl reads them back the same."""

import io
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from trimtab.kube.manifests.meaning import OLD_BOOLEANS, scalar
from trimtab.kube.manifests.syntax import TAG


def as_yaml(values: Iterable[Any]) -> str:
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer, writer.Resolver = _Representer, _Resolver
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = sys.maxsize
    writer.dump_all(values, stream)
    return stream.getvalue()


def as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


class _Resolver(VersionedResolver):
    """Has the writer quote what other readers of YAML 1.1 would not take for a string."""

    @property
    def processing_version(self) -> tuple[int, int]:
        return 1, 1


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def as_text(self, text: str) -> Any:
        return self.represent_scalar(TAG + "str", text, style=_style(text))


def _style(text: str) -> str | None:
    if text.isprintable():
        return None if isinstance(scalar(text, OLD_BOOLEANS), str) else "'"
    is_block = text.replace("\n", "").isprintable() and not text[0].isspace() and not text.endswith("\n\n")
    return "|" if is_block else '"'


_Representer.add_representer(str, _Representer.as_text)
