"""Go templates with Sprig, within limits. Rendering is slow and blocks, so controllers do it in a thread."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gotpl
from gotpl.funcs import sprig

from trimtab.errors import TrimtabError

# They would show the operator's own environment or network to a template.
_WITHHELD = ("env", "expandenv", "getHostByName")
_BUDGET = gotpl.ExecutionBudget(max_iterations=100_000, max_template_depth=100, max_function_calls=100_000)


class TemplateError(TrimtabError):
    """A template does not parse, fails, or exceeds a limit."""


def render(
    name: str,
    source: str,
    data: Mapping[str, Any],
    functions: Mapping[str, Callable[..., object]] | None = None,
    *,
    max_chars: int = 2**20,
) -> str:
    """`data` is plain values and functions. A TrimtabError that one of them raises passes through."""
    known = {key: function for key, function in sprig.text_func_map().items() if key not in _WITHHELD}
    known |= functions or {}
    try:
        budget = replace(_BUDGET, max_output_chars=max_chars)
        policy = gotpl.SandboxPolicy(allow_functions=known, max_template_chars=max_chars, default_budget=budget)
        return gotpl.Template(source, name=name, functions=known, sandbox=policy).render(data)
    except gotpl.TemplateError as error:
        if isinstance(error.__cause__, TrimtabError):
            raise error.__cause__ from None
        raise TemplateError(f"the template {name} fails: {error}") from error
    except RecursionError:
        raise TemplateError(f"the template {name} is nested too deeply") from None
