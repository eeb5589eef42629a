"""A ConfigConstraint as the pipeline uses it, whichever API version it was written for."""

import difflib
import re
from collections.abc import Iterator, Sequence

from trimtab import formats
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import engines, masking
from trimtab.reconfigure.api.constraint import ConstraintSpec, Reload, Schema, Scripts
from trimtab.runtime import models
from trimtab.runtime.failures import InvalidError


class Constraint:
    """Names that methods take are canonical."""

    def __init__(self, obj: Object) -> None:
        """Raises InvalidError."""
        self.name = objects.name(obj)
        self.version = f"{objects.uid(obj)}/{obj['metadata'].get('generation')}"
        self.spec = spec = models.decode(obj.get("spec", {}), ConstraintSpec, "spec")
        file_format = spec.formatter_config or spec.file_format_config
        if file_format is None:
            raise InvalidError("spec.formatterConfig", "is required; add it, with a format")
        self.format_name, self.section = file_format.format, file_format.ini_config.section_name
        self.format = formats.named(self.format_name, self.section)
        self.engine = engines.ENGINES[spec.engine] if spec.engine else None
        if self.engine and (self.engine.format, self.engine.section) != (self.format_name, self.section):
            section = f" with the section {self.engine.section}" if self.engine.section else ""
            raise InvalidError("spec.formatterConfig", f"{spec.engine} needs the format {self.engine.format}{section}")

        self.reload = reload = spec.reload_options or spec.reload_action or Reload()
        triggers = (reload.unix_signal_trigger, reload.shell_trigger, reload.tpl_script_trigger, reload.auto_trigger)
        if sum(trigger is not None for trigger in triggers) > 1:
            raise InvalidError("spec.reloadOptions", "has several triggers; keep one")
        if reload.shell_trigger and not reload.shell_trigger.command:
            raise InvalidError("spec.reloadOptions.shellTrigger.command", "is empty; give a program")
        self.has_trigger = any(trigger is not None for trigger in triggers)
        self.selector = spec.selector or reload.target_pod_selector or {}

        given = spec.configuration_schema or spec.parameters_schema or Schema()
        self.cue, self.definition = given.cue, spec.cfg_schema_top_level_name or given.top_level_key
        converted = dig(obj, "status", "converted", default={})
        self.awaits_conversion = bool(self.cue) and converted.get("generation") != obj["metadata"].get("generation")
        self.schema = self._root(converted.get("schema") if self.cue else given.schema or given.schema_in_json)

        self._static, self._dynamic, self._immutable, self._secret = (
            frozenset(map(self.format.canonical, names))
            for names in (
                spec.static_parameters,
                spec.dynamic_parameters,
                spec.immutable_parameters,
                spec.secret_parameters,
            )
        )
        self._indexes: dict[int, dict[str, Object]] = {}

    @property
    def catalog(self) -> dict[str, engines.Parameter]:
        return engines.catalog(self.spec.engine).parameters if self.spec.engine else {}

    @property
    def rereads_file(self) -> bool:
        """Whether a reload reads the whole file. Otherwise it is handed the values, and cannot unset one."""
        if self.has_trigger:
            return self.reload.unix_signal_trigger is not None or self.reload.auto_trigger is not None
        return self.engine is not None and self.engine.rereads_file

    @property
    def needs_no_file(self) -> bool:
        """Whether values can be made live before the file has them."""
        return self.engine is not None and not self.has_trigger and not self.engine.rereads_file

    @property
    def is_synchronous(self) -> bool:
        scripted = self.reload.shell_trigger or self.reload.tpl_script_trigger
        return scripted.sync if scripted else not self.has_trigger

    @property
    def reloads_before_restart(self) -> bool:
        merged = (self.spec.dynamic_action_can_be_merged, self.spec.merge_reload_and_restart)
        return False in merged and self.is_synchronous

    @property
    def scripts(self) -> tuple[Scripts, ...]:
        own = self.reload.shell_trigger.script_config if self.reload.shell_trigger else None
        return (*self.spec.script_configs, *filter(None, [own]))

    @property
    def is_strict(self) -> bool:
        return self.spec.strict or self.schema.get("additionalProperties") is False

    def describes(self, file: str) -> bool:
        """For an item that does not list its files. A database's ConfigMap often holds others, such as pg_hba.conf."""
        return self.engine is None or re.fullmatch(self.engine.files, file) is not None

    def is_dynamic(self, name: str) -> bool:
        if self._dynamic:
            return name in self._dynamic and name not in self._static
        return bool(self._static) and name not in self._static

    def is_immutable(self, name: str) -> bool:
        return name in self._immutable

    def is_secret(self, name: str) -> bool:
        return name in self._secret or masking.looks_secret(name)

    def rule(self, path: Sequence[str]) -> Object | None:
        """The schema's rule for a parameter; None if it has none."""
        return self._find(self.schema, [part for step in path for part in step.split(".")])

    def did_you_mean(self, name: str) -> str:
        known = [*self.catalog, *_leaves(self.schema), *self._static, *self._dynamic]
        near = difflib.get_close_matches(name, [other for other in known if other != name], n=1, cutoff=0.7)
        return f"did you mean {near[0]}?" if near else "check its spelling"

    def not_acted_on(self) -> Iterator[str]:
        spec, shell = self.spec, self.reload.shell_trigger
        given = {
            "toolsImageSpec": spec.tools_image_spec,
            "downwardAPIOptions": spec.downward_api_options or spec.triggered_actions,
            "reloadOptions.shellTrigger.toolsSetup": shell and shell.tools_setup,
        }
        for field, value in given.items():
            if value:
                yield f"spec.{field}: there is no sidecar, so triggers use only what the container has"

    def _root(self, schema: Object | None) -> Object:
        for wrapper in ("spec", self.section):
            if "properties" in dig(schema, "properties", wrapper, default={}):
                schema = dig(schema, "properties", wrapper)
        return schema or {}

    def _find(self, node: Object, path: list[str]) -> Object | None:
        if not path:
            return node
        if id(node) not in self._indexes:
            self._indexes[id(node)] = {self.format.canonical(k): v for k, v in node.get("properties", {}).items()}
        for length in range(len(path), 0, -1):  # a name may hold dots of its own
            if (inner := self._indexes[id(node)].get(self.format.canonical(".".join(path[:length])))) is not None:
                return self._find(inner, path[length:])
        others = node.get("items") if path[0].isdecimal() and "items" in node else node.get("additionalProperties")
        return self._find(others, path[1:]) if isinstance(others, dict) and others else None


def _leaves(schema: Object, prefix: str = "") -> Iterator[str]:
    for name, inner in schema.get("properties", {}).items():
        yield from _leaves(inner, f"{prefix}{name}.") if "properties" in inner else [prefix + name]
