"""Go templates with Sprig, within limits. Rendering is slow and blocks, so controllers call it from a thread."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import gotpl
from gotpl.runtime.gofmt import sprintf

from trimtab import workers
from trimtab.errors import TrimtabError
from trimtab.templates import sprig, values

# They would show the operator's own environment or network to a template.
_WITHHELD = ("env", "expandenv", "getHostByName")
_BUDGET = gotpl.ExecutionBudget(max_iterations=100_000, max_template_depth=100, max_function_calls=100_000)

SECONDS = 10.0  # of processor time, so that neither a busy machine nor waiting for a pod counts
_MAX_TEXT = 32 * 2**20  # of a value on the way, which may be the base64 of the largest file
_MAX_ITEMS = 1_000_000


def _indented(spaces: int, text: str) -> int:
    return spaces * (text.count("\n") + 1)


def _printf(layout: object, *arguments: object) -> str:
    return sprintf(layout, *arguments)


def _padded(layout: str, *arguments: object) -> int:
    widths, position = [], 0
    for verb in re.findall(r"%[-+#. \d*]*.", layout):
        widths += [int(digits) for digits in re.findall(r"\d{1,20}", verb)]
        stars = verb.count("*")  # each takes its width from the arguments
        widths += [abs(value) for value in arguments[position : position + stars] if isinstance(value, int)]
        position += stars + (verb != "%%")
    return sum(widths)


# The size of what a function would make in one step, so that the message can name it.
_TEXT_SIZES: dict[str, Callable[..., int]] = {
    "repeat": lambda count, text: count * len(text),
    "printf": _padded,
    "indent": _indented,
    "nindent": _indented,
    "replace": lambda old, new, text: text.count(old) * len(new),
    "wrapWith": lambda width, separator, text: len(text) // max(width, 1) * len(separator),
    "join": lambda separator, items: sum(
        len(separator) + (len(item) if isinstance(item, str) else 1) for item in items
    ),
    **dict.fromkeys(("randAlpha", "randAlphaNum", "randAscii", "randBytes", "randNumeric"), lambda count: count),
}
_LIST_SIZES: dict[str, Callable[..., int]] = {
    "until": abs,
    "untilStep": lambda start, stop, step: (stop - start) // step,
    "seq": lambda *ends: abs(ends[-1] - (ends[0] if ends[1:] else 1)) // (abs(ends[1]) if ends[2:] else 1),
    "concat": lambda *lists: sum(map(len, lists)),
}


class TemplateError(TrimtabError):
    """A template does not parse, fails, or exceeds a limit."""


class _Stopped(BaseException):
    """No Exception, since some of Sprig's functions swallow those."""


def render(
    name: str,
    source: str,
    data: Mapping[str, Any],
    functions: Mapping[str, Callable[..., object]] | None = None,
    *,
    max_chars: int = 2**20,
    acting: workers.Functions | None = None,
) -> str:
    """`data` is plain values and functions. A TrimtabError that one of them raises passes through.

    They run in a worker process, so those that act or remember anything must be given as `acting`.
    """

    def work(stand_ins: workers.Functions) -> str:
        with _explained(name):
            return _parsed(name, source, {**(functions or {}), **stand_ins}, max_chars).render(data)

    def explained(function: Callable[..., object], *arguments: object) -> object:
        try:
            return function(*arguments)
        except (TypeError, ValueError, AttributeError, LookupError) as error:
            raise TemplateError(f"the template {name} fails: a function cannot take its arguments") from error

    return _in_a_worker(name, work, {key: functools.partial(explained, each) for key, each in (acting or {}).items()})


def check(name: str, source: str, functions: Mapping[str, Callable[..., object]]) -> None:
    """Raises TemplateError if it does not parse, or calls a function that there is not."""

    def work(_: workers.Functions) -> str:
        with _explained(name):
            _parsed(name, source, functions, 2**20)
        return ""

    _in_a_worker(name, work, {})


def _in_a_worker(name: str, work: Callable[[workers.Functions], str], outside: workers.Functions) -> str:
    _library()  # here, or each worker would make it
    try:
        return workers.call(work, SECONDS, outside)
    except workers.LimitError as error:
        raise TemplateError(f"the template {name} was stopped: {error}; look for a loop that does too much") from None


def _parsed(name: str, source: str, functions: Mapping[str, Callable[..., object]], max_chars: int) -> gotpl.Template:
    if len(source) > max_chars:  # which bounds the time that parsing takes
        raise TemplateError(f"the template {name} is longer than {max_chars:,} characters; split it")
    known = {**_library(), **functions}
    policy = gotpl.SandboxPolicy(
        allow_attributes=values.FIELDS,
        allow_methods=values.METHODS,
        allow_functions=known,
        max_template_chars=max_chars,
        default_budget=replace(_BUDGET, max_output_chars=max_chars),
    )
    return gotpl.Template(sprig.parsable(source), name=name, functions=known, sandbox=policy)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _Stopped as stopped:
        raise TemplateError(f"the template {name} was stopped: {stopped}") from None
    except gotpl.TemplateError as error:
        if isinstance(error.__cause__, TrimtabError | MemoryError):
            raise error.__cause__ from None
        raise TemplateError(f"the template {name} fails: {error}") from error
    except RecursionError:
        raise TemplateError(f"the template {name} is nested too deeply") from None


@functools.cache
def _library() -> Mapping[str, Callable[..., object]]:
    known = {key: function for key, function in sprig.functions().items() if key not in _WITHHELD}
    known["printf"] = _printf
    for sizes, limit, unit in ((_TEXT_SIZES, _MAX_TEXT, "characters"), (_LIST_SIZES, _MAX_ITEMS, "items")):
        for name, size in sizes.items():
            known[name] = _bounded(known[name], size, limit, f"{name} would make more than {limit:,} {unit}")
    return known


def _bounded(function: Callable[..., object], size: Callable[..., int], limit: int, why: str) -> Callable[..., object]:
    @functools.wraps(function)  # gotpl checks arguments against the signature
    def bounded(*arguments: object) -> object:
        with contextlib.suppress(TypeError, IndexError, ZeroDivisionError):  # odd arguments are the function's affair
            if size(*arguments) > limit:
                raise _Stopped(why)
        return function(*arguments)

    return bounded
