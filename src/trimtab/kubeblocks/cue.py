"""Converting a CUE schema to OpenAPI with the real `cue`. It blocks, so controllers do it in a thread."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from trimtab import programs, workers
from trimtab.formats import spelling
from trimtab.kube.objects import Object
from trimtab.runtime.failures import InvalidError

FIELD = "spec.configurationSchema.cue"

_SECONDS = 20
_MAX_NODES = 50_000
_DEFINITION = re.compile(r"^\s*#(\w+)\s*:", re.MULTILINE)
_ATTRIBUTE = re.compile(
    r"""(?<![\w.-])"?([\w.-]++)"?[?!]?:[^:\n]*@(storeResource|timeDurationResource|k8sResource)\(([^)]*)\)"""
)
_DEFAULT_UNITS = {"storeResource": "B", "timeDurationResource": "ms", "k8sResource": spelling.QUANTITY}
# CUE marks every field that has a default as required, and prose would only fill the status.
_DROPPED = ("required", "description")


def convert(source: str, definition: str = "") -> Object:
    """Raises InvalidError and MissingProgramsError."""
    program = programs.own_or_pinned("cue")
    try:
        with tempfile.TemporaryDirectory() as folder:
            return workers.call(lambda _: _convert(program, folder, source, definition), _SECONDS)
    except workers.LimitError as error:
        raise InvalidError(FIELD, f"converting it was stopped, since {error}; make it simpler") from None


def _convert(program: Path, folder: str, source: str, definition: str) -> Object:
    definitions = _DEFINITION.findall(source)
    definition = definition.removeprefix("#") or next(iter(definitions), "")
    if definition not in definitions:
        found = f"it has {', '.join(definitions)}" if definitions else "add one"
        raise InvalidError(FIELD, f"has no definition #{definition or 'Name'}; {found}")

    Path(folder, "schema.cue").write_text(source)
    # Naming the definition leaves out the file's plain fields, which OpenAPI cannot express.
    converted = _cue(program, folder, "def", "--out", "openapi", "-e", f"{{#Root: #{definition}}}")
    if converted.returncode:
        raise InvalidError(FIELD, " ".join(converted.stderr.replace("./schema.cue:", "at line ").split())[:500])
    is_closed = '"?": field not allowed' in _cue(program, folder, "eval", "-e", f'#{definition} & {{"?": 0}}').stderr

    schemas = msgspec.json.decode(converted.stdout)["components"]["schemas"]
    units = {name: unit or _DEFAULT_UNITS[attribute] for name, attribute, unit in _ATTRIBUTE.findall(source)}
    schema = _Inliner(schemas, units).inline(schemas["Root"], ())
    return schema | {"additionalProperties": False} if is_closed else schema


def _cue(program: Path, folder: str, command: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    # With no registry, an import of a module fails instead of reaching the network.
    environment = {"CUE_REGISTRY": "none", "CUE_CACHE_DIR": folder, "CUE_CONFIG_DIR": folder}
    line = [str(program), command, "schema.cue", *arguments]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode < 0:
        raise workers.LimitError(f"it computed for more than {_SECONDS} s")
    if re.search("^(fatal error|runtime): .*(out of memory|cannot allocate)", done.stderr, re.MULTILINE):
        raise MemoryError
    return done


class _Inliner:
    """Resolves references, and puts back the units, which the conversion drops."""

    def __init__(self, schemas: Object, units: dict[str, str]) -> None:
        self._schemas = schemas
        self._units = units
        self._budget = iter(range(_MAX_NODES))

    def inline(self, node: Object, within: tuple[str, ...]) -> Object:
        if next(self._budget, None) is None:
            raise InvalidError(FIELD, f"expands to more than {_MAX_NODES:,} rules; make it simpler")
        result = {key: self._part(key, part, within) for key, part in node.items() if key not in (*_DROPPED, "$ref")}
        bases = result.pop("allOf") if node.get("type") == "object" and "allOf" in node else []
        if (name := node.get("$ref", "").rpartition("/")[2]) and name not in within:  # recursion ends in "anything"
            bases.append(self.inline(self._schemas[name], (*within, name)))
        for base in bases:
            properties = base.get("properties", {}) | result.get("properties", {})
            result = base | result | ({"properties": properties} if properties else {})
        return result

    def _part(self, key: str, part: Any, within: tuple[str, ...]) -> Any:
        if key == "properties":
            units = {name: {spelling.UNIT: self._units[name]} for name in part if name in self._units}
            return {name: self.inline(inner, within) | units.get(name, {}) for name, inner in part.items()}
        if key in ("allOf", "anyOf", "oneOf"):
            return [self.inline(inner, within) for inner in part]
        is_schema = key in ("items", "additionalProperties", "not") and isinstance(part, dict)
        return self.inline(part, within) if is_schema else part
