"""`trimtab history` with no pods. The tests of the page cover it on real ones."""

import json

from tests.support import build
from tests.support.programs import trimtab, within
from trimtab.changes.api import CHANGE
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.runtime.apply import authors

CAUSE = "kubernetes.io/change-cause"
MARKS = {
    "annotations": {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:a/b", "meta.helm.sh/release-name": "web"},
    "labels": {
        f"{tool}.toolkit.fluxcd.io/{key}": value
        for tool in ("kustomize", "helm")
        for key, value in (("name", "apps"), ("namespace", "flux"))
    },
}


async def test_a_tools_marks_count_only_if_that_tool_made_the_edit(idle):
    for manager, notes, who in (
        ("argocd-controller", {}, "Argo CD application shop"),
        ("kustomize-controller", {}, "Flux Kustomization flux/apps"),
        ("helm-controller", {}, "Flux HelmRelease flux/apps"),
        ("helm", {}, "Helm release web"),
        ("kubectl-edit", {}, "kubectl-edit"),
        ("kubectl", {CAUSE: "fix\x1b[2J password=correct-horse"}, "fix [2J password=*** (kubectl)"),
        ("kubectl", authors.signature("brought-back-by-an-undo"), "kubectl"),
    ):
        metadata = MARKS | {"annotations": MARKS["annotations"] | notes}
        obj = await idle.apply(build.manifest(CONFIG_MAP, "conf", metadata, data={"a": manager}), CONFIG_MAP, manager)
        assert await authors.of(idle.client, obj) == who

    obj = await idle.edit(CONFIG_MAP, {"metadata": {"annotations": {CAUSE: "an earlier edit"}}}, "conf")
    entries = {entry["manager"]: entry for entry in obj["metadata"]["managedFields"]}
    entries["kubectl-edit"]["time"] = "2000-01-01T00:00:00Z"
    assert await authors.of(idle.client, obj) == "kubectl"


async def test_an_old_record_opens_and_bad_input_is_named(idle):
    await idle.put(build.manifest(CHANGE, "old", spec={"workloadRef": {"kind": "Deployment", "name": "gone"}}))
    times = {"startedAt": "2000-01-01T00:00:00Z", "endedAt": "2000-01-01T00:01:05Z"}
    status = {"phase": "Succeeded", "revision": 2, "origin": "Edit", "by": "helm", "summary": "level=2"} | times
    await idle.edit(CHANGE, {"status": status}, "old", subresource="status")

    for arguments, code, said in (
        (["deploy/gone"], 0, "change/old   Deployment/gone   Succeeded   1m5s   helm   level=2"),
        (["change/old"], 0, "no longer has its diff"),
        (["--since", "1h"], 0, "No changes in the namespace"),
        (["deploy/typo"], 1, "there is no Deployment/typo"),
        (["run/staging"], 2, "as in run/staging-3"),
        (["deploy/gone", "-A"], 2, "Use -n instead of -A"),
        (["--since", "yesterday"], 2, "write a duration"),
    ):
        result = await trimtab("history", *arguments, *within(idle))
        assert (result.code, said in result.out + result.err) == (code, True), result
    everywhere = json.loads((await trimtab("history", "-A", "-o", "json", *within(idle))).out)
    assert [(each["who"], each["seconds"]) for each in everywhere if each["namespace"] == idle.name] == [("helm", 65)]
