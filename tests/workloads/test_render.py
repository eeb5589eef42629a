"""Pure rendering. Tests named for a fault are upstream faults that must not come back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.build import container, web, workload
from trimtab.kube import objects
from trimtab.runtime import marks, names
from trimtab.runtime.apply import converge
from trimtab.runtime.failures import InvalidError
from trimtab.workloads.render import render
from trimtab.workloads.render.storage import fnv1a
from trimtab.workloads.workload import APP, CHILD_KIND, COMPONENT, UID, Workload


def rendered(*containers, live=(), **fields):
    obj = workload(*containers, **fields)
    obj["metadata"] |= {"uid": "u-1", "namespace": "ns"}
    return render(Workload.of(obj), [converge.as_child(child, obj) for child in live])


def template(*containers, **fields):
    return rendered(*containers, **fields).main["spec"]["template"]


def first(**fields):
    return template(container(**fields))["spec"]["containers"][0]


def port(number, name="", **fields):
    return {"containerPort": number, "name": name} | fields


def from_secret(path, key, name="db", **fields):
    return {"path": path, "fromSecret": {"name": name, "key": key}} | fields


@pytest.mark.parametrize(
    ("text", "number"), [("/test/path/config", 3972676475), ("/opt/", 2503566296), ("/opt/xxx.log", 2835165584)]
)
def test_names_hash_as_upstreams_do(text, number):
    assert fnv1a(text) == number


@pytest.mark.parametrize(
    ("type_", "label", "kind"),
    [
        ("", "", "Deployment"),
        ("", "StatefulSet", "StatefulSet"),
        ("STATEFULset", "Deployment", "StatefulSet"),
        ("deployment", "StatefulSet", "Deployment"),
        ("daemonset", "StatefulSet", "Deployment"),
    ],
)
def test_the_type_then_the_label_picks_the_kind(type_, label, kind):
    main = rendered(type=type_, labels={CHILD_KIND: label}).main
    assert main["kind"] == kind
    assert "replicas" not in main["spec"]
    assert main["spec"].get("serviceName") == ("app" if kind == "StatefulSet" else None)


def test_fault_10_a_workload_with_no_labels_gets_defaults():
    result = rendered()
    assert result.main["spec"]["selector"] == {"matchLabels": {UID: "u-1"}}
    expected = {UID: "u-1", APP: "app", COMPONENT: "app"}
    assert objects.labels(result.main["spec"]["template"]) == expected | {
        "app": "app",
        "version": "v1",
        marks.MANAGED: "true",
    }
    assert objects.labels(result.service) == expected
    assert result.service["spec"]["selector"] == {COMPONENT: "app"}
    assert objects.labels(rendered(labels={"app.oam.dev/name": "shop"}).main)[APP] == "shop"


def test_the_users_labels_win_and_annotations_stay_off_the_pods():
    notes = {"team": "a", marks.LAST_APPLIED: "{}", "app.oam.dev/last-applied-configuration": "{}", marks.SUSPEND: "no"}
    result = rendered(labels={"app": "mine", "version": "7"}, annotations=notes, forceUpdateTimestamp="t1")
    pod = result.main["spec"]["template"]
    assert (objects.labels(pod)["app"], objects.labels(pod)["version"]) == ("mine", "7")
    assert "team" not in objects.annotations(pod)
    assert objects.annotations(pod)["forceUpdateTimestamp"] == "t1"
    for child in result.manifests:
        assert objects.annotations(child).keys() & notes.keys() == {"team"}


def test_a_canary_takes_its_targets_traffic_and_has_a_service_of_its_own():
    canary = rendered(name="next", pointToGrayName="stable", serviceMesh=True, labels={"version": "7"})
    labels = objects.labels(canary.main["spec"]["template"])
    assert rendered(name="stable").service["spec"]["selector"].items() <= labels.items()
    assert (labels["version"], labels["istio-injection"], objects.labels(canary.main)[COMPONENT]) == (
        "v2",
        "enabled",
        "stable",
    )
    assert canary.service["spec"]["selector"] == canary.main["spec"]["selector"]["matchLabels"] == {UID: "u-1"}


def test_fault_6_a_change_of_a_file_changes_the_pod_template():
    assert template(web("one")) == template(web("one")) != template(web("two"))


def test_fault_7_the_service_has_every_port_with_its_protocol():
    one = container(ports=[port(80, "http"), port(53, "dns", protocol="UDP"), port(53), port(80, "again")])
    two = container(name="side", ports=[port(81, "http", nodePort=30081), port(80, "dup")])
    service = rendered(one, two, serviceType="NodePort", serviceAnnotation={"a": "b"}).service
    found = [
        (p["name"], p["port"], p["targetPort"], p["protocol"], p.get("nodePort")) for p in service["spec"]["ports"]
    ]
    assert found == [
        ("cont-0-http", 80, 80, "TCP", None),
        ("dns", 53, 53, "UDP", None),
        ("cont-0-53", 53, 53, "TCP", None),
        ("cont-1-http", 81, 81, "TCP", 30081),
    ]
    assert (service["spec"]["type"], objects.annotations(service)["a"]) == ("NodePort", "b")


def test_a_port_keeps_its_name_until_it_is_renamed():
    def port_names(*containers):
        live = [rendered(container(ports=[port(80, "http")])).service]
        return [p["name"] for p in rendered(*containers, live=live).service["spec"]["ports"]]

    assert port_names(container(ports=[port(80, "http")]), container(name="b", ports=[port(81, "http")])) == [
        "http",
        "cont-1-http",
    ]
    assert port_names(container(ports=[port(80, "grpc")])) == ["grpc"]


def test_a_host_port_or_an_exclusive_claim_means_recreate():
    claim = {"volumes": [{"name": "d", "mountPath": "/d", "disk": {"required": "1Gi"}}]}
    for exclusive in (container(ports=[port(80, hostPort=90)]), container(resources=claim)):
        assert rendered(exclusive).main["spec"]["strategy"] == {"type": "Recreate"}


def test_only_a_pod_with_an_unprobed_container_has_to_stay_up_for_a_while():
    assert "minReadySeconds" not in rendered(web()).main["spec"]
    assert rendered(web(), container(name="side")).main["spec"]["minReadySeconds"] > 0


def test_variables():
    secret = {"name": "db", "key": "password"}
    env = [
        {"name": "TWICE", "value": "first"},
        {"name": "EMPTY", "value": "", "fromSecret": secret},
        {"name": "SECRET", "fromSecret": secret},
        {"name": "NEITHER"},
        *({"name": f"V{n}", "value": value} for n, value in enumerate((5432, True, 1.5, 0, False))),
        {"name": "TWICE", "value": "last"},
    ]
    assert [v.get("value", v.get("valueFrom")) for v in first(env=env)["env"]] == [
        *("last", "", {"secretKeyRef": secret}),
        *("5432", "true", "1.5", "0", "false"),
    ]
    assert "env[3]: NEITHER" in rendered(container(env=env)).unsupported[0]


def test_a_repeated_port_is_not_dropped_in_silence():
    (note,) = rendered(container(ports=[port(80, "a"), port(80, "b")])).unsupported
    assert note.startswith("spec.containers[0].ports[1]: an earlier entry")


def test_fault_11_limits_that_are_left_out_are_not_sent():
    resources = {"cpu": {"required": 0.5}, "memory": {"required": "1Gi", "limits": "0"}}
    assert first(resources=resources)["resources"] == {"requests": {"cpu": "0.5", "memory": "1Gi"}}
    assert not first().keys() & {"resources", "imagePullPolicy"}


def test_fault_12_files_in_one_directory_share_a_mount_and_a_secret_can_be_used_twice():
    files = [{"path": "/opt/a", "value": "1"}, {"path": " /opt/b ", "value": ""}]
    files += [from_secret("/user", "user"), from_secret("/password", "password", subPath=True)]
    result = rendered(container(config=files), initContainers=[container(name="init", config=files[:1])])
    pod = result.main["spec"]["template"]["spec"]
    volumes = {volume.pop("name"): volume for volume in pod["volumes"]}
    assert [(m["mountPath"], m.get("subPath"), volumes[m["name"]]) for m in pod["containers"][0]["volumeMounts"]] == [
        ("/opt/", None, {"configMap": {"name": "app-main-2503566296"}}),
        ("/user", None, {"secret": {"secretName": "db", "items": [{"key": "user", "path": "user"}]}}),
        ("/password", "password", {"secret": {"secretName": "db", "items": [{"key": "password", "path": "password"}]}}),
    ]
    assert {objects.name(c): c["data"] for c in result.config_maps} == {
        "app-init-2503566296": {"a": "1"},
        "app-main-2503566296": {"a": "1", "b": ""},
    }


def test_a_sub_path_file_has_a_volume_of_its_own():
    pod = template(container(config=[{"path": "/opt/xxx.log", "value": "x", "subPath": True}]))["spec"]
    assert pod["volumes"] == [{"name": "app-main-2835165584", "configMap": {"name": "app-main-2503566296"}}]
    assert pod["containers"][0]["volumeMounts"] == [
        {"name": "app-main-2835165584", "mountPath": "/opt/xxx.log", "subPath": "xxx.log"}
    ]


def test_fault_14_volumes_devices_and_platform_are_honoured():
    volumes = [
        {"name": "plain", "mountPath": "/p", "accessMode": "RO"},
        {"name": "scratch", "mountPath": "/s", "disk": {"required": "1Gi", "ephemeral": True}},
        {"name": "data", "mountPath": "/d", "sharingPolicy": "Shared", "disk": {"required": "2Gi"}},
    ]
    resources = {"volumes": volumes, "gpu": {"required": 1}, "extended": [{"name": "example.com/x", "required": "2"}]}
    sharing = container(name="init", resources={"volumes": [{"name": "data", "mountPath": "/seed"}]})
    result = rendered(container(resources=resources), initContainers=[sharing], osType="linux", arch="i386")
    pod = result.main["spec"]["template"]["spec"]
    assert {volume.pop("name"): volume for volume in pod["volumes"]} == {
        "plain": {"emptyDir": {}},
        "scratch": {"emptyDir": {"sizeLimit": "1Gi"}},
        "data": {"persistentVolumeClaim": {"claimName": "app-data"}},
    }
    assert {"name": "plain", "mountPath": "/p", "readOnly": True} in pod["containers"][0]["volumeMounts"]
    assert [c["spec"] for c in result.claims] == [
        {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "2Gi"}}}
    ]
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1", "example.com/x": "2"}
    assert (pod["nodeSelector"], pod.get("tolerations")) == (
        {"kubernetes.io/os": "linux", "kubernetes.io/arch": "386"},
        None,
    )


def test_a_node_selector_wins_and_tolerates_edge_nodes():
    pod = template(arch="arm", nodeSelector={"kubernetes.io/arch": "amd64"})["spec"]
    assert pod["nodeSelector"] == {"kubernetes.io/arch": "amd64"}
    assert pod["tolerations"] == [{"key": "node-role.kubernetes.io/edge", "effect": "NoExecute"}]


def test_an_init_container_loses_ports_and_probes_openly_and_pull_secrets_merge():
    result = rendered(container(imagePullSecret="r"), initContainers=[web(name="init", imagePullSecret="r")])
    pod = result.main["spec"]["template"]["spec"]
    assert not pod["initContainers"][0].keys() & {"ports", "readinessProbe"}
    assert [note.partition(":")[0] for note in result.unsupported] == [
        f"spec.initContainers[0].{f}" for f in ("ports", "readinessProbe")
    ]
    assert (pod["imagePullSecrets"], result.service) == ([{"name": "r"}], None)


def disk(path, size):
    return {"name": "d", "mountPath": path, "disk": {"required": size}}


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"image": None}, r"\.image: expected a string, got null"),
        ({"name": "Main"}, r"\.name: 'Main' must be"),
        ({"args": [8080]}, r"\.args\[0\]: expected a string, got an integer; put it in quotes"),
        ({"ports": [{"name": "a"}]}, r"\.ports\[0\]\.containerPort: is required"),
        ({"ports": [port(70000)]}, r"\.ports\[0\]\.containerPort: 70000 is not a port"),
        ({"ports": [port(1, "Web_Port")]}, r"\.ports\[0\]\.name: 'Web_Port' must be"),
        ({"ports": [port(1, "a"), port(2, "a")]}, r"\.ports\[1\]\.name: another port"),
        ({"ports": [port(1, protocol="tcp")]}, r"\.ports\[0\]\.protocol: 'tcp' is not one of 'SCTP', 'TCP', 'UDP'$"),
        ({"resources": {"memory": {"required": "64MB"}}}, r"\.resources\.memory\.required: '64MB' is not a quantity"),
        (
            {"resources": {"volumes": [disk("/a", "1Gi"), disk("/b", "2Gi")]}},
            r"\.resources\.volumes\[1\]\.disk: differs",
        ),
        ({"readinessProbe": {"periodSeconds": 1}}, r"\.readinessProbe: needs exactly one"),
        ({"readinessProbe": {"tcpSocket": {"port": "web"}}}, r"\.readinessProbe\.tcpSocket\.port: .* named 'web'"),
        ({"livenessProbe": {"exec": {}, "successThreshold": 2}}, r"\.livenessProbe\.successThreshold: must be 1"),
        ({"resources": {"memory": {"required": "1Gi", "limits": "1G"}}}, r"\.resources\.memory\.required: is above"),
        ({"env": [{"name": "A", "fromSecret": {"name": "a b", "key": "k"}}]}, r"\.env\[0\]\.fromSecret\.name"),
        ({"config": [{"path": "/a/b"}]}, r"\.config\[0\]: has neither value nor fromSecret"),
        ({"config": [{"path": "/a/", "value": ""}]}, r"\.config\[0\]\.path: '/a/' must end in a file name"),
        ({"config": [{"path": "/a", "value": ""}]}, r"\.config\[0\]\.path: '/a' would hide the whole image"),
        ({"config": [{"path": "/a/b", "value": v} for v in "12"]}, r"\.config\[1\]\.path: another entry writes"),
        ({"config": [{"path": "/a/b", "value": ""}, from_secret("/a/", "k")]}, r"\.config\[1\]\.path: something else"),
    ],
)
def test_a_bad_container_is_refused_by_its_field(fields, error):
    with pytest.raises(InvalidError, match=r"^spec\.containers\[0\]" + error):
        rendered(container(**fields))


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"name": "a.b"}, "metadata.name"),
        ({"name": "1st"}, "metadata.name"),
        ({"name": "a" * 53, "type": "statefulset"}, "metadata.name"),
        ({"serviceType": "ExternalName"}, "spec.serviceType"),
        ({"pointToGrayName": "app"}, "spec.pointToGrayName"),
        ({"dependency": [{"kind": "ContainerizedWorkload", "name": "app"}]}, "spec.dependency[0]"),
        ({"initContainers": [container()]}, "spec.containers[0].name"),
    ],
)
def test_a_bad_workload_is_refused_by_its_field(fields, field):
    with pytest.raises(InvalidError) as raised:
        rendered(**fields)
    assert str(raised.value).startswith(f"{field}: ")


_paths = st.builds("/{}/{}".format, st.sampled_from(["a", "a/b", "c.d"]), st.sampled_from("xyz"))
_secrets = st.builds(
    from_secret, _paths, st.sampled_from("kl"), st.sampled_from(["db", "d.b", "s" * 99]), subPath=st.booleans()
)
_inline = st.fixed_dictionaries({"path": _paths, "value": st.just("v"), "subPath": st.booleans()})


@given(st.lists(_inline | _secrets, unique_by=lambda file: file["path"]), st.sampled_from(["app", "a.b", "n" * 253]))
def test_any_mix_of_files_gives_valid_names_and_one_volume_for_each_mount(files, name):
    result = rendered(container(config=files), container(name="side", config=files[::-1]), name=name)
    pod = result.main["spec"]["template"]["spec"]
    volumes = [volume["name"] for volume in pod.get("volumes", ())]
    assert len(set(volumes)) == len(volumes)
    assert all(map(names.is_dns_label, volumes))
    assert {m["name"] for c in pod["containers"] for m in c.get("volumeMounts", ())} == set(volumes)
    made = set(map(objects.name, result.config_maps))
    assert {v["configMap"]["name"] for v in pod.get("volumes", ()) if "configMap" in v} == made
    assert all(len(name) <= names.MAX_NAME for name in made)
    assert all(len(value) <= names.MAX_LABEL for value in objects.labels(result.main["spec"]["template"]).values())
