"""Reloader's annotations."""

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, toy
from tests.support.isolated import GOOD, Isolated
from tests.support.programs import operating
from trimtab.changes.api import GUARD
from trimtab.guards import reloader
from trimtab.guards.settings import GuardSettings
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET

R = "reloader.stakater.com"


@pytest.mark.parametrize(
    ("own", "of_template", "of_source", "is_used", "expected"),
    [
        ({f"{R}/auto": "1"}, {}, {}, True, True),
        ({f"{R}/auto": "yes"}, {}, {}, True, False),
        ({f"{R}/auto": "true"}, {}, {}, False, False),
        ({f"secret.{R}/auto": "true"}, {}, {}, True, False),
        ({f"{R}/auto": "false", f"configmap.{R}/auto": "True"}, {}, {}, True, True),
        ({f"{R}/auto": "false", f"configmap.{R}/reload": "a , co.*"}, {}, {}, False, True),
        ({f"configmap.{R}/reload": "con"}, {}, {}, True, False),
        ({f"configmap.{R}/reload": "(c+)+onf"}, {}, {}, True, False),
        ({f"{R}/search": "true"}, {}, {f"{R}/match": "true"}, True, True),
        ({f"{R}/search": "true"}, {}, {}, True, False),
        ({f"configmap.{R}/reload": "conf"}, {}, {f"{R}/ignore": "true"}, True, False),
        ({f"configmap.{R}/reload": "conf", f"configmaps.exclude.{R}/reload": "a,conf"}, {}, {}, True, False),
        ({}, {f"{R}/auto": "true", f"configmaps.exclude.{R}/reload": "conf"}, {}, True, True),
        ({f"{R}/search": "false"}, {f"{R}/auto": "true"}, {}, True, False),
    ],
)
def test_they_mean_what_they_mean_there(own, of_template, of_source, is_used, expected):
    workload = {"metadata": {"annotations": own}, "spec": {"template": {"metadata": {"annotations": of_template}}}}
    source = {"metadata": {"name": "conf", "annotations": of_source}}
    assert reloader.triggers(workload, CONFIG_MAP, source, is_used=is_used) is expected


@pytest.mark.real_node
@pytest.mark.long
async def test_with_the_flag_they_opt_in_and_wait_for_no_approval(idle_node, chosen):
    node, manifest = idle_node, toy(replicas=1, metadata={"annotations": {f"deployment.{R}/pause-period": "5m"}})
    manifest["spec"]["template"]["metadata"]["annotations"] = {f"{R}/auto": "true", f"secret.{R}/reload": "app.*"}
    app = Isolated(node, manifest)
    app.manifest = manifest
    await node.put(
        build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT}),
        manifest,
        toy(name="other", config_map="none", replicas=0),
    )
    await node.put(build.manifest(SECRET, "app-token", stringData={"a": "1"}))
    async with operating(node, GuardSettings(reloader_annotations=True), chosen=chosen, webhook=True):
        stored = await app.reaches("Ready")
        assert "pause-period has no effect" in objects.condition(stored, "Unsupported")["message"]
        await node.edit(GUARD, {"spec": {"trial": "0s"}}, app.guard)
        await app.edit_text(GOOD)
        await app.settled(2)
        await app.serves("2")
        lives = await app.lives()
        await node.put(build.manifest(SECRET, "app-token", stringData={"a": "2"}))  # which the pods do not read
        await app.reaches("Ready", "revision 3 is live, with the files of revision 2")
        assert (await app.changed_since(lives), await node.names(GUARD)) == (["app-0"], [app.guard])
    async with operating(node, chosen=chosen):
        await node.gone(GUARD, app.guard)
