"""The pod spec."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from trimtab.changes.specs import copies
from trimtab.kube import references as named
from trimtab.kube.kinds import CONFIG_MAP, SECRET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.workflows.kinds import KNATIVE_SERVICE
from trimtab.workflows.render import properties
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import OWN_POD_FIELDS, Workflow

CONTAINER = "workflow"
PORT = 8080
DEV_ROOT = "/home/kogito/serverless-workflow-project/src/main/resources"

_DEFAULT_PORT = {"name": "h2c", "containerPort": PORT, "protocol": "TCP"}
_SECURITY = {
    "allowPrivilegeEscalation": False,
    "privileged": False,
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}
_PROBES = {"livenessProbe": "live", "readinessProbe": "ready", "startupProbe": "started"}
_HANDLERS = {"exec", "grpc", "httpGet", "tcpSocket"}
_INJECTED = {"env": ("K_SINK", "K_CE_OVERRIDES", "K_CA_CERTS"), "volumeMounts": ("kne-bundle-volume",)}


class Reference(NamedTuple):
    kind: Kind
    name: str
    key: str  # empty if all are read
    is_optional: bool


def spec(workflow: Workflow, world: World, made: Iterable[Object] = ()) -> Object:
    """It reads the copies in `made` in place of their originals."""
    template = _tidied(workflow.raw.get("podTemplate", {}))
    volumes, mounts = _storage(workflow)
    main = _main(workflow, world, template.get("container", {}), mounts)
    pod = {field: value for field, value in template.items() if field not in OWN_POD_FIELDS}
    pod["volumes"] = _merged_by("name", pod.get("volumes", ()), volumes)
    pod["containers"] = _merged_by("name", pod.get("containers", ()), [main])

    # To Knative's Service these lists are one value, so leaving out what a SinkBinding injects would start a fight.
    live = dig(world.child(KNATIVE_SERVICE), "spec", "template", "spec", default={})
    if live and properties.has_sink(workflow, world):
        pod["volumes"] = _merged_by("name", pod["volumes"], _named(live, "volumes", _INJECTED["volumeMounts"]))
        for container, running in zip(pod["containers"], live.get("containers", ()), strict=False):
            for field, injected in _INJECTED.items():
                container[field] = _merged_by(
                    "name", container.get(field, ()), _named(running, field, injected), keeps=True
                )
    for field in ("containers", "initContainers"):
        pod[field] = [_applicable(container) for container in pod.get(field, ())]
    tidied: Object = _tidied(pod)
    copies.redirect(tidied, made)
    return tidied


def references(pod: Object, *, with_volumes: bool) -> Iterator[Reference]:
    """The ConfigMaps and Secrets that a pod reads."""
    for kind in (CONFIG_MAP, SECRET):
        for given in (named.to if with_volumes else named.in_variables)(kind, pod):
            name = given.get("secretName") or given.get("name", "")
            yield Reference(kind, str(name), str(given.get("key", "")), bool(given.get("optional")))


def _main(workflow: Workflow, world: World, given: Object, mounts: list[Object]) -> Object:
    container: Object = {"terminationMessagePolicy": "FallbackToLogsOnError", "securityContext": _SECURITY}
    for field, path in _PROBES.items():
        probe: Object = {
            "httpGet": {"path": f"/q/health/{path}", "port": PORT},
            "timeoutSeconds": 3,
            "periodSeconds": 15,
        }
        probe |= {"initialDelaySeconds": 10, "failureThreshold": 5} if path == "started" else {}
        if field not in given and workflow.is_dev:
            probe["failureThreshold"] = 50
        elif field not in given and path == "started" and not world.keeps_first_defaults:
            probe["failureThreshold"] = 30  # with little CPU, the engine takes minutes to start
        if isinstance(given.get(field), dict) and given[field].keys() & (_HANDLERS - {"httpGet"}):
            del probe["httpGet"]  # a probe has one handler
        container[field] = probe
    if not given.get("image"):
        container["image"] = image = workflow.platform.spec.dev_mode.base_image or world.settings.dev_image
        if "@" not in image and image.rpartition("/")[2].partition(":")[2] in ("", "latest"):
            container["imagePullPolicy"] = "Always"
    container = _overlaid(container, given) | {"name": CONTAINER}

    others = [p for p in container.get("ports", ()) if p.get("name") != "h2c" and p.get("containerPort") != PORT]
    container["ports"] = [*others, _DEFAULT_PORT]
    container["env"] = _merged_by("name", container.get("env", ()), _environment(workflow))
    ours = {mount["name"] for mount in mounts}
    container["volumeMounts"] = _merged_by(
        "mountPath", (m for m in container.get("volumeMounts", ()) if m.get("name") not in ours), mounts
    )
    return container


def _storage(workflow: Workflow) -> tuple[list[Object], list[Object]]:
    """The volumes and their mounts."""

    def only(config_map: str, file: str, **more: bool) -> Object:
        return {"configMap": {"name": config_map, "items": [{"key": file, "path": file}], **more}}

    def volume(name: str, sources: list[Object], config_maps: Iterable[str] = ()) -> Object:
        return {"name": name, "projected": {"sources": [*sources, *({"configMap": {"name": n}} for n in config_maps)]}}

    settings = [
        only(f"{workflow.name}-props", properties.USER_FILE, optional=True),  # a user's own may lack that key
        only(f"{workflow.name}-managed-props", properties.managed_file(workflow)),
    ]
    if not workflow.is_dev:
        mount = {"name": "workflow-properties", "mountPath": "/deployments/config", "readOnly": True}
        return [volume("workflow-properties", settings)], [mount]
    folders = workflow.resource_folders()
    volumes = [volume("resources", settings, [workflow.name, *folders.pop("", ())])]
    mounts: list[Object] = [{"name": "resources", "mountPath": DEV_ROOT, "readOnly": True}]
    for folder, config_maps in folders.items():
        volumes.append(volume(f"res-{names.digest(folder, 12)}", [], config_maps))
        mounts.append({"name": volumes[-1]["name"], "mountPath": f"{DEV_ROOT}/{folder}"})
    return volumes, mounts


def _environment(workflow: Workflow) -> Iterator[Object]:
    def secret(name: str, reference: Object) -> Object:
        return {"name": name, "valueFrom": {"secretKeyRef": reference}}

    for name, reference in properties.secret_variables(workflow).items():
        yield secret(name, models.encode(reference))
    if (database := workflow.database) is None:
        return
    login, url = database.secret_ref, database.jdbc_url
    if service := database.service_ref:
        place = f"{service.name}.{service.namespace or workflow.namespace}:{service.port or 5432}"
        name, schema = (
            quote(part, safe="")
            for part in (service.database_name or "sonataflow", service.database_schema or workflow.name)
        )
        url = f"jdbc:postgresql://{place}/{name}?currentSchema={schema}"
    yield secret("QUARKUS_DATASOURCE_USERNAME", {"name": login.name, "key": login.user_key or "POSTGRESQL_USER"})
    yield secret(
        "QUARKUS_DATASOURCE_PASSWORD", {"name": login.name, "key": login.password_key or "POSTGRESQL_PASSWORD"}
    )
    yield {"name": "QUARKUS_DATASOURCE_DB_KIND", "value": "postgresql"}
    yield {"name": "QUARKUS_DATASOURCE_JDBC_URL", "value": url}
    yield {"name": "KOGITO_PERSISTENCE_TYPE", "value": "jdbc"}


def _applicable(container: Object) -> Object:
    """An apply merges variables by name, and ports by number and protocol, so each needs its whole key just once."""
    ports = [{"protocol": "TCP"} | port for port in container.get("ports", ())]
    return container | {"env": _merged_by("name", container.get("env", ()), ()), "ports": ports}


def _merged_by(key: str, earlier: Iterable[Object], later: Iterable[Object], *, keeps: bool = False) -> list[Object]:
    """Later items replace earlier ones. With `keeps`, earlier ones that share a key all stay."""
    later = list(later)
    if keeps:
        return [*(item for item in earlier if item.get(key) not in [other[key] for other in later]), *later]
    return list({str(item.get(key)): item for item in (*earlier, *later)}.values())


def _named(holder: Object, field: str, wanted: Iterable[str]) -> list[Object]:
    return [item for item in holder.get(field, ()) if item.get("name") in wanted]


def _overlaid(defaults: Object, given: Object) -> Object:
    """Maps merge, and anything else that is not empty replaces."""
    merged = dict(defaults)
    for field, value in given.items():
        if isinstance(value, dict) and isinstance(defaults.get(field), dict):
            merged[field] = _overlaid(defaults[field], value)
        elif value != "":
            merged[field] = value
    return merged


def _tidied(value: Any) -> Any:
    """Without nulls and empty lists. The API server keeps no record of those, so they would look like drift."""
    if isinstance(value, dict):
        return {field: _tidied(item) for field, item in value.items() if item is not None and item != []}
    return [_tidied(item) for item in value] if isinstance(value, list) else value
