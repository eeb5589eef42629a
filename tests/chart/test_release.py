"""The chart that a tag publishes."""

import importlib.metadata
import re

import pytest

from tests.support.programs import trimtab
from tools import release
from trimtab import programs

VERSION = importlib.metadata.version("trimtab")
IMAGE = "registry.example/team/trimtab"


async def test_it_installs_the_published_image(tmp_path, monkeypatch):
    helm = programs.find("helm")
    monkeypatch.setenv("PATH", str(helm.parent))
    release.package(f"v{VERSION}", IMAGE, tmp_path)
    result = await trimtab("template", tmp_path / f"trimtab-{VERSION}.tgz", "--kube-version=1.30.0", program=[helm])
    assert set(re.findall(r'image(?:: "|=)(.*)"', result.out)) == {f"{IMAGE}:{VERSION}"}


def test_a_tag_that_is_not_the_version_is_refused(tmp_path):
    with pytest.raises(SystemExit, match=r"v99\.0\.0, but pyproject\.toml: version is .*Chart\.yaml: appVersion"):
        release.package("v99.0.0", IMAGE, tmp_path)
    assert list(tmp_path.iterdir()) == []
