"""Generate the list of a pod's fields from a real API server: `python -m tools.pod_fields`."""

import asyncio
import json
import tempfile
from pathlib import Path

from trimtab.kube.client import connect
from trimtab.local import cluster as local

FILE = Path(__file__).parent.parent / "src/trimtab/kubeblocks/clusters/pod_fields.json"


def fields(schemas: dict) -> dict[str, dict[str, str]]:
    """By type and field, the field's type. `[]` stands before the type of a list's items, and `{}` of a map's."""
    found: dict[str, dict[str, str]] = {}

    def type_of(node: dict) -> str:
        if reference := node.get("$ref") or node.get("allOf", [{}])[0].get("$ref"):
            whole = reference.rpartition("/")[2]
            name, properties = whole.rpartition(".")[2], schemas[whole].get("properties")
            if properties and name not in found:
                found[name] = {}
                found[name] |= {key: type_of(inner) for key, inner in properties.items()}
            return name if properties else "any"
        if node["type"] == "array":
            return f"[]{type_of(node['items'])}"
        return f"{{}}{type_of(node['additionalProperties'])}" if node["type"] == "object" else node["type"]

    type_of({"$ref": "io.k8s.api.core.v1.PodSpec"})
    return found


async def _ask(kubeconfig: Path) -> dict:
    async with connect(kubeconfig) as client:
        return json.loads(await client.request("GET", "/openapi/v3/api/v1"))["components"]["schemas"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, local.up(Path(folder, "cluster"), local.Node.NONE) as cluster:
        types = fields(asyncio.run(_ask(cluster.kubeconfig)))
    FILE.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(types[k])}" for k in sorted(types)) + "\n}\n")
