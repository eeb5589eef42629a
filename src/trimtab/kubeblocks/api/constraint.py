"""ConfigConstraint: a file's format, its valid values, and how a change reaches the program."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import Status

FormatName = Literal[
    "ini",
    "properties",
    "props-plus",
    "redis",
    "yaml",
    "json",
    "toml",
    "xml",
    "hcl",
    "dotenv",
    "postgresql",
    "pgbouncer",
    "php",
]
EngineName = Literal["postgresql", "mysql", "mariadb", "redis", "valkey"]


class IniConfig(Model):
    section_name: str = ""
    """The section that parameter names belong to."""


class FileFormat(Model):
    format: FormatName
    """The format of the files. postgresql, pgbouncer and php are Trimtab's."""
    ini_config: IniConfig = field(default_factory=IniConfig)
    """Settings for the formats ini, pgbouncer and php."""


class Schema(Model):
    cue: str = ""
    """A CUE schema."""
    schema: dict[str, Any] | None = None
    """An OpenAPI schema, on its own or under properties.spec. Used if there is no CUE."""
    schema_in_json: dict[str, Any] | None = field(default=None, name="schemaInJSON")
    """The v1beta1 name of schema."""
    top_level_key: str = ""
    """The v1beta1 place of cfgSchemaTopLevelName."""


class Scripts(Model):
    script_config_map_ref: str
    """The name of a ConfigMap with scripts."""
    namespace: str = "default"
    """Its namespace."""


class SignalTrigger(Model):
    signal: Annotated[str, Meta(pattern=r"^SIG[A-Z0-9]+$")]
    """The signal, such as SIGHUP."""
    process_name: str
    """The topmost process of this name gets it."""


class ShellTrigger(Model):
    command: tuple[str, ...]
    """Runs in the container once for each changed parameter, with its name and value as two more arguments."""
    sync: bool = False
    """Only decides the policy that is reported: Trimtab always waits for the command."""
    batch_reload: bool = False
    """Run the command once, with all the changes on standard input."""
    batch_params_formatter_template: str = ""
    """A Go template for that input, given the map of changes. By default each is a line NAME=VALUE."""
    script_config: Scripts | None = None
    """Scripts to put on the command's PATH."""
    tools_setup: dict[str, Any] | None = None
    """Not acted on: there is no sidecar."""


class TemplateTrigger(Scripts):
    sync: bool = False
    """Only decides the policy that is reported: Trimtab always waits for the script."""


class AutoTrigger(Model):
    process_name: str = ""
    """The program that watches its own file. Only a note."""


class Reload(Model):
    unix_signal_trigger: SignalTrigger | None = None
    """Send a signal, at which the program reads the whole file again."""
    shell_trigger: ShellTrigger | None = None
    """Run a command."""
    tpl_script_trigger: TemplateTrigger | None = None
    """Run the Go template that reload.yaml in a ConfigMap names."""
    auto_trigger: AutoTrigger | None = None
    """Do nothing once the file has arrived."""
    target_pod_selector: dict[str, Any] | None = None
    """The v1beta1 place of selector."""


class ConstraintSpec(Model):
    """What is known about a program's configuration files."""

    takes_nulls: ClassVar[bool] = True  # as a chart's empty list is

    formatter_config: FileFormat | None = None
    """The files' format. Required."""
    configuration_schema: Schema | None = None
    """The valid names and values."""
    cfg_schema_top_level_name: str = ""
    """The CUE definition to use, without its #; the first by default."""
    static_parameters: tuple[str, ...] = ()
    """Names whose change needs a restart."""
    dynamic_parameters: tuple[str, ...] = ()
    """Names whose change can be reloaded. With neither list, every change needs a restart."""
    immutable_parameters: tuple[str, ...] = ()
    """Names that must not change."""
    reload_options: Reload | None = None
    """How to reload. With neither this nor engine, every change needs a restart."""
    selector: dict[str, Any] | None = None
    """A label selector for the pods in which the trigger runs. The others only get the file."""
    script_configs: tuple[Scripts, ...] = ()
    """Scripts to put on the PATH of a shell trigger."""
    dynamic_action_can_be_merged: bool | None = None
    """If false, a change that needs a restart first reloads its dynamic parameters."""
    reload_static_params_before_restart: bool = False
    """That reload takes the static parameters too."""
    tools_image_spec: dict[str, Any] | None = None
    """Not acted on: there is no sidecar."""
    downward_api_options: tuple[dict[str, Any], ...] = field(default=(), name="downwardAPIOptions")
    """Not acted on: there is no sidecar."""

    engine: EngineName | None = None
    """(Trimtab) Ask this database about names and values, reload through it, and read values back from it."""
    strict: bool = False
    """(Trimtab) Refuse names that the schema lacks, instead of warning. Always so with engine."""
    secret_parameters: tuple[str, ...] = ()
    """(Trimtab) Names whose values are masked, beside those that look like passwords."""
    check_command: tuple[str, ...] = ()
    """(Trimtab) Runs in a pod with the new file on standard input, before it is written. Exit 0 accepts it."""
    read_back_command: tuple[str, ...] = ()
    """(Trimtab) Runs in each pod with a name as one more argument, and prints the value that is live."""

    file_format_config: FileFormat | None = None
    """The v1beta1 name of formatterConfig."""
    parameters_schema: Schema | None = None
    """The v1beta1 name of configurationSchema."""
    reload_action: Reload | None = None
    """The v1beta1 name of reloadOptions."""
    merge_reload_and_restart: bool | None = None
    """The v1beta1 name of dynamicActionCanBeMerged."""
    triggered_actions: tuple[dict[str, Any], ...] = field(default=(), name="downwardAPIChangeTriggeredActions")
    """The v1beta1 name of downwardAPIOptions."""


class Converted(Model):
    generation: int
    """The generation of the spec that was converted."""
    schema: dict[str, Any]
    """The OpenAPI schema. x-unit gives a number's unit."""


class ConstraintStatus(Status):
    """Whether the constraint can be used."""

    phase: str = ""
    """Available or Unavailable."""
    message: str = ""
    """Why it is unavailable."""
    converted: Converted | None = None
    """(Trimtab) The CUE schema, as values are checked against it."""
