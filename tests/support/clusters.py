"""KubeBlocks Clusters for tests. Definitions are cluster-scoped, so each is named after the test's namespace."""

from tests.support import build, component
from trimtab.cli.examples import EXAMPLES
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CONFIG_MAP, POD, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_DEFINITION, CONFIGURATION, REQUEST

TEMPLATE = "mode = fine\nlevel = {{ div (getContainerMemory (index .podSpec.containers 0)) 1048576 }}\n"
CLAIM_TEMPLATE = {"name": "data", "spec": {"resources": {"requests": {"storage": "1Gi"}}}}


def toy_definition(space, config=None, **fields):
    (container,) = component.toy()["spec"]["template"]["spec"]["containers"]
    container["volumeMounts"].append({"name": "data", "mountPath": "/data"})
    source = {"templateRef": "template", "namespace": space.name, "constraintRef": space.name}
    toy = {
        "name": "toy",
        "workloadType": "Stateful",
        "podSpec": {"containers": [container]},
        "service": {"ports": [{"name": "http", "port": 8080}]},
        "configSpecs": [{"name": "main", "volumeName": "conf"} | source | (config or {})],
        "statefulSpec": {"updateStrategy": "Parallel"},
    }
    credential = {"password": "$(RANDOM_PASSWD)", "url": "$(SVC_FQDN):$(SVC_PORT_http)/$(CONN_CREDENTIAL).password"}
    spec = {"connectionCredential": credential, "componentDefs": [toy | fields]}
    return build.manifest(CLUSTER_DEFINITION, space.name, spec=spec)


def part(name="db", memory="64Mi", **fields):
    usual = {
        "componentDefRef": "toy",
        "resources": {"limits": {"memory": memory}},
        "volumeClaimTemplates": [CLAIM_TEMPLATE],
    }
    return {"name": name} | usual | fields


def cluster(space, *parts, policy="Delete", **spec):
    usual = {"clusterDefinitionRef": space.name, "terminationPolicy": policy, "componentSpecs": list(parts) or [part()]}
    return build.manifest(CLUSTER, "shop", spec=usual | spec)


def template(text=TEMPLATE, name="template"):
    return build.manifest(CONFIG_MAP, name, data={component.FILE: text})


async def define(space, config=None, schema=None, **fields):
    await component.constraint(space, configurationSchema=schema and {"schema": schema})
    await space.put(template(), toy_definition(space, config, **fields))


async def example(space, engine, *renamed):
    """One of the examples, with its definition and its template made this test's own."""
    text = (EXAMPLES / f"{engine}-cluster.yaml").read_text()
    for old, new in (("namespace: default", f"namespace: {space.name}"), (f"{engine}-single", space.name), *renamed):
        text = text.replace(old, new)
    await space.put(*manifests.parse(text.encode(), engine))


async def phase(space, wanted, name="shop"):
    def holds(obj):
        return (
            obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
            and obj["status"].get("phase") == wanted
        )

    return await space.until(CLUSTER, holds, name)


class Member(component.Component):
    """A component of a Cluster, with the tools of any other."""

    kind = STATEFUL_SET

    def __init__(self, space, cluster="shop", name="db", item="main", file=component.FILE):
        self.space, self.file, self.component, self.cluster, self.item = space, file, name, cluster, item
        self.name, self.config_map, self._requests = f"{cluster}-{name}", f"{cluster}-{name}-{item}", 0

    async def hurry(self):
        await self.space.until(CONFIGURATION, name=self.name)
        await self.space.edit(CONFIGURATION, {"spec": {"trialSeconds": 0}}, self.name)

    async def pods(self):
        return [
            p
            for p in await self.space.all(POD)
            if objects.name(p).startswith(self.name) and not objects.is_terminating(p)
        ]

    async def ask(self, parameters=None, **options):
        self._requests += 1
        name = f"{self.component}-{self._requests}"
        request = component.request(
            name, parameters, file=self.file, component=self.component, clusterRef=self.cluster, **options
        )
        for item in request["spec"].get("reconfigure", {}).get("configurations", ()):
            item["name"] = self.item if item["name"] == "main" else item["name"]
        await self.space.put(request)
        return name

    async def restart(self, phase="Succeed", **options):
        return await self.change(None, phase, type="Restart", restart=[{"componentName": self.component}], **options)

    async def send(self, type_, *parts, kind=REQUEST, **spec):
        """A day-2 request for this component, by default in the oldest shape."""
        self._requests += 1
        name, field = f"{type_.lower()}-{self._requests}", type_[0].lower() + type_[1:]
        own = {field: [{"componentName": self.component} | each for each in parts]} if parts else {}
        whose = {"clusterRef" if kind == REQUEST else "clusterName": self.cluster}
        await self.space.create(build.manifest(kind, name, spec={"type": type_} | whose | own | spec), kind)
        return name

    async def operate(self, type_, *parts, phase="Succeed", kind=REQUEST, **spec):
        return await self.ended(await self.send(type_, *parts, kind=kind, **spec), phase, kind)

    async def spec(self):
        listed = (await self.space.get(CLUSTER, self.cluster))["spec"]["componentSpecs"]
        return next(each for each in listed if each["name"] == self.component)
