"""Editors for configuration files that change one parameter and keep every other byte."""

from importlib import import_module

from trimtab.errors import UsageError
from trimtab.formats.base import EditError, Format, FormatError, Setting

__all__ = ["NAMES", "WITH_SECTIONS", "EditError", "Format", "FormatError", "Setting", "named"]

# Imported on demand: the parsers of YAML and HCL are slow to load.
_CLASSES = {
    "ini": "ini.Ini",
    "properties": "properties.Properties",
    "props-plus": "properties.JavaProperties",
    "redis": "redis.Redis",
    "yaml": "yaml.Yaml",
    "json": "json.Json",
    "toml": "toml.Toml",
    "xml": "xml.Xml",
    "hcl": "hcl.Hcl",
    "dotenv": "dotenv.Dotenv",
    "postgresql": "postgresql.Postgresql",
    "pgbouncer": "pgbouncer.Pgbouncer",
    "php": "php.Php",
}
NAMES: tuple[str, ...] = tuple(_CLASSES)
WITH_SECTIONS = ("ini", "pgbouncer", "php")


def named(name: str, section: str = "") -> Format:
    """The format of that name. Only those in WITH_SECTIONS heed `section`."""
    if name not in _CLASSES:
        raise UsageError(f"there is no format {name!r}; use one of {', '.join(NAMES)}")
    module, _, attribute = _CLASSES[name].partition(".")
    make = getattr(import_module(f"{__name__}.{module}"), attribute)
    chosen: Format = make(section) if name in WITH_SECTIONS else make()
    return chosen
