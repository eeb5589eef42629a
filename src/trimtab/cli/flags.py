"""The features' flags, which they describe as plain data, as Typer's options."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import typer

from trimtab import feature_settings
from trimtab.cli.options import seconds
from trimtab.runtime.settings import Duration, FeatureSettings, Flag

Command = TypeVar("Command", bound=Callable[..., None])


def of_every_feature(*, before: str) -> Callable[[Command], Command]:
    """Give a command the features' flags, ahead of its parameter `before`. They arrive as its keyword arguments."""

    def extend(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [_parameter(*pair) for settings in feature_settings.ALL for pair in _flags(settings)]
        at = [parameter.name for parameter in own].index(before)
        parameters = [*own[:at], *added, *own[at:]]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return extend


def read(settings: type[FeatureSettings], arguments: Mapping[str, Any]) -> FeatureSettings:
    given = ((field.name, flag, arguments[_key(flag)]) for field, flag in _flags(settings))
    return settings(**{name: flag.read(value) for name, flag, value in given if value not in (None, "", [])})


def _flags(settings: type[FeatureSettings]) -> Iterator[tuple[dataclasses.Field[Any], Flag]]:
    for field in dataclasses.fields(settings):
        yield field, field.type.__metadata__[0]  # type: ignore[union-attr]


def _key(flag: Flag) -> str:
    return flag.name.removeprefix("--").replace("-", "_")


def _parameter(field: dataclasses.Field[Any], flag: Flag) -> inspect.Parameter:
    is_duration = flag.takes is Duration
    option = typer.Option(
        flag.name,
        help=flag.help,
        show_default=flag.shown_default or True,
        metavar="DURATION" if is_duration else flag.metavar,
        parser=seconds if is_duration else None,
        envvar=flag.variable,
        min=flag.minimum,
        exists=flag.is_folder,
        file_okay=not flag.is_folder,
    )
    return inspect.Parameter(
        _key(flag),
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=field.default if flag.takes in (int, bool) else None,
        annotation=Annotated[flag.takes | None, option],
    )
