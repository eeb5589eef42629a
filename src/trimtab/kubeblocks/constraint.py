"""A ConfigConstraint as the engine's Program, whichever API version it was written for."""

from collections.abc import Iterator, Mapping, Sequence

from trimtab import redaction
from trimtab.changes.containers import Container
from trimtab.changes.programs import Program
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import triggers
from trimtab.kubeblocks.api.constraint import ConstraintSpec, Reload, Schema, Scripts
from trimtab.profiles import PROFILES
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError


class Constraint(Program):
    def __init__(self, obj: Object) -> None:
        """Raises InvalidError."""
        fields = {key: value for key, value in obj.get("spec", {}).items() if value is not None}
        self.spec = spec = models.decode(fields, ConstraintSpec, "spec")
        file_format = spec.formatter_config or spec.file_format_config
        if file_format is None:
            raise InvalidError("spec.formatterConfig", "is required; add it, with a format")
        super().__init__(file_format.format, file_format.ini_config.section_name, PROFILES.get(spec.engine or ""))
        self.name, self.version = objects.name(obj), names.digest(obj.get("spec"))
        self.title = f"the constraint {self.name}"
        if self.profile and (self.profile.format, self.profile.section) != (self.format_name, self.section):
            section = f" with the section {self.profile.section}" if self.profile.section else ""
            raise InvalidError("spec.formatterConfig", f"{spec.engine} needs the format {self.profile.format}{section}")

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
            frozenset(map(self.format.canonical, listed))
            for listed in (
                spec.static_parameters,
                spec.dynamic_parameters,
                spec.immutable_parameters,
                spec.secret_parameters,
            )
        )
        self.redactor = redaction.Redactor(names=(*spec.secret_parameters, *self._secret))
        self._indexes: dict[int, dict[str, Object]] = {}

        self.check_command, self.read_back_command = spec.check_command, spec.read_back_command
        self.has_schema = bool(self.schema)
        self.is_strict = spec.strict or self.schema.get("additionalProperties") is False
        merged = (spec.dynamic_action_can_be_merged, spec.merge_reload_and_restart)
        self.reloads_before_restart = False in merged and self.is_synchronous
        self.reloads_static_parameters = spec.reload_static_params_before_restart

    @property
    def processes(self) -> tuple[str, ...]:
        signal = self.reload.unix_signal_trigger
        return super().processes or ((signal.process_name[:15],) if signal else ())

    @property
    def rereads_file(self) -> bool:
        if self.has_trigger:
            return self.reload.unix_signal_trigger is not None or self.reload.auto_trigger is not None
        return super().rereads_file

    @property
    def is_synchronous(self) -> bool:
        scripted = self.reload.shell_trigger or self.reload.tpl_script_trigger
        return scripted.sync if scripted else not self.has_trigger

    @property
    def scripts(self) -> tuple[Scripts, ...]:
        own = self.reload.shell_trigger.script_config if self.reload.shell_trigger else None
        return (*self.spec.script_configs, *filter(None, [own]))

    def is_dynamic(self, name: str) -> bool:
        if self._dynamic:
            return name in self._dynamic and name not in self._static
        return bool(self._static) and name not in self._static

    def is_immutable(self, name: str) -> bool:
        return name in self._immutable

    def rule(self, path: Sequence[str]) -> Object | None:
        return self._find(self.schema, [part for step in path for part in step.split(".")])

    def known_names(self) -> list[str]:
        return [*self.catalog, *_leaves(self.schema), *self._static, *self._dynamic]

    def objection_to_reload(self, name: str, value: str | None) -> str | None:
        if self.reload.tpl_script_trigger and not triggers.INERT.fullmatch(f"{name}={value}"):
            return f"the value of {name} has characters that are not safe to hand to a reload template"
        return None

    async def trigger(self, container: Container, path: str, values: Mapping[str, str]) -> None:
        await triggers.run(triggers.Call(container, path, self, self.scripts, values), self.reload)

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
