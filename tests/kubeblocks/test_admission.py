"""What is refused, and how. There are no pods here, so the engines' catalogs and the constraints decide."""

from datetime import timedelta

import pytest

from tests.support import build, samples
from tests.support.component import FILE, TEXT, Component, configuration, constraint, item, item_status, request, toy
from tests.support.space import message
from trimtab import features
from trimtab.changes.api import CHANGE
from trimtab.changes.controller import beginning
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, STATEFUL_SET, Kind
from trimtab.kubeblocks.api import CONFIGURATION, CONSTRAINT, FLAT_REQUEST, REQUEST
from trimtab.runtime import marks

SCHEMA = {"properties": {"level": {"type": "integer", "minimum": 1, "maximum": 9}, "mode": {"type": "string"}}}


async def refused(app, manifest, reason="ValidateFailed", kind=REQUEST):
    await app.space.create(manifest, kind)
    failed = await app.ended(objects.name(manifest), "Failed", kind)
    validated = objects.condition(failed, "Validated")
    assert (validated["status"], validated["reason"]) == ("False", reason)
    return validated["message"]


async def validated(app, manifest, kind=REQUEST):
    name = objects.name(await app.space.create(manifest, kind))
    found = await app.space.until(kind, lambda obj: objects.condition(obj, "Validated"), name)
    assert objects.condition(found, "Validated")["status"] == "True", message(found)
    return name, objects.condition(found, "Validated")["message"]


def with_keys(*keys, name="main"):
    return request("r", reconfigure={"componentName": "db", "configurations": [{"name": name, "keys": list(keys)}]})


LEVEL = [{"key": "level", "value": "2"}]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (request("r", {"level": "2"}, component="dv"), "cluster shop has no component dv; it has db"),
        (with_keys({"key": FILE, "parameters": LEVEL}, name="mian"), "has no configuration mian; it has main"),
        (with_keys({"key": "ap.conf", "parameters": LEVEL}), "has no file ap.conf; it has app.conf, notes"),
        (with_keys({"key": "notes", "parameters": LEVEL}), "notes has no constraint, so it takes fileContent"),
        (with_keys({"key": FILE, "fileContent": "a = b"}), "app.conf has a constraint, so it takes parameters"),
        (with_keys({"key": FILE}), "spec.reconfigure.configurations[0].keys[0]: needs either parameters or"),
        (with_keys({"key": "../x", "fileContent": "a"}), "keys[0].key: must be a file's name"),
        (with_keys(), "spec.reconfigure.configurations[0].keys: is empty"),
        (request("r", {"level": "2\nmode = crash"}), "level: "),
        (request("r", {"mode": "other"}, policy="autoReload"), "only reloads, but mode is read only at start"),
        (request("r", reconfigure={"componentName": "db", "revision": 7}), "revision 7 was never live"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_faults_3_and_11_a_permanent_error_fails_at_once_and_changes_nothing(space, manifest, words):
    app = await Component.start(
        space, files={FILE: TEXT, "notes": ""}, items=[item(await constraint(space), keys=[FILE])]
    )
    await app.reaches("Ready")
    mark = space.audit_mark()
    assert words in await refused(app, manifest, "ClusterNotFound" if "no component" in words else "ValidateFailed")
    assert not {resource for resource, _ in space.writes_since(mark)} & {"configmaps", "configurations", "statefulsets"}


async def test_fault_17_a_request_that_makes_no_sense_fails_alone(space):
    app = await Component.start(space)
    assert await refused(app, request("empty")) == "spec.reconfigures: is required; add it"
    assert "spec.restart: is required" in await refused(app, request("restart", type="Restart"))
    assert "there are some for shop" in await refused(
        app, request("x", {"a": "b"}, clusterRef="Ü b"), "ClusterNotFound"
    )
    scaling = request("scale", type="VerticalScaling", verticalScaling=[{"componentName": "db"}])
    assert "verticalScaling[0]: needs requests or limits" in await refused(app, scaling)
    backup = request("backup", type="Backup")
    assert "Backup is not supported" in await refused(app, backup, "OpsTypeNotSupported")
    await validated(app, request("good", {"level": "2"}))
    with pytest.raises(ApiError, match="cannot change"):
        await space.edit(REQUEST, {"spec": {"reconfigure": {"componentName": "other"}}}, "good")


async def test_faults_1_5_and_6_the_whole_request_is_checked_against_the_constraint(space):
    name = await constraint(
        space, configurationSchema={"schema": {"properties": {"spec": SCHEMA}}}, immutableParameters=["mode"]
    )
    app = await Component.start(space, constraint_name=name)
    problems = await refused(app, request("r", {"color": "red", "level": "10", "mode": None}))
    assert problems == "mode is immutable; leave it as it is; level: '10' is out of range; use 1 to 9"
    assert await app.text() == TEXT


async def test_fault_10_an_unknown_name_is_a_warning_unless_the_constraint_is_strict(space):
    app = await Component.start(
        space, constraint_name=await constraint(space, configurationSchema={"schema": SCHEMA}, strict=True)
    )
    assert (await refused(app, request("strict", {"levle": "2"}))).endswith("no parameter levle; did you mean level?")
    await constraint(space, configurationSchema={"schema": SCHEMA})
    assert (await validated(app, request("lax", {"levle": "2"})))[1].startswith("warning: the constraint")


async def test_a_secret_value_is_masked_even_in_its_refusal(space):
    schema = {"properties": {"pin": {"type": "integer"}, "db.password": {"type": "string", "minLength": 99}}}
    name = await constraint(space, configurationSchema={"schema": schema}, secretParameters=["pin"])
    app = await Component.start(space, constraint_name=name)
    assert "pin: '***' is not a whole number" in await refused(
        app, request("r", {"pin": "hunter2", "db.password": "hunter3"})
    )
    assert "hunter" not in await app.everything_shown()


async def test_cue_is_converted_once_for_each_generation(space):
    name = await constraint(
        space, configurationSchema={"cue": "#Toy: {\n level?: int & <=9 | *1\n ...\n}\nconfiguration: #Toy"}
    )
    app = await Component.start(space, constraint_name=name)
    assert "use 9 or less" in await refused(app, request("r", {"level": "10"}))
    # If a pass converted again, it would undo this.
    await space.edit(CONSTRAINT, {"status": {"converted": {"schema": {"title": "kept"}}}}, name, "status")
    assert (await space.settle(name, CONSTRAINT))["status"]["converted"]["schema"]["title"] == "kept"

    await constraint(space, configurationSchema={"cue": "#Toy: {level?: int &}"})
    broken = await space.reaches("InvalidSpec", name, "spec.configurationSchema.cue: expected operand", CONSTRAINT)
    assert broken["status"]["phase"] == "Unavailable"
    assert "expected operand" in await refused(app, request("r2", {"level": "2"}))


async def test_a_constraint_can_be_written_for_v1beta1(space):
    spec = {
        "fileFormatConfig": {"format": "ini"},
        "reloadAction": {"autoTrigger": {}},
        "toolsImageSpec": {"mountPoint": "/t"},
    }
    beta = Kind("apps.kubeblocks.io/v1beta1", CONSTRAINT.name, CONSTRAINT.plural, namespaced=False)
    await space.client.apply(beta, build.manifest(beta, space.name, spec=spec))
    ready = await space.reaches("Ready", space.name, "ini files", CONSTRAINT)
    assert objects.condition(ready, "Unsupported")["message"].startswith("spec.toolsImageSpec: there is no sidecar")


async def test_a_target_is_refused_with_the_fix(space):
    app = await Component.start(space)
    await app.reaches("Ready")

    await space.edit(STATEFUL_SET, {"metadata": {"annotations": {marks.RECONFIGURE: None}}})
    await app.reaches(
        "InvalidTarget", "has not opted in; run `kubectl annotate statefulset/app trimtab.dev/reconfigure"
    )
    await space.edit(STATEFUL_SET, {"metadata": {"annotations": {marks.RECONFIGURE: "true"}}})

    await space.apply(toy(DEPLOYMENT, name="other"), DEPLOYMENT)
    assert "Deployment/other uses the ConfigMap conf too" in await refused(app, request("shared", {"level": "2"}))
    await space.delete(DEPLOYMENT, "other")

    await space.apply(configuration(toy(), [item(space.name)], "twin"), CONFIGURATION)
    await space.reaches("InvalidTarget", "shop-twin", "Configuration/shop-db is for the same workload", CONFIGURATION)

    await space.edit(STATEFUL_SET, {"spec": {"replicas": 0}})
    assert "is scaled to zero" in await refused(app, request("zero", {"level": "2"}))

    await space.edit(STATEFUL_SET, {"spec": {"template": {"spec": {"volumes": [{"name": "conf", "emptyDir": {}}]}}}})
    await app.reaches("InvalidTarget", "no ConfigMap behind a volume conf; put the file in a ConfigMap, and mount that")


@pytest.mark.parametrize("chosen", [features.ALL], ids=["all"])
async def test_what_a_containerized_workload_renders_is_refused(space):
    await space.run(build.workload())
    child = await space.get(DEPLOYMENT)
    volume = child["spec"]["template"]["spec"]["volumes"][0]["name"]
    await space.apply(configuration(child, [item(None, volume=volume)]), CONFIGURATION)
    await space.reaches(
        "InvalidTarget", "shop-db", "rendered from ContainerizedWorkload/app, which would", CONFIGURATION
    )


async def test_an_outside_edit_that_does_not_parse_is_reported_by_its_line_and_taken_out(space):
    app = await Component.start(space, files={"redis.conf": "hz 10\n"}, constraint_name="redis")
    await app.reaches("Ready")
    await app.edit_text('hz 10\nrequirepass "hunter2\n')
    stalled = await app.reaches("Refused", "redis.conf in the ConfigMap conf: line 2: has unbalanced quotes")
    assert stalled["status"]["configurationStatus"][0]["phase"] == "MergeFailed"
    await app.has_text("hz 10\n")
    await app.reaches("Refused", "It is taken out of the ConfigMap, and kept in Change/app-statefulset-2")
    assert "hunter2" not in await app.everything_shown()
    await app.edit_text("hz 10\n# fine again\n")
    await app.settled(3)
    assert await app.changes() == ["Succeeded", "Refused", "Succeeded"]


async def test_faults_13_and_14_requests_queue_in_order_and_each_is_woken_by_the_one_before(space):
    app = await Component.start(space)  # no pod ever comes, so each request runs until it is cancelled
    names = ["c", "b", "a"]
    for number, name in enumerate(names):
        await space.create(request(name, {"level": str(number + 2)}), REQUEST)
    for number, name in enumerate(names):
        await space.until(CONFIG_MAP, lambda cm, level=number + 2: f"level = {level}" in cm["data"][FILE], "conf")
        for waiting in names[number + 1 :]:
            assert (await space.reaches("Progressing", waiting, "queued behind", REQUEST))["status"][
                "phase"
            ] == "Pending"
        await space.edit(REQUEST, {"spec": {"cancel": True}}, name)
        await app.ended(name, "Cancelled")
    assert await app.text() == TEXT


async def test_fault_7_scaling_to_zero_confirms_nothing(space):
    app = await Component.start(space)
    name = await app.ask({"mode": "crash"})
    await space.reaches("Progressing", name, "0 of 2 pods exist", REQUEST)
    await space.edit(STATEFUL_SET, {"spec": {"replicas": 0}})
    await space.complete_rollout(STATEFUL_SET)
    await space.reaches("Progressing", name, "scaled to zero, so no pod can confirm it", REQUEST)
    await space.edit(CONFIGURATION, {"spec": {"progressDeadlineSeconds": 1}}, "shop-db")
    await app.ended(name, "Failed")
    assert await app.text() == TEXT


async def test_the_overrides_go_back_in_even_beside_an_edit_that_is_refused(space, monkeypatch):
    monkeypatch.setattr(beginning, "SETTLE", timedelta(hours=1))  # until it is taken out
    app = await Component.start(space, files={"redis.conf": "hz 10\n"}, constraint_name="redis")
    await app.change({"hz": "10"})
    await app.edit_text("hz 1\nmaxmemory-policy 20min\n")
    await app.reaches("Refused", "maxmemory-policy")
    await app.has_text("hz 10\nmaxmemory-policy 20min\n")


async def test_force_goes_first(space):
    app = await Component.start(space)
    first = await app.ask({"level": "2"})
    await space.reaches("Progressing", first, "0 of 2 pods exist", REQUEST)
    await app.ask({"color": "red"}, force=True)
    await app.ended(first, "Aborted")
    await space.until(CONFIG_MAP, lambda config_map: config_map["data"][FILE] == TEXT + "color = red\n", "conf")


async def test_a_request_can_wait_for_its_configuration_and_be_deleted_after_its_end(space):
    patient = request("early", {"level": "1"}, preConditionDeadlineSeconds=600, ttlSecondsAfterSucceed=1)
    patient["metadata"]["finalizers"] = ["opsrequest.kubeblocks.io/finalizer"]
    await space.create(patient, REQUEST)
    await space.reaches("Progressing", "early", "no Configuration in this namespace", REQUEST)
    app = await Component.start(space)
    await space.gone(REQUEST, "early")
    assert await app.overrides() == {"level": "1"}


async def test_ten_revisions_are_kept_with_their_content(space):
    app = await Component.start(space)
    for number in range(1, 13):
        await app.settled(number)
        await app.edit_text(f"{TEXT}# {number}\n")
    await app.settled(13)
    kept = (await space.settle("shop-db", CONFIGURATION))["status"]["revisions"]
    assert [revision["number"] for revision in kept] == list(range(13, 3, -1))
    assert set(await space.names(CHANGE)) == {f"app-statefulset-{number}" for number in range(4, 14)}
    assert len(await space.names(SECRET)) == 11  # with the history


@samples.needed
@pytest.mark.parametrize(
    ("engine", "file", "text"),
    [("postgresql", "postgresql.conf", ""), ("mysql", "my.cnf", "[mysqld]\n"), ("redis", "redis.conf", "")],
)
async def test_upstreams_own_requests_are_taken_unchanged(space, engine, file, text):
    (sample,) = (obj for path, obj in samples.read("reconfigure/ops", "Reconfiguring") if engine in path.name)
    spec = sample["spec"]
    items = [item(engine, spec["reconfigure"]["configurations"][0]["name"])]
    cluster = spec.get("clusterName") or spec["clusterRef"]
    app = await Component.start(space, files={file: text}, items=items, component=engine, clusterRef=cluster)
    sample["metadata"] = {"name": "sample"}
    if engine == "redis":
        assert "maxmemory-policy: '20min' is not one of" in await refused(app, sample)
    else:
        await space.create(sample, REQUEST)
        await app.approve(await space.reaches("AwaitingApproval", "sample", "Not every server is there", REQUEST))
        begun = await space.until(REQUEST, lambda obj: "reconfiguringStatus" in obj["status"], "sample")
        assert item_status(begun)["updatePolicy"] == ("simple" if engine == "postgresql" else "operatorSyncUpdate")
    assert (await space.get(REQUEST, "sample"))["spec"] == spec


async def test_the_shape_of_1_0_finds_the_file_or_asks_for_it(space):
    app = await Component.start(space, files={FILE: TEXT, "other.conf": "size = 1\n"})

    def flat(name, key):
        changes = [{"componentName": "db", "parameters": [{"key": key, "value": "5"}]}]
        return build.manifest(
            FLAT_REQUEST, name, spec={"clusterName": "shop", "type": "Reconfiguring", "reconfigures": changes}
        )

    assert "new could go in app.conf or other.conf" in await refused(app, flat("vague", "new"), kind=FLAT_REQUEST)
    await validated(app, flat("clear", "size"), FLAT_REQUEST)
    await space.until(CONFIG_MAP, lambda config_map: config_map["data"]["other.conf"] == "size = 5\n", "conf")
