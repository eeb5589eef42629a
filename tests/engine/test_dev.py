"""The dev profile on the real engine, with Trimtab's own probes and security settings."""

import json

import pytest

from tests.support import build, engine, flows
from tests.support.flows import running
from tests.support.programs import trimtab, within
from tests.support.space import eventually, message, ready
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import EVENT, POD, REPLICA_SET, SECRET
from trimtab.workflows.kinds import PLATFORM, WORKFLOW
from trimtab.workflows.states import REFUSED

pytestmark = engine.MARKS

TEA = {"item": "tea", "path": "/items/tea", "total": "5 EUR", "carrier": "bicycle"}


@pytest.fixture
async def shop(dev_image, shared):
    await engine.loads(shared, *engine.order().values())
    return shared


def edited(name, old, new):
    text = json.dumps(engine.order()[name])
    assert old in text
    return json.loads(text.replace(old, new))


def with_properties(*lines):
    return edited("app-props", "currency=EUR", "\\n".join(["currency=EUR", *lines]))


async def spent_restarts(space):
    return [event["message"] for event in await space.all(EVENT) if event["reason"] == "RecoveryAttempt"]


async def test_it_starts_once_and_runs_a_switch_a_call_and_a_subflow(shop):
    assert (running(await shop.get(WORKFLOW)), (await engine.life(shop))[1]) == (("True", ""), 0)
    assert await engine.execute(shop) == {"answer": "nothing was ordered"}
    assert await engine.execute(shop, item="tea") == TEA
    assert await engine.got(shop, f"GET stock.{shop.name}.svc:80/items/tea")  # the address that was discovered


async def test_a_callback_waits_for_its_event(shop):
    inside = (await shop.get(WORKFLOW))["status"]["address"]["url"]
    instance = (await engine.call(shop, inside, {"invoice": "7"}))["id"]
    assert (await engine.call(shop, f"{inside}/{instance}"))["workflowdata"] == {"invoice": "7"}
    await engine.send(shop, inside.removesuffix("app"), "paid", instance, {"payer": "ada"})
    assert await engine.got(shop, "/items/7-ada")


async def test_a_timer_fires(shop):
    # The start can fail for the reason given at engine.RACE.
    await eventually(lambda: engine.execute(shop, later=True, payer="timer"), ignoring=ConnectionError)
    assert await engine.got(shop, "/items/-timer")


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("app", "5 ", "6 ", {"total": "6 EUR"}),
        ("app-props", "EUR", "CHF", {"total": "5 CHF"}),
        ("specs", "/items/", "/goods/", {"path": "/goods/tea"}),
        ("subflows", "bicycle", "barge", {"carrier": "barge"}),
    ],
    ids=["flow", "property", "OpenAPI file", "subflow"],
)
async def test_once_it_is_ready_an_edit_changes_the_very_next_result_in_the_same_pod(shop, name, old, new, changed):
    life = await engine.life(shop)
    await engine.loads(shop, edited(name, old, new))
    assert (await engine.execute(shop, item="tea"), await engine.life(shop)) == (TEA | changed, life)


async def test_an_openapi_file_that_gets_shorter_is_loaded_in_the_same_pod(shop):
    life = await engine.life(shop)
    await engine.loads(shop, edited("specs", "/items/", "/items-in-stock/"))
    assert (await engine.execute(shop, item="tea"))["path"] == "/items-in-stock/tea"
    await engine.loads(shop, engine.order()["specs"])
    assert (await engine.execute(shop, item="tea"), await engine.life(shop)) == (TEA, life)


async def test_what_is_deleted_from_the_end_of_an_openapi_file_loses_its_effect(shop):
    """What the engine leaves of its earlier copy would cause no error here, only a call to the wrong address."""
    for base in ("/shelf/top", "/shelf"):
        specs = engine.order()["specs"]
        specs["data"]["stock.yaml"] += f"servers:\n  - url: http://stock{base}"
        await engine.loads(shop, specs, engine.properties("currency=EUR\n"))
        assert (await engine.execute(shop, item="tea"))["path"] == f"{base}/items/tea"


async def test_an_edit_of_the_input_schema_decides_the_very_next_request(shop):
    app, files = engine.order()["app"], engine.order()["subflows"]
    app["spec"]["flow"] = {"dataInputSchema": "subflows/input.json", "states": [flows.state()]}
    for needed, other in (("item", "invoice"), ("invoice", "item")):
        files["data"]["input.json"] = json.dumps({"type": "object", "required": [needed]})
        await engine.loads(shop, files, app)
        assert [(await engine.ask(shop, "POST", "/app", json={key: "1"}))[0] for key in (needed, other)] == [201, 400]


async def test_an_edit_that_comes_during_a_reload_is_not_lost(shop):
    async def reloads():
        return (await engine.log(shop)).rpartition("Live reload total time")[2].count("Performed addonsConfig")

    await shop.put(edited("app-props", "EUR", "CHF"))
    await eventually(reloads)
    await engine.loads(shop, edited("app-props", "EUR", "SEK"))
    assert (await engine.execute(shop, item="tea"))["total"] == "5 SEK"


async def test_a_refused_edit_shows_the_engines_error_and_a_correction_heals_it_with_no_restart(shop):
    life = await engine.life(shop)
    obj = await engine.verdict(shop, edited("app", '"transition": "Send"', '"transition": "Sned"'))
    assert (ready(obj)["reason"], running(obj)) == (REFUSED, ("False", REFUSED))
    assert "There is no state for transition Sned" in " ".join(message(obj).split())
    why = await trimtab("why", "sf/app", *within(shop))
    assert (why.code, "Sned" in why.out, "app.sw.json" in why.out) == (1, True, True)

    await engine.loads(shop, engine.order()["app"])
    assert (await engine.execute(shop, item="tea"), await engine.life(shop)) == (TEA, life)
    assert await spent_restarts(shop) == []


async def test_the_engine_reads_every_managed_property_and_they_win_over_the_users(shop):
    mine = ("quarkus.http.port=9090", "quarkus.http.host=127.0.0.1", "quarkus.devservices.enabled=true")
    await engine.loads(shop, with_properties(*mine, "kogito.service.url=http://mine", "quarkus.dev-ui.hosts=app.test"))
    assert (await engine.execute(shop, item="tea"), await engine.unread(shop)) == (TEA, set())

    _, instances = await engine.ask(shop, "POST", "/graphql", json={"query": "{ProcessInstances {serviceUrl}}"})
    assert {each["serviceUrl"] for each in json.loads(instances)["data"]["ProcessInstances"]} == {
        f"http://app.{shop.name}"
    }
    # A Route's host is given by the same property.
    hosts = [{"Host": "app.test", "Origin": "https://app.test"}, {"Host": "other.test"}]
    assert [(await engine.ask(shop, "GET", "/q/dev-ui/", headers=each))[0] for each in hosts] == [200, 403]


async def test_the_example_runs_on_the_engine(shop, pytestconfig):
    path = pytestconfig.rootpath / "examples" / "greeting.yaml"
    (example,), app = manifests.parse(path.read_bytes(), str(path)), engine.order()["app"]
    await engine.loads(shop, app | {"spec": app["spec"] | {"flow": example["spec"]["flow"]}})
    assert await engine.execute(shop, known=True) == {"known": True, "greeting": "Good to see you again"}


async def test_a_flow_that_keeps_the_engine_from_starting_is_named_and_costs_no_restart(shop):
    await shop.put(edited("app", "stock.yaml#", "stok.yaml#"))
    await shop.delete(POD, objects.name(await engine.pod(shop)))
    sets = len(await shop.all(REPLICA_SET))

    async def has_crashed_twice():
        return (await engine.life(shop))[1] >= 2

    await eventually(has_crashed_twice, ignoring=(KeyError, ValueError))
    said = message(await engine.reaches(shop, REFUSED))
    assert ("code generation phase has failed" in said, "specs/shop/stok.yaml" in said) == (True, True)
    assert len(await shop.all(REPLICA_SET)) == sets

    await engine.loads(shop, engine.order()["app"])
    assert (await engine.execute(shop, item="tea"), await spent_restarts(shop)) == (TEA, [])


async def test_an_engine_whose_first_build_failed_takes_the_correction(shop):
    refused = await engine.verdict(shop, edited("subflows", "id: ship", "id: shop"))
    await shop.delete(POD, objects.name(await engine.pod(shop)))

    def is_refused_anew(obj):
        loading = obj["status"]["loading"]
        return loading.get("verdict") == "Refused" and loading["pods"] != refused["status"]["loading"]["pods"]

    await shop.until(WORKFLOW, is_refused_anew, patience=240)
    await engine.loads(shop, engine.order()["subflows"])
    assert (await engine.execute(shop, item="tea"), await spent_restarts(shop)) == (TEA, [])


async def test_a_platforms_secret_reaches_the_engine_and_is_kept_out_of_its_error(shop):
    def platform(more):
        value = {"secretKeyRef": {"name": "money", "key": "unit"}}
        return flows.platform(properties={"flow": [{"name": "currency", "valueFrom": value}, *more]})

    secret = build.manifest(SECRET, "money", stringData={"unit": "golden-doubloons"})
    misused = [{"name": "quarkus.http.limits.max-body-size", "value": "${currency}"}]
    obj = await engine.verdict(shop, secret, platform(misused))  # the variable makes a new pod, which never gets ready
    assert ready(obj)["reason"] == REFUSED
    assert ("quarkus.http.limits.max-body-size" in message(obj), "doubloons" in message(obj)) == (True, False)

    await engine.loads(shop, platform([]))
    assert (await engine.execute(shop, item="tea"))["total"] == "5 golden-doubloons"
    assert await spent_restarts(shop) == []
    await shop.delete(PLATFORM, "platform")
