"""The engine does with each flow what the table says. tests/workflows/test_flow.py holds `validate` to that table."""

import functools

from tests.support import engine, samples
from tests.support.engine import variants
from tests.support.space import eventually, message, ready
from trimtab.workflows.flow import definition
from trimtab.workflows.states import REFUSED

pytestmark = engine.MARKS

TAKEN = [variant for variant in variants.ALL if variant.engine != "refuses"]


def id_of(variant):
    return f"variant{TAKEN.index(variant)}"


@functools.cache
def all_that_are_taken():
    """Each is a file beside the workflow's own, so that one reload does for them all."""
    manifests = engine.order()
    for variant in (each for each in TAKEN if each.of == "parcel" or samples.ROOT.is_dir()):
        obj = variant.workflow()
        obj["metadata"]["name"] = name = id_of(variant)
        manifests["subflows"]["data"][f"{name}.sw.json"] = definition.document(obj, obj["spec"]["flow"])
    return list(manifests.values())


@variants.among(TAKEN)
async def test_the_engine_loads_it_and_then_does_as_the_table_says(dev_image, shared, variant):
    async def start():
        answer = await engine.ask(shared, "POST", f"/{id_of(variant)}", json={"language": "English"})
        return engine.RACE not in answer[1] and answer

    await engine.loads(shared, *all_that_are_taken())
    assert (await engine.ask(shared, "GET", f"/management/processes/{id_of(variant)}"))[0] == 200
    if variant.engine != "loads":
        code, said = await eventually(start)
        assert ("runs" if code == 201 else "fails") == variant.engine, said


@variants.among(variant for variant in variants.ALL if variant not in TAKEN)
async def test_the_engine_refuses_it(dev_image, shared, variant):
    obj = await engine.verdict(shared, *(engine.order() | {"app": variant.workflow()}).values())
    assert ready(obj)["reason"] == REFUSED
    print(message(obj))
