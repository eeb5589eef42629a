"""Loading a controller's code when it is first called. Most clusters use few of our kinds, and all of it is 10 MB."""

import functools
import importlib
from collections.abc import Callable
from typing import Any


class Deferred:
    """It stands in for a module whose functions, and nothing else, a Feature names.

    Import the module itself under TYPE_CHECKING, so that mypy and import-linter check its use.
    """

    def __init__(self, module: str) -> None:
        self._load = functools.cache(functools.partial(importlib.import_module, module))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: getattr(self._load(), name)(*arguments)
