"""The engine does with each flow what the table says. tests/workflows/test_flow.py holds `validate` to that table."""

from tests.support import engine
from tests.support.engine import variants
from tests.support.space import eventually, message, ready

pytestmark = engine.MARKS


@variants.each
async def test_the_engine_treats_it_as_the_table_says(dev_image, shared, variant):
    files = [each for each in engine.order().values() if each["kind"] == "ConfigMap"]
    obj = await engine.verdict(shared, *files, variant.workflow())
    seen, said = "refuses" if ready(obj)["reason"] != "Ready" else "loads", message(obj)
    if seen == "loads" and variant.engine != "loads":

        async def start():
            answer = await engine.ask(shared, "POST", "/app", json={"language": "English"})
            return engine.RACE not in answer[1] and answer

        code, said = await eventually(start)
        seen = "runs" if code == 201 else "fails"
    assert seen == variant.engine, said
