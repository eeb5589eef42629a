"""Other projects' manifests, which lie beside the checkout where they are available."""

from pathlib import Path

import pytest

from trimtab.cli import manifests

ROOT = Path(__file__).parents[3] / "shared" / "samples"

needed = pytest.mark.skipif(not ROOT.is_dir(), reason="needs other projects' manifests in ../shared/samples")


def read(folder):
    paths = sorted((ROOT / folder).rglob("*.yaml"))
    return [(path.relative_to(ROOT), obj) for path in paths for obj in manifests.parse(path.read_bytes(), str(path))]
