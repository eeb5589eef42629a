"""Applications, against a real API server with no controllers."""

import pytest

from tests.support import apps, build
from tests.support.apps import app, component, entry, reaches, scaler, synced
from tests.support.programs import operating
from tests.support.space import Space, message
from trimtab.kube import objects
from trimtab.kube.kinds import (
    AUTOSCALER,
    CLAIM,
    CONFIG_MAP,
    CONTROLLER_REVISION,
    DEPLOYMENT,
    JOB,
    SECRET,
    SERVICE,
    Kind,
)
from trimtab.runtime import marks
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import kinds
from trimtab.workloads.apps import component as components
from trimtab.workloads.apps import fieldpaths
from trimtab.workloads.kinds import APPLICATION, COMPONENT, HEALTH_SCOPE, SCALER_TRAIT, WORKLOAD
from trimtab.workloads.settings import WorkloadSettings

IMAGE = "spec.containers[0].image"


def note(**data):
    return build.manifest(CONFIG_MAP, "", data=data)


def third_party(space, name="Gadget"):
    return Kind(f"{space.name}.example.com/v1", name, f"{name.lower()}s")


async def replicas(space, count, name="web"):
    return await space.until(DEPLOYMENT, lambda obj: obj["spec"]["replicas"] == count, name)


async def test_members_are_named_labelled_and_recorded_as_upstream_does_and_then_nothing_is_written(idle):
    scope = build.manifest(HEALTH_SCOPE, "all", spec={"workloadRefs": []})
    scopes = [{"scopeRef": apps.ref(HEALTH_SCOPE, "all")}]
    metadata = {"labels": {"team": "a"}, "annotations": {"owner": "ops", marks.ROLLBACK: "true"}}
    await idle.put(scope, component(image=IMAGE), component("plain", apps.plain()))
    await idle.put(
        app(entry("web", scaler(2), values={"image": "other"}, scopes=scopes), entry("plain"), metadata=metadata)
    )
    async with operating(idle):
        deployment = await replicas(idle, 2)
        assert deployment["metadata"]["generation"] == 1
        await idle.reaches("Unhealthy", "all", "ContainerizedWorkload/web: Ready:0/2", HEALTH_SCOPE)
        for name in ("web", "plain"):
            await idle.complete_rollout(name=name)
        done = await reaches(idle, "Ready", "2 of 2 components are ready")
        healthy = await idle.reaches("Ready", "all", kind=HEALTH_SCOPE)
        await idle.event("AppliedComponents")

    workload, (trait,) = await idle.get(WORKLOAD, "web"), await idle.all(SCALER_TRAIT)
    ours = {"app.oam.dev/name": "app", "app.oam.dev/component": "web", "app.oam.dev/revision": "web-v1", "team": "a"}
    assert (ours | {"app.oam.dev/resourceType": "WORKLOAD"}).items() <= objects.labels(workload).items()
    assert (metadata["annotations"] | {"app.oam.dev/generation": "1"}).items() <= objects.annotations(workload).items()
    assert workload["spec"]["containers"][0]["image"] == "other"
    assert objects.name(trait).startswith("web-manualscalertraits-")
    assert trait["spec"]["workloadRef"] == apps.ref(WORKLOAD, "web")
    assert done["status"]["workloads"][0] == {
        "componentName": "web",
        "componentRevisionName": "web-v1",
        "workloadRef": apps.ref(WORKLOAD, "web"),
        "traits": [{"traitRef": apps.ref(SCALER_TRAIT, objects.name(trait))}],
        "scopes": scopes,
    }
    assert healthy["status"]["scopeHealthCondition"] == {"healthStatus": "HEALTHY", "total": 1, "healthyWorkloads": 1}

    mark = idle.audit_mark()
    await idle.put(component("witness", note()), app(entry("witness"), name="witness"))
    async with operating(idle):
        await reaches(idle, "Ready", name="witness")
        assert {name for resource, name in idle.writes_since(mark) if resource != "events"} <= {"witness", "witness-v1"}

        await idle.delete(APPLICATION)
        await idle.gone(APPLICATION)
    assert (await idle.get(HEALTH_SCOPE, "all"))["spec"]["workloadRefs"] == []


@pytest.mark.parametrize(
    ("broken", "reason", "words"),
    [
        (entry(values={"size": 1}), "InvalidSpec", "parameterValues[0].name: Component/web declares no parameter size"),
        (
            entry("strict"),
            "InvalidSpec",
            "components[1].parameterValues: Component/strict requires the parameter image",
        ),
        (entry(values={"far": "x"}), "InvalidSpec", "parameters[1].fieldPaths[0]: spec.containers has 1 items"),
        (
            entry(values={"typo": "x"}),
            "InvalidSpec",
            "[2].fieldPaths[0]: a ContainerizedWorkload has no field spec.typo",
        ),
        (entry("nope"), "NotFound", "spec.components[1].componentName: there is no Component/nope"),
        (entry("web", scaler(1), scaler(2)), "InvalidSpec", "components[1].traits[1]: scales the same workload"),
        (entry("web", apps.volume(hostPath={"path": "/"})), "InvalidSpec", "--allow-host-paths"),
        (entry("note"), "InvalidSpec", "spec.components[1]: makes ConfigMap/note, as spec.components[0] does"),
        (entry(dataInputs=apps.takes("nope", IMAGE)), "InvalidSpec", "dataOutputName: there is no output nope"),
        (
            entry(dataInputs=apps.takes("own", IMAGE), dataOutputs=apps.gives("own", "status.replicas")),
            "InvalidSpec",
            "components[1].dataInputs[0]: data flows in a cycle, ContainerizedWorkload/web -> Containerized",
        ),
        (entry("node"), "InvalidSpec", "Deployment/node spec.template.spec.volumes[0].hostPath: reaches into the node"),
        (entry("key"), "InvalidSpec", "Secret/key stringData[...]: expected a string, got an integer"),
        (entry("odd", apps.volume(size="1Gi")), "InvalidSpec", "odd spec.template.spec.containers: expected a list"),
        (entry("role"), "KindNotAllowed", "Role is an RBAC kind, which no --allow-kind admits"),
        (entry("namespace"), "KindNotAllowed", "Namespace is not namespaced"),
        (entry("account"), "KindNotAllowed", "run the operator with --allow-kind ServiceAccount"),
    ],
)
async def test_a_mistake_is_reported_with_its_place_and_what_was_running_stays(idle, broken, reason, words):
    others = {
        "role": ("rbac.authorization.k8s.io/v1", "Role"),
        "namespace": ("v1", "Namespace"),
        "account": ("v1", "ServiceAccount"),
    }
    await idle.put(*(component(name, {"apiVersion": v, "kind": kind}) for name, (v, kind) in others.items()))
    await idle.put(component(image=IMAGE, far="spec.containers[5].image", typo="spec.typo"))
    for name, pod in (("node", {"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}), ("odd", {"containers": "x"})):
        await idle.put(component(name, build.rollout(DEPLOYMENT, "", pod)))
    await idle.put(component("key", build.manifest(SECRET, "", stringData={"pin": 1234})))
    await idle.put(component("strict", image={"required": True, "fieldPaths": [IMAGE]}))
    await idle.put(component("note", note(), text="data.text"), app(entry("note"), entry()))
    async with operating(idle, WorkloadSettings(other_kinds=frozenset({"Namespace"}))):
        before = await synced(idle)
        await idle.put(app(entry("note", values={"text": "changed"}), broken))
        failed = await reaches(idle, reason, words)
    assert objects.condition(failed, "Synced")["status"] == "False"
    assert failed["status"]["workloads"] == before["status"]["workloads"]
    assert "data" not in await idle.get(CONFIG_MAP, "note")
    assert (await idle.get(WORKLOAD, "web"))["metadata"]["generation"] == 1


async def test_faults_21_to_23_removed_fields_and_members_go_and_the_revision_label_moves(space):
    await space.put(component("note", note(a="1", b="2")))
    like_a_revision = note() | {"metadata": {"name": "note-v1", "namespace": "default"}}
    await space.put(component("other", like_a_revision), app(entry("note"), entry("other")))
    await reaches(space, "Ready")
    await space.put(component("note", note(a="1")))
    edited = await space.until(CONFIG_MAP, lambda obj: obj["data"] == {"a": "1"}, "note")
    assert objects.labels(edited)["app.oam.dev/revision"] == "note-v2"

    await space.put(app(entry("note")))
    await space.gone(CONFIG_MAP, "note-v1")
    await space.put(app())
    assert "memberKinds" not in (await reaches(space, "Ready", "no components"))["status"]
    assert await space.all(CONFIG_MAP) == []


async def test_a_member_removed_while_the_operator_was_down_is_pruned(idle):
    await idle.put(component("key", build.manifest(SECRET, "", stringData={"k": "v"})), app(entry("key")))
    async with operating(idle):
        await reaches(idle, "Ready")
        await idle.edit(SECRET, {"stringData": {"k": "edited"}}, "key")
        await idle.until(SECRET, lambda obj: obj["data"] == {"k": "dg=="}, "key")
    await idle.put(app())
    async with operating(idle):
        await idle.gone(SECRET, "key")


async def test_revisions_can_be_pinned_and_only_those_outlast_the_limit(space, monkeypatch):
    monkeypatch.setattr(components, "KEPT", 1)
    for number in (1, 2, 3):
        await space.put(component("note", note(n=str(number))))
        await space.reaches("Ready", "note", f"note-v{number}", COMPONENT)
        await space.put(app({"revisionName": "note-v1"}))
    await space.settle("note", COMPONENT)
    assert await space.names(CONTROLLER_REVISION) == ["note-v1", "note-v3"]
    await reaches(space, "Ready")
    assert (await space.get(CONFIG_MAP, "note"))["data"] == {"n": "1"}


async def test_fault_22_unnamed_third_party_traits_short_forms_and_kinds_that_arrive_later(idle):
    gadget = third_party(idle)
    spec = {"definitionRef": {"name": gadget.resource}, "workloadRefPath": "spec.on", "revisionEnabled": True}
    await idle.put(component(workload={"type": WORKLOAD.resource, "spec": build.workload()["spec"]}))
    short = {"name": SCALER_TRAIT.resource, "properties": {"replicaCount": 3}}
    await idle.put(app(entry("web", short, apps.trait(gadget, size=1), apps.trait(gadget, size=2))))
    async with operating(idle, WorkloadSettings(other_kinds=frozenset({f"gadget.{gadget.group}"}))):
        missing = await reaches(idle, "KindNotInstalled", f"does not serve Gadget of {gadget.api_version}")
        assert "does not serve Gadget" in missing["status"]["workloads"][0]["traits"][1]["message"]
        await replicas(idle, 3)

        await idle.install(gadget)
        applied = await synced(idle)
        assert "there is no TraitDefinition" in applied["status"]["workloads"][0]["traits"][1]["message"]
        assert sorted(obj["spec"]["size"] for obj in await idle.all(gadget)) == [1, 2]

        await idle.client.apply(
            kinds.TRAIT_DEFINITION, build.manifest(kinds.TRAIT_DEFINITION, gadget.resource, spec=spec)
        )
        name = applied["status"]["workloads"][0]["traits"][1]["traitRef"]["name"]
        await idle.until(gadget, lambda obj: obj["spec"].get("on") == apps.ref(WORKLOAD, "web"), name)
        for revision in ("web-v2", "web-v3"):
            await idle.put(component(workload=build.workload(build.web(revision), name="")))
            await idle.until(gadget, lambda obj, revision=revision: obj["spec"]["on"]["name"] == revision, name)
        kept = await idle.until(APPLICATION, lambda obj: obj["status"].get("historyWorkloads"))
    assert [each["revision"] for each in kept["status"]["historyWorkloads"]] == ["web-v2"]
    assert await idle.names(WORKLOAD) == ["web-v2", "web-v3"]


async def test_unknown_fields_are_left_out_with_a_warning_and_without_writing_again(space):
    misspelt = apps.plain(replicaz=2)
    misspelt["spec"]["template"]["spec"]["containers"][0]["imagePullPolicey"] = "Never"
    await space.put(component(workload=build.workload(name="", sidecars=1)), component("plain", misspelt))
    await space.put(app(entry(), entry("plain")))
    warning = objects.condition(await synced(space), "Unsupported")["message"]
    for path in ("web spec.sidecars", "plain spec.replicaz", "plain spec.template.spec.containers[0].imagePullPolicey"):
        assert f"{path}: unknown field" in warning
    mark = space.audit_mark()
    await space.edit(APPLICATION, {"status": {"status": "another controller's"}}, subresource="status")
    await space.complete_rollout(name="plain")
    await space.complete_rollout(name="web")
    assert (await reaches(space, "Ready"))["status"]["status"] == "another controller's"
    assert ("deployments", "plain") not in space.writes_since(mark)


async def test_data_waits_for_its_conditions_and_a_consumer_keeps_its_last_value(space):
    only_when = [{"op": "eq", "fieldPath": "data.state", "value": "up"}]
    await space.put(component("source", note()), component("sink", note()))
    sink = entry("sink", dataInputs=apps.takes("host", "data[db.host]"))
    await space.put(app(sink, entry("source", dataOutputs=apps.gives("host", "data.host", conditions=only_when))))
    waiting = await reaches(
        space, "AwaitingData", "ConfigMap/sink: waiting for ConfigMap/source: data.host is not there"
    )
    assert objects.condition(waiting, "Synced")["status"] == "True"
    assert waiting["status"]["dependency"]["unsatisfied"][0]["to"]["fieldPaths"] == ["data[db.host]"]
    assert await space.get(CONFIG_MAP, "sink") is None

    await space.edit(CONFIG_MAP, {"data": {"host": "a", "state": "up"}}, "source")
    await reaches(space, "Ready")
    await space.edit(CONFIG_MAP, {"data": {"host": "b", "state": "down"}}, "source")
    await reaches(space, "AwaitingData", "data.state is 'down', and has to be 'up'")
    assert (await space.get(CONFIG_MAP, "sink"))["data"] == {"db.host": "a"}


@pytest.mark.parametrize("workload", [None, apps.plain(replicas=5)], ids=["containerized", "plain"])
async def test_faults_19_and_26_a_scaler_holds_the_count_and_an_autoscaler_is_left_to_it(space, workload):
    await space.put(component(workload=workload), app(entry("web", scaler(3))))
    await replicas(space, 3)
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 9}}, "web", "scale")
    await replicas(space, 3)
    await space.delete(DEPLOYMENT, "web")
    assert (await replicas(space, 3))["metadata"]["generation"] == 1

    auto = apps.trait(kinds.AUTOSCALER_TRAIT, "auto", maxReplicas=9, targetCPUUtilizationPercentage=50)
    await space.put(app(entry("web", auto)))
    made = await space.until(AUTOSCALER, name="auto")
    assert made["spec"]["scaleTargetRef"] == apps.ref(DEPLOYMENT, "web")
    assert made["spec"]["metrics"][0]["resource"]["target"] == {"type": "Utilization", "averageUtilization": 50}
    await space.complete_rollout(name="web")
    await reaches(space, "Ready")
    assert (await space.get(DEPLOYMENT, "web"))["spec"]["replicas"] == 3
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 7}}, "web", "scale")
    await space.settle(kind=APPLICATION)
    if not workload:
        await space.settle("web")
    assert (await space.get(DEPLOYMENT, "web"))["spec"]["replicas"] == 7


async def test_traits_work_without_an_application(space):
    await space.put(build.workload(), apps.plain() | {"metadata": {"name": "theirs"}})
    for name, target in (
        ("a", apps.ref(WORKLOAD, "app")),
        ("b", apps.ref(WORKLOAD, "app")),
        ("c", apps.ref(DEPLOYMENT, "theirs")),
    ):
        await space.put(apps.trait(SCALER_TRAIT, name, replicaCount=4 if name != "b" else 1, workloadRef=target))
    await space.reaches("Conflict", "b", "ManualScalerTrait/a scales ContainerizedWorkload/app too", SCALER_TRAIT)
    await replicas(space, 4, "theirs")
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 0}}, "theirs")
    await replicas(space, 4, "theirs")

    await replicas(space, 4, "app")
    await space.until(WORKLOAD, lambda obj: "traits" in obj["status"])
    for name in ("b", "a"):
        await space.delete(SCALER_TRAIT, name)
    await space.until(WORKLOAD, lambda obj: "traits" not in obj["status"])
    assert (await space.get(DEPLOYMENT))["spec"]["replicas"] == 4


async def test_fault_19_a_scale_that_fails_stays_an_error(space):
    await space.put(note() | {"metadata": {"name": "note"}})
    await space.put(apps.trait(SCALER_TRAIT, "app", replicaCount=1, workloadRef=apps.ref(CONFIG_MAP, "note")))
    failed = await space.reaches("InvalidSpec", saying="has no spec.replicas", kind=SCALER_TRAIT)
    assert objects.condition(failed, "Synced")["status"] == "False"


async def test_faults_24_and_25_volumes_are_in_the_first_write_and_claims_stay_here_and_next_door(idle):
    neighbour = await Space.new(idle.cluster, idle.client)
    claims = [{"name": "kept"}, {"name": "node", "type": "HostPath", "hostPath": "/srv"}]
    traits = [
        apps.volume(persistentVolumeClaim="kept"),
        apps.volume(name="host", path="/host", persistentVolumeClaim="node"),
    ]
    scratch = apps.volume({"annotations": {marks.KEEP: "false"}}, size="1Gi")
    for space in (idle, neighbour):
        await space.put(component(), component("plain", apps.plain()))
        await space.put(app(entry("web", *traits), entry("plain", scratch), volumeClaims=claims))
    async with (
        operating(idle, WorkloadSettings(host_paths=True)),
        operating(neighbour, WorkloadSettings(host_paths=True)),
    ):
        for name, sources in (("web", ["kept", "/srv"]), ("plain", ["plain-0-data"])):
            first = await idle.until(DEPLOYMENT, name=name)
            pod = first["spec"]["template"]["spec"]
            found = [
                fieldpaths.get(v, ("persistentVolumeClaim", "claimName")) or fieldpaths.get(v, ("hostPath", "path"))
                for v in pod["volumes"]
            ]
            assert (first["metadata"]["generation"], sorted(filter(None, found))) == (1, sorted(sources))
            assert {mount["name"] for mount in pod["containers"][0]["volumeMounts"]} == {
                v["name"] for v in pod["volumes"]
            }
        assert objects.controller(await idle.until(CLAIM, name="kept")) is None
        assert objects.controller(await idle.until(CLAIM, name="plain-0-data"))["kind"] == "VolumeTrait"
        await neighbour.until(CLAIM, name="kept")

        web = await idle.get(DEPLOYMENT, "web")
        await idle.put(app(entry()))
        await idle.gone(kinds.VOLUME_CLAIM, "kept")
        await idle.until(DEPLOYMENT, lambda obj: len(obj["spec"]["template"]["spec"]["volumes"]) == 1, "web")
    assert objects.uid(await idle.get(DEPLOYMENT, "web")) == objects.uid(web)
    assert await idle.get(CLAIM, "kept")
    assert await neighbour.get(kinds.VOLUME_CLAIM, "kept")


async def test_what_upstream_made_is_taken_over_under_its_names(idle):
    given, owner = await idle.put(component(), app(entry("web", apps.volume(size="1Gi"))))
    ours, revision = build.owned_by(owner), {"revision": 7, "data": given}
    labelled = build.owned_by(given) | {"labels": {"controller.oam.dev/component": "web"}}
    await idle.create(build.manifest(CONTROLLER_REVISION, "web-v7", labelled, **revision), CONTROLLER_REVISION)
    workload = build.workload(name="web", forceUpdateTimestamp="left over")
    await idle.create(workload | {"metadata": {"name": "web"} | ours}, WORKLOAD, "oam")
    old = apps.volume(size="1Gi")
    old["spec"]["workloadRef"] = apps.ref(WORKLOAD, "web")
    trait = await idle.create(old | {"metadata": {"name": "web-trait-5d9f"} | ours}, kinds.VOLUME_TRAIT, "oam")
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    await idle.create(build.manifest(CLAIM, "web-0-data", build.owned_by(trait), spec=size), CLAIM, "oam")
    await idle.create(build.manifest(SERVICE, "dropped", ours, spec={"ports": [{"port": 80}]}), SERVICE, "oam")
    records = [
        {"componentName": "web", "workloadRef": apps.ref(WORKLOAD, "web"), "status": "theirs"},
        {"componentName": "dropped", "workloadRef": apps.ref(SERVICE, "dropped")},
    ]
    records[0]["traits"] = [{"traitRef": apps.ref(kinds.VOLUME_TRAIT, "web-trait-5d9f")}]
    await idle.edit(APPLICATION, {"status": {"workloads": records}}, subresource="status")

    async with operating(idle):
        (record,) = (await synced(idle))["status"]["workloads"]
        await idle.until(CLAIM, lambda obj: objects.controller(obj) is None, "web-0-data")
    assert record == records[0] | {"componentRevisionName": "web-v7"}
    assert await idle.names(kinds.VOLUME_TRAIT) == ["web-trait-5d9f"]
    assert "forceUpdateTimestamp" not in (await idle.get(WORKLOAD, "web"))["spec"]
    assert await idle.get(SERVICE, "dropped") is None


async def test_a_renamed_trait_takes_over_the_claim_before_the_old_one_goes(space):
    def named(name):
        return apps.volume({"name": name, "annotations": {marks.KEEP: "false"}}, size="1Gi")

    await space.put(component(), app(entry("web", named("old"))))
    claim = await space.until(CLAIM, name="web-0-data")
    await space.put(app(entry("web", named("new"))))
    await space.gone(kinds.VOLUME_TRAIT, "old")
    kept = await space.get(CLAIM, "web-0-data")
    assert (objects.uid(kept), objects.controller(kept)["name"]) == (objects.uid(claim), "new")


async def test_a_job_runs_once_and_a_member_stays_while_its_replacement_waits(space):
    def job(script):
        pod = {"restartPolicy": "Never", "containers": [build.container(script)]}
        return component("job", build.manifest(JOB, "", spec={"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}))

    await space.put(job("true"), component("old", note()), component("new", note()), app(entry("job"), entry("old")))
    assert "ttlSecondsAfterFinished" not in (await space.until(JOB, name="job"))["spec"]
    await space.put(
        app(
            entry("job", dataOutputs=apps.gives("end", "status.completionTime")),
            entry("new", dataInputs=apps.takes("end", "data.end")),
        )
    )
    await space.until(APPLICATION, lambda obj: obj["status"].get("dependency"))
    assert await space.names(CONFIG_MAP) == ["old"]
    await space.put(job("false"))
    await reaches(space, "Refused", "spec.template cannot change; delete Job/job")


async def test_somebody_elses_object_is_left_alone(space):
    await space.put(
        note(theirs="1") | {"metadata": {"name": "note"}}, component("note", note(ours="1")), app(entry("note"))
    )
    assert "ConfigMap/note exists and belongs to somebody else" in message(await reaches(space, "Conflict"))
    await space.delete(CONFIG_MAP, "note")
    await reaches(space, "Ready")


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("a.b[0].c", ("a", "b", 0, "c")),
        ("metadata.labels[app.oam.dev/name]", ("metadata", "labels", "app.oam.dev/name")),
        ("data['8080']", ("data", "8080")),
        *((bad, None) for bad in ("", ".a", "a.", "a..b", "a[", "a[0]b", "a b")),
    ],
)
def test_field_paths(text, path):
    if path:
        assert fieldpaths.parse(text, "at") == path
    else:
        with pytest.raises(InvalidError, match="is not a field path"):
            fieldpaths.parse(text, "at")
