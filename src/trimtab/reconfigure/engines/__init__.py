"""The databases that Trimtab can talk to."""

import functools
from importlib import resources

import msgspec

from trimtab.kube.objects import Object
from trimtab.reconfigure.engines.base import Engine
from trimtab.reconfigure.engines.mysql import Mysql
from trimtab.reconfigure.engines.postgresql import Postgresql
from trimtab.reconfigure.engines.redis import Redis

ENGINES: dict[str, type[Engine]] = {"postgresql": Postgresql, "mysql": Mysql, "redis": Redis}


class Parameter(msgspec.Struct, omit_defaults=True):
    rule: Object
    dynamic: bool = False
    immutable: bool = False
    file_only: bool = False  # the server takes it from the file, and cannot be asked about it


class Catalog(msgspec.Struct):
    """An engine's parameters, for when no server can be asked. `tools/catalog.py` makes it from real servers."""

    versions: list[str]
    parameters: dict[str, Parameter]


@functools.cache
def catalog(engine: str) -> Catalog:
    return msgspec.json.decode((resources.files(__name__) / f"{engine}.json").read_bytes(), type=Catalog)
