"""Sprig's functions: gotpl's, corrected where they differ from Go's."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from gotpl.funcs import sprig
from gotpl.funcs.sprig import numeric
from gotpl.parse.lexer import lex
from gotpl.parse.tokens import TokenKind

from trimtab.templates import values

Function = Callable[..., Any]

_TIMES = ("now", "toDate", "mustToDate", "dateModify", "date_modify", "mustDateModify", "must_date_modify")
_JSON = ("toJson", "toPrettyJson", "toRawJson", "mustToJson", "mustToPrettyJson", "mustToRawJson")
# gotpl takes a wildcard only after = and !=. After the others, `1.2.x` means what `1.2` does.
_WILDCARD = re.compile(r"((?:[<>~^]=?|=[<>])\s*v?\d+(?:\.\d+)?)(?:\.[xX*])+")
_WILDCARD_IN_RANGE = re.compile(r"(?<=\d)(?:\.[xX*])+(?= +- )|( - +v?\d+(?:\.\d+)?)(?:\.[xX*])+")
_ANY_VERSION = re.compile(r"(?:>=|=>|[~^])\s*[xX*](?:\.[xX*])*")


def functions() -> dict[str, Function]:
    known: dict[str, Function] = dict(sprig.text_func_map())
    corrections: dict[str, Callable[..., object]] = {
        **dict.fromkeys(("semver", *_TIMES), lambda call, *given: values.as_in_go(call(*given))),
        **dict.fromkeys(_JSON, lambda call, value: call(values.for_json(value))),
        # The same hash under the name that Go gives it, which is the only one that some servers take.
        **dict.fromkeys(("bcrypt", "htpasswd"), lambda call, *given: re.sub(r"\$2b(?=.{57}$)", "$2a", call(*given))),
        "duration": lambda call, seconds: call(str(seconds) if isinstance(seconds, int) else seconds),
        "semverCompare": lambda call, constraint, version: call(_without_wildcards(constraint), version),
    }
    return known | {name: _corrected(known[name], how) for name, how in corrections.items()} | {"round": _round}


def parsable(source: str) -> str:
    """gotpl cannot parse `now.Unix`, which means `(now).Unix`."""
    if "now." not in source:
        return source
    pairs = itertools.pairwise(lex(source))
    calls = [a for a, b in pairs if (a.kind, a.value, b.kind) == (TokenKind.IDENTIFIER, "now", TokenKind.FIELD)]
    data = source.encode(errors="surrogatepass")  # a token's position counts bytes
    starts, ends = [0, *(call.end for call in calls)], [*(call.start for call in calls), len(data)]
    return b"(now)".join(data[start:end] for start, end in zip(starts, ends, strict=True)).decode(
        errors="surrogatepass"
    )


def _corrected(function: Function, how: Function) -> Function:
    @functools.wraps(function)  # gotpl checks arguments against the signature
    def corrected(*arguments: object) -> object:
        return how(function, *arguments)

    return corrected


def _without_wildcards(constraint: str) -> str:
    return _ANY_VERSION.sub(">=0", _WILDCARD_IN_RANGE.sub(r"\1", _WILDCARD.sub(r"\1", constraint)))


def _round(value: object, places: int, *thresholds: float) -> float:
    """gotpl multiplies exactly, and so rounds 0.15 down."""
    scaled = numeric.to_float64(value) * 10.0**places
    is_up = math.modf(scaled)[0] >= (thresholds[0] if thresholds else 0.5)
    return (math.ceil(scaled) if is_up else math.floor(scaled)) / 10.0**places
