"""Sound and broken flows, each with what the engine does with it."""

import copy
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml

from tests.support import engine, samples

_TABLE = yaml.safe_load(Path(__file__).with_name("variants.yaml").read_text())
_LANGUAGE = "sonataflow.org/expressionLang"


@dataclass(frozen=True)
class Variant:
    name: str
    of: str
    engine: str
    set: dict = field(default_factory=dict)
    unnoticed: str = ""  # why `validate` cannot tell

    def workflow(self):
        """With the pod of `engine.order`, so that one engine can take them all."""
        obj = engine.order()["app"]
        if self.of == "parcel":
            flow = copy.deepcopy(_TABLE["parcel"])
        else:
            sample = samples.parsed(samples.ROOT / "workflows" / f"{self.of}.yaml")[-1]
            flow = sample["spec"]["flow"]
            if language := sample["metadata"].get("annotations", {}).get(_LANGUAGE):
                obj["metadata"]["annotations"][_LANGUAGE] = language
        for path, value in self.set.items():
            _edit(flow, path.split("."), value)
        obj["spec"]["flow"] = flow
        return obj


def _edit(holder, path, value):
    key = int(path[0]) if isinstance(holder, list) else path[0]
    if path[1:]:
        _edit(holder[key], path[1:], value)
    elif value is None:
        del holder[key]
    elif key == len(holder):
        holder.append(value)
    else:
        holder[key] = value


ALL = [Variant(**row) for row in _TABLE["variants"]]


def among(chosen):
    cases = [pytest.param(v, id=f"{v.of}: {v.name}", marks=[] if v.of == "parcel" else samples.needed) for v in chosen]
    return pytest.mark.parametrize("variant", cases)


each = among(ALL)
