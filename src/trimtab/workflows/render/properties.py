"""The managed properties, which Quarkus lets win over the user's."""

import re

from trimtab import formats
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.workflows.api import KeyRef
from trimtab.workflows.flow import definition
from trimtab.workflows.kinds import ROUTE, SINK_BINDING
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import Workflow

USER_FILE = "application.properties"
DISCOVERED = "org.kie.kogito.addons.discovery."
FILES_FIELD = "trimtab"  # of the dev engine's health report, which so tells which files it has loaded
FILES_HASH = f"quarkus.smallrye-health.additional.property.{FILES_FIELD}"

_OUT = "mp.messaging.outgoing."
_JOB_REQUESTS = _OUT + "kogito-job-service-job-request-events"
_TO_THE_SINK = {"url": "${K_SINK}", "connector": "quarkus-http", "method": "POST"}
_URI = re.compile(r"\$\{((?:kubernetes|knative|openshift):[^}]+)\}")
_IMMUTABLE = {"quarkus.http.port": "8080", "quarkus.http.host": "0.0.0.0"}
_NO_DEV_SERVICES = {"quarkus.devservices.enabled": "false", "quarkus.kogito.devservices.enabled": "false"}
_FOR_A_BUILD = {
    "quarkus.datasource.db-kind": "postgresql",
    "kogito.persistence.type": "jdbc",
    "kogito.persistence.proto.marshaller": "false",
}


def managed_file(workflow: Workflow) -> str:
    return f"application-{'dev' if workflow.is_dev else 'prod'}.properties"


def has_sink(workflow: Workflow, world: World) -> bool:
    """Only a SinkBinding supplies K_SINK, and without it a property that refers to it stops the engine."""
    return workflow.sink is not None and SINK_BINDING in world.served


def secret_variables(workflow: Workflow) -> dict[str, KeyRef]:
    """The platform's properties that come from Secrets, by the environment variable that carries each."""
    given = workflow.platform.spec.properties.flow
    return {
        _variable(p.name): p.value_from.secret_key_ref for p in given if p.value_from.secret_key_ref and not p.value
    }


def wanted_addresses(workflow: Workflow, user_text: str) -> dict[str, list[str]]:
    """The URIs to discover, each with the user's properties that are set to it. Raises FormatError."""
    operations = (function.operation.partition("?")[0] for function in workflow.spec.flow.functions)
    found: dict[str, list[str]] = {
        uri: [] for uri in operations if uri.startswith("knative:services.v1.serving.knative.dev")
    }
    for name, setting in formats.named("props-plus").read(user_text).items() if "${" in user_text else ():
        if uri := _URI.fullmatch(setting.value.strip()):
            found.setdefault(uri[1], []).append(name)
    return found


def managed(workflow: Workflow, world: World) -> dict[str, str]:
    """Later entries override earlier ones."""
    values = _for_the_profile(workflow, world)
    for given in workflow.platform.spec.properties.flow:
        if given.value:
            values[given.name] = given.value
        elif given.value_from.secret_key_ref:
            values[given.name] = f"${{{_variable(given.name)}:}}"
        elif given.value_from.config_map_key_ref:
            values[given.name] = world.platform_values.get(given.name, "")
    if world.keeps_first_defaults and workflow.profile == "preview" and workflow.database:
        values |= _FOR_A_BUILD
    # The dev image has a Data Index and a Jobs Service of its own, and nothing that reads these.
    values |= {} if workflow.is_dev else _for_platform_services(workflow, world)
    values |= _for_events(workflow, world)
    for uri, keys in wanted_addresses(workflow, world.user_properties).items() if world.discovered else ():
        if uri in world.discovered:
            values |= dict.fromkeys([*keys, DISCOVERED + uri], world.discovered[uri])
    values |= _NO_DEV_SERVICES if workflow.is_dev or world.keeps_first_defaults else {}
    return dict(sorted((values | _IMMUTABLE).items()))


def has_first_defaults(managed_text: str) -> bool:
    """Outside dev, the first release also set properties that the engine reads only while an image is built."""
    return "quarkus.kogito.devservices.enabled=" in managed_text


def route_host(route: Object | None) -> str:
    admitted = dig(route, "status", "ingress", default=[{}])
    return str(dig(route, "spec", "host") or (admitted or [{}])[0].get("host", ""))


def _for_the_profile(workflow: Workflow, world: World) -> dict[str, str]:
    if not workflow.is_dev:
        unread = {"kogito.events.grouping": "true"} if world.keeps_first_defaults else {}
        return {"kogito.events.usertasks.enabled": "false", "kogito.events.grouping.binary": "true"} | unread
    host = route_host(world.child(ROUTE))
    return {"quarkus.dev-ui.cors.enabled": "false"} | ({"quarkus.dev-ui.hosts": host} if host else {})


def _for_platform_services(workflow: Workflow, world: World) -> dict[str, str]:
    index, jobs = (world.platform_services.get(field) for field in ("dataIndex", "jobService"))
    channels = {"processdefinitions": "definitions", "processinstances": "processes"}
    values = {f"kogito.events.{channel}.enabled": str(bool(index)).lower() for channel in channels}
    values |= {f"{_JOB_REQUESTS}.connector": "quarkus-http", f"{_JOB_REQUESTS}.url": "http://localhost/v2/jobs/events"}
    sink = has_sink(workflow, world)
    if index:
        values["kogito.events.processdefinitions.errors.propagate"] = "true"
        for channel, path in channels.items():
            settings = _TO_THE_SINK if sink else {"url": f"{index}/{path}"}
            values |= {f"{_OUT}kogito-{channel}-events.{key}": value for key, value in settings.items()}
        values |= {} if sink else {"kogito.data-index.url": index, "kogito.data-index.health-enabled": "true"}
    if jobs and sink:
        values |= {f"{_JOB_REQUESTS}.{key}": value for key, value in _TO_THE_SINK.items()}
    elif jobs:
        values |= {"kogito.jobs-service.url": jobs, f"{_JOB_REQUESTS}.url": f"{jobs}/v2/jobs/events"}
        values |= {"kogito.jobs-service.health-enabled": "true"} if _has_timers(workflow.raw["flow"]) else {}
    return values


def _for_events(workflow: Workflow, world: World) -> dict[str, str]:
    sink = has_sink(workflow, world)
    kinds = {event.kind for event in workflow.spec.flow.events} if sink else set()
    values = {
        "org.kie.kogito.addons.knative.eventing.health-enabled": str(sink).lower(),
        "kogito.service.url": f"http://{workflow.name}.{workflow.namespace}",
    }
    if "produced" in kinds:
        values |= {f"{_OUT}kogito_outgoing_stream.{key}": _TO_THE_SINK[key] for key in ("connector", "url")}
    if "consumed" in kinds:
        incoming = "mp.messaging.incoming.kogito_incoming_stream"
        values |= {f"{incoming}.connector": "quarkus-http", f"{incoming}.path": "/"}
    return values


def _has_timers(flow: Object) -> bool:
    def waits(state: Object) -> bool:
        sleeps = state["type"] == "sleep" or any("sleep" in action for _, action in definition.actions(state, ()))
        return sleeps or bool(dig(state, "timeouts", "eventTimeout"))

    limits = (dig(flow, "timeouts", field) for field in ("workflowExecTimeout", "eventTimeout"))
    return any(limits) or any(map(waits, flow["states"]))


def _variable(name: str) -> str:
    """With a hash, since Quarkus would take a variable that is named like a property for that property."""
    return f"PLATFORM_{re.sub('[^A-Z0-9]+', '_', name.upper())}_{names.digest(name, 6).upper()}"
