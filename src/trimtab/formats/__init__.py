"""Editors for configuration files that change one parameter and keep every other byte."""

from importlib import import_module

from trimtab.errors import UsageError
from trimtab.formats.base import EditError, Format, FormatError, Setting

__all__ = ["NAMES", "EditError", "Format", "FormatError", "Setting", "named"]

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
}
NAMES: tuple[str, ...] = tuple(_CLASSES)


def named(name: str, section: str = "") -> Format:
    """The format of that name. `section` is the ini section that names belong to; other formats ignore it."""
    if name not in _CLASSES:
        raise UsageError(f"there is no format {name!r}; use one of {', '.join(NAMES)}")
    module, _, attribute = _CLASSES[name].partition(".")
    make = getattr(import_module(f"{__name__}.{module}"), attribute)
    chosen: Format = make(section) if name == "ini" else make()
    return chosen
