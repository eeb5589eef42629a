"""Other projects' manifests, which lie beside the checkout where they are available."""

from pathlib import Path

import pytest

from trimtab.kube import manifests

ROOT = Path(__file__).parents[3] / "shared" / "samples"

needed = pytest.mark.skipif(not ROOT.is_dir(), reason="needs other projects' manifests in ../shared/samples")


def read(folder, about=""):
    """The objects in the files that mention `about`. Some of the other files are not valid YAML."""
    paths = sorted(path for path in (ROOT / folder).rglob("*.yaml") if about in path.read_text())
    return [(path.relative_to(ROOT), obj) for path in paths for obj in parsed(path)]


def parsed(path):
    return manifests.parse(path.read_bytes(), str(path))


def fields(node, path="spec"):
    """Each field's path, and whether it is required."""
    node = node.get("items", node)
    for name, inner in node.get("properties", {}).items():
        yield f"{path}.{name}", name in node.get("required", ())
        yield from fields(inner, f"{path}.{name}")
