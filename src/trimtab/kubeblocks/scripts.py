"""A constraint's reload script: a Go template, with upstream's functions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from trimtab import formats
from trimtab.errors import UsageError
from trimtab.profiles.errors import RejectedError

_IN_THE_POD = ("exec", "execSql", "patchParams")
_DATA_TYPES = ("mysql", "patroni")


@dataclass(frozen=True, slots=True)
class Script:
    """Methods raise RejectedError. Those that take long block."""

    name: str
    files: Mapping[str, str]  # of its ConfigMap
    data_type: str

    @classmethod
    def of(cls, config_map: str, files: Mapping[str, str]) -> Self:
        try:
            settings = {name: found.value for name, found in formats.named("yaml").read(files["reload.yaml"]).items()}
        except (KeyError, formats.FormatError):
            settings = {}
        if (name := settings.get("scripts")) is None or name not in files:
            raise RejectedError(
                f"the ConfigMap {config_map} needs a reload.yaml whose field scripts names another of its files"
            )
        if (data_type := settings.get("dataType", "mysql")) not in _DATA_TYPES:
            raise RejectedError(f"its reload.yaml has the dataType {data_type}; use {' or '.join(_DATA_TYPES)}")
        return cls(name, files, data_type)

    def check(self) -> None:
        from trimtab import templates  # slow to import, and few constraints need it

        try:
            templates.check(self.name, self.files[self.name], _FUNCTIONS | dict.fromkeys(_IN_THE_POD, str))
        except templates.TemplateError as error:
            raise RejectedError(str(error)) from None

    def run(self, values: Mapping[str, str], in_the_pod: Mapping[str, Callable[..., str]]) -> None:
        files = {**self.files, "Get": self._file}
        rendered(self.name, self.files[self.name], {"arg0": dict(values), "Files": files}, _FUNCTIONS, in_the_pod)

    def _file(self, name: str) -> str:
        return self.files.get(name, "")


def rendered(
    name: str,
    source: str,
    data: Mapping[str, Any],
    functions: Mapping[str, Any],
    acting: Mapping[str, Any] | None = None,
) -> str:
    from trimtab import templates

    try:
        return templates.render(name, source, data, functions, acting=acting)
    except (templates.TemplateError, formats.EditError, formats.FormatError) as error:
        raise RejectedError(str(error)) from None


def _fail(*words: Any) -> str:
    raise RejectedError(f"the reload script failed: {' '.join(map(str, words))}")


def _submatches(pattern: str, text: str) -> list[str]:
    found = re.search(pattern, text)
    return [found[0], *found.groups("")] if found else []


def _from_yaml(text: str) -> Any:
    from trimtab.kube import manifests

    try:
        return next(iter(manifests.values(text, "the text given to fromYaml")), None)
    except UsageError as error:
        raise RejectedError(str(error)) from None


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "failed": _fail,
    "regexStringSubmatch": _submatches,
    "fromYaml": lambda text: _from_yaml(text) or {},
    "fromYamlArray": lambda text: _from_yaml(text) or [],
}
