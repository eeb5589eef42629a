"""What a flow needs of the files beside it: API documents, a schema, and subflows."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from trimtab.kube.objects import Object, dig
from trimtab.workflows.flow import definition
from trimtab.workflows.flow.definition import Problem, items

_FIX = "add a ConfigMap that has it to spec.resources, or correct"


def problems(flow: Object, name: str, files: Mapping[str, str]) -> Iterator[Problem]:
    """`files` has the text of each by its path."""
    for at, function in items(flow, "functions", ()):
        uri, _, operation = function["operation"].partition("#")
        # An extension can give a document another name.
        if function.get("type", "rest") != "rest" or not operation or "extensions" in flow or not (path := _path(uri)):
            continue
        if path not in files:
            yield Problem((*at, "operation"), f"there is no file {path}; {_FIX} the path")
        elif files[path] and not _has(files[path], "operationId", operation):
            yield Problem((*at, "operation"), f"{path} has no operationId {operation}; correct it")

    schema = dig(flow, "dataInputSchema", "schema") or flow.get("dataInputSchema")
    if isinstance(schema, str) and (path := _path(schema)) and path not in files:
        yield Problem(("dataInputSchema",), f"there is no file {path}; {_FIX} the path")

    flows = [text for path, text in files.items() if path.endswith((".sw.json", ".sw.yaml", ".sw.yml"))]
    for at, action in (each for to, state in items(flow, "states", ()) for each in definition.actions(state, to)):
        wanted = dig(action, "subFlowRef", "workflowId") or action.get("subFlowRef")
        if isinstance(wanted, str) and wanted != name and not any(not t or _has(t, "id", wanted) for t in flows):
            yield Problem((*at, "subFlowRef"), f"there is no workflow with the id {wanted}; {_FIX} the id")


def _path(uri: str) -> str:
    """Empty if it is not among the resources."""
    path = uri.removeprefix("classpath:")
    return "" if ":" in path or "{" in path else posixpath.normpath(path.lstrip("/"))


def _has(text: str, field: str, value: str) -> bool:
    """In JSON or YAML. It errs towards yes, and so needs no parser."""
    return re.search(rf"""\b{field}["']?\s*:\s*["']?{re.escape(value)}(?![\w-])""", text) is not None
