"""The image is what the Dockerfile says: the quick one in `make test`, and the real one in `make test-image`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import build
from tools.image import ROOT
from trimtab import programs
from trimtab.kube import pods
from trimtab.kube.kinds import POD
from trimtab.local import operator_image

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SURVEY = """
import importlib.metadata, json, os, ssl, zoneinfo
print(json.dumps({
    "packages": {each.name: each.version for each in importlib.metadata.distributions()},
    "first": open("/proc/1/cmdline").read().split("\\0")[:-1],
    "user": f"{os.getuid()}:{os.getgid()}",
    "home": os.environ["HOME"],
    "has authorities": bool(ssl.create_default_context().get_ca_certs()),
    "zone": zoneinfo.ZoneInfo("Europe/Amsterdam").key,
}))
"""


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def locked_packages():
    left_out = [f"--no-emit-package={name}" for name in re.findall(r"--no-install-package (\S+)", DOCKERFILE)]
    flags = ["--frozen", "--no-default-groups", "--no-hashes", "--no-annotate", "--no-header", "--no-emit-project"]
    uv = Path(sys.executable).with_name("uv")
    lines = subprocess.check_output([uv, "export", *flags, *left_out], cwd=ROOT, text=True).splitlines()
    wanted = [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate()]
    return {each.name: str(each.specifier).removeprefix("==") for each in wanted}


def test_the_dockerfile_installs_the_locked_uv():
    (version,) = re.findall(r'name = "uv"\nversion = "(.*)"', (ROOT / "uv.lock").read_text())
    assert f" uv=={version}\n" in DOCKERFILE


@pytest.mark.real_node
async def test_it_has_the_dockerfiles_settings_packages_and_programs(idle_node, load_image):
    load_image("trimtab")
    waiting = ["config", "edit", "-", "--format=ini", "--set=a.b=1"]  # for input that never comes
    container = {"name": "main", "image": operator_image.IMAGE, "args": waiting, "stdin": True}
    await idle_node.put(build.manifest(POD, "image", spec={"containers": [container]}))
    pod = await idle_node.until(POD, lambda pod: pod["status"]["phase"] == "Running", "image")

    async def said(*command):
        result = await pods.execute(idle_node.client, pod, "main", command)
        assert result.code == 0, result.err
        return result.out + result.err

    found = json.loads(await said("python", "-c", SURVEY))
    packages = {canonicalize_name(name): version for name, version in found.pop("packages").items()}
    assert f"{packages.pop('trimtab')}\n" in await said("trimtab", "--version")
    assert (packages, "py-rattler" in packages) == (locked_packages(), False)
    assert found == {
        "first": [*json.loads(instruction("ENTRYPOINT")), *waiting],
        "user": instruction("USER"),
        "home": instruction("ENV").partition("HOME=")[2],
        "has authorities": True,
        "zone": "Europe/Amsterdam",
    }
    for name in ("tofu", "cue"):
        assert programs.CONDA[name].partition("==")[2] in await said(name, "version")
    assert "git version" in await said("git", "--version")
    assert "OpenSSH" in await said("ssh", "-V")
