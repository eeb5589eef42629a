"""`install`, on an API server of its own, since CRDs are cluster-wide."""

import pytest

from tests.support import build, samples
from tests.support.guarded import Guarded
from tests.support.programs import operating, trimtab
from tests.support.space import Space, eventually
from trimtab import features, programs
from trimtab.changes.api import GUARD
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, Kind
from trimtab.kubeblocks.api import CONFIGURATION, CONSTRAINT
from trimtab.local import cluster
from trimtab.runtime import installation
from trimtab.runtime.crd.models import Model
from trimtab.runtime.feature import Feature, Resource
from trimtab.workloads.kinds import WORKLOAD


@pytest.fixture(scope="module")
def install_cluster(tmp_path_factory):
    with cluster.up(tmp_path_factory.mktemp("install"), cluster.Node.NONE, audit=True) as started:
        yield started


@pytest.fixture
async def bare(install_cluster):
    async with connect(install_cluster.kubeconfig, user_agent="test") as client:
        space = await Space.new(install_cluster, client)
        yield space
        for crd in await space.all(CRD):
            await space.delete(CRD, objects.name(crd))
            await space.gone(CRD, objects.name(crd))


def command(space, *arguments, **options):
    """`install` and `run` get one feature, unless they name their own."""
    if arguments[0] in ("install", "uninstall", "run") and "--controllers" not in arguments:
        arguments += ("--controllers", "workloads")
    return trimtab(*arguments, "--kubeconfig", space.cluster.kubeconfig, **options)


@pytest.mark.parametrize("arguments", [["run"], ["status"], ["why", "cw/app"]], ids=" ".join)
async def test_no_crds_gives_one_clear_line(bare, arguments):
    result = await command(bare, *arguments)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "is not installed. Run `trimtab install`" in result.err


async def test_install_is_repeatable_and_kubectl_can_explain_and_list(bare):
    first = (await command(bare, "install")).out
    assert f"workloads: CRD {WORKLOAD.resource} created\n" in first
    mark = bare.audit_mark()
    assert (await command(bare, "install")).out == first.replace("created", "unchanged")
    requests = [line for line in bare.cluster.audit_log.read_bytes()[mark:].splitlines() if b"trimtab-cli" in line]
    assert requests
    assert not [line for line in requests if b'"verb":"patch"' in line]

    async def kubectl(*arguments):
        cache = bare.cluster.directory / "kubectl-cache"
        return (
            await command(bare, *arguments, "-n", bare.name, "--cache-dir", cache, program=[programs.find("kubectl")])
        ).out

    async def is_explained():
        return "hiding what" in await kubectl("explain", "containerizedworkload.spec.containers.config")

    await eventually(is_explained)  # the server publishes its OpenAPI document a moment later
    async with operating(bare):
        await bare.run(build.workload())
    heading, row = (line.split() for line in (await kubectl("get", "cw")).splitlines())
    assert (heading, row[:5]) == (
        ["NAME", "READY", "REASON", "PODS", "DESIRED", "AGE"],
        ["app", "False", "Progressing", "0", "1"],
    )


async def test_install_brings_the_built_in_constraints_and_leaves_somebody_elses(bare):
    async def constraints():
        lines = (await command(bare, "install", "--controllers", "reconfigure")).out.splitlines()
        return dict(line.split(maxsplit=3)[2:] for line in lines if "ConfigConstraint" in line)

    assert await constraints() == dict.fromkeys(("postgresql", "mysql", "mariadb", "redis", "valkey"), "created")
    assert "work_mem" in (await bare.get(CONSTRAINT, "postgresql"))["spec"]["dynamicParameters"]
    await bare.edit(CONSTRAINT, {"metadata": {"labels": None}}, "mysql")
    await bare.edit(CONSTRAINT, {"spec": {"dynamicParameters": ["hz"]}}, "redis")
    found = await constraints()
    assert (found["postgresql"], found["mysql"][:7], found["redis"]) == ("unchanged", "skipped", "updated")
    assert (await command(bare, "status")).code == 0  # though the other feature is not installed


async def test_uninstall_refuses_to_delete_a_users_object(bare):
    await command(bare, "install")
    await bare.apply(build.workload())
    refused = await command(bare, "uninstall")
    assert (refused.code, f"would delete ContainerizedWorkload {bare.name}/app" in refused.err) == (1, True)
    await bare.delete(WORKLOAD)
    assert (await command(bare, "uninstall")).code == 0

    async def none_is_left():
        return await bare.all(CRD) == []

    await eventually(none_is_left)


def resource(name, **options):
    return Resource(Kind("test.trimtab.dev/v1", name.title(), f"{name}s"), "For a test.", Model, None, **options)


RECORD = resource("record", is_history=True)
BASE = Feature("base", (resource("base"), RECORD), ())
USER = Feature("user", (resource("user"),), (), uses=(RECORD,))
DEPENDENT = Feature("dependent", (resource("dependent"),), (), uses=(RECORD,), needs=(BASE,))
KNOWN = (BASE, USER, DEPENDENT)


@pytest.mark.parametrize(
    ("installed", "leaving", "deleted"),
    [
        (KNOWN, KNOWN, "bases dependents records users"),
        (KNOWN, [USER], "users"),
        (KNOWN, [BASE], ""),
        ([BASE, DEPENDENT], [DEPENDENT], "dependents"),
        ([BASE, DEPENDENT], [BASE, DEPENDENT], "bases dependents records"),
        ([BASE, USER], [BASE], "bases"),
        ([USER], [USER], "records users"),
    ],
)
def test_uninstall_keeps_what_an_installed_feature_uses_or_needs(installed, leaving, deleted):
    present = {each.kind.resource for feature in installed for each in feature.crds}
    planned = installation.plan_removal(leaving, KNOWN, present)
    assert sorted(each.resource.kind.plural for each in planned if not each.required_by) == deleted.split()


async def test_a_shared_crd_is_installed_once_and_goes_with_its_last_user(bare):
    async def said(lines):
        return [line.replace(".test.trimtab.dev", "") async for line in lines]

    assert await said(installation.install(bare.client, [BASE, USER], take_over=False)) == [
        "base: CRD bases created",
        "base: CRD records created",
        "user: CRD users created",
    ]
    owner = await bare.create(build.manifest(CONFIG_MAP, "owner"), CONFIG_MAP)
    await bare.create(
        build.manifest(RECORD.kind, "owned", {"ownerReferences": [objects.reference(owner)]}), RECORD.kind
    )
    await bare.create(build.manifest(RECORD.kind, "app"), RECORD.kind)

    assert await said(installation.uninstall(bare.client, [BASE], KNOWN)) == [
        "base: CRD bases deleted",
        "base: CRD records kept for user",
    ]
    await bare.gone(CRD, "bases.test.trimtab.dev")
    with pytest.raises(TrimtabError, match=f"would delete Record {bare.name}/app, so"):
        await said(installation.uninstall(bare.client, [USER], KNOWN))
    await bare.delete(RECORD.kind)
    assert await said(installation.uninstall(bare.client, [USER], KNOWN)) == [
        "user: CRD records deleted",
        "user: CRD users deleted",
    ]
    for each in USER.crds:
        await bare.gone(CRD, each.kind.resource)


def minimal_crd():
    root = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": WORKLOAD.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    names = {"kind": WORKLOAD.name, "plural": WORKLOAD.plural}
    return build.manifest(
        CRD,
        WORKLOAD.resource,
        spec={"group": WORKLOAD.group, "scope": "Namespaced", "names": names, "versions": [version]},
    )


def upstream_crd():
    return next(
        crd for _, crd in samples.read("workloads/crds/fork", WORKLOAD.name) if objects.name(crd) == WORKLOAD.resource
    )


@pytest.mark.parametrize("crd", [minimal_crd, pytest.param(upstream_crd, marks=samples.needed)])
async def test_another_operators_feature_is_left_off_until_it_is_taken_over(bare, crd):
    await bare.create(crd(), CRD)
    theirs = await bare.until(
        CRD, lambda obj: objects.condition(obj, "Established").get("status") == "True", WORKLOAD.resource
    )
    stored = await bare.apply(build.workload())

    skipped = await command(bare, "install")
    assert skipped.code == 0
    assert skipped.out.startswith("workloads: skipped: another operator installed")
    assert await bare.get(CRD, WORKLOAD.resource) == theirs
    assert "workloads is off: another operator" in (await command(bare, "run")).err

    assert f"{WORKLOAD.resource} taken over\n" in (await command(bare, "install", "--take-over")).out
    assert (await command(bare, "install")).out.endswith("unchanged\n")
    async with operating(bare):
        assert objects.is_controlled_by(await bare.until(DEPLOYMENT), stored)


async def test_config_set_works_with_guards_alone_beside_another_operators_configurations(bare):
    await bare.install(CONFIGURATION)  # as KubeBlocks would: the CRD is not ours
    await bare.apply(build.manifest(CONFIGURATION, "theirs", spec={"clusterRef": "app"}), CONFIGURATION)
    assert (await command(bare, "install", "--controllers", "guards")).code == 0
    app = await Guarded.start(bare, is_guarded=False)
    async with operating(bare, chosen=features.pick("guards")):
        result = await command(bare, "config", "set", "sts/app", "level=1", "--format", "properties", "-n", bare.name)
        assert (result.code, result.out.splitlines()[-1]) == (0, "Succeed: the pods need no change")
        # Its finalizer goes a pass after the change has ended, and would keep the CRD from being deleted.
        await bare.until(
            GUARD, lambda obj: "change" not in obj["status"] and not obj["metadata"].get("finalizers"), app.guard
        )
    assert (await app.overrides(), await bare.names(CONFIGURATION)) == ({"level": "1"}, ["theirs"])
