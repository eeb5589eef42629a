"""The pure part: from a spec and a record to the next step."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support import samples, terraform
from trimtab.environments import api
from trimtab.environments.code.revisions import Revision
from trimtab.environments.errors import RunError
from trimtab.environments.execution import plans
from trimtab.environments.execution.runs import Output, Request, Result
from trimtab.environments.results import outputs
from trimtab.environments.scheduling import decisions, steps, transitions
from trimtab.environments.spec.environment import Environment
from trimtab.environments.spec.inputs import Inputs
from trimtab.runtime.crd import models, schema
from trimtab.runtime.failures import InvalidError

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
ADDONS = {"source": {"url": "https://example.com/addons"}, "jobs": ["all.yaml"]}


def spec(clusters=("a", "b"), defaults=None, destroy=False, **infra):
    entries = [{"name": each} if isinstance(each, str) else each for each in clusters]
    rest = {"clusters": entries, "defaults": defaults or {"addons": ADDONS}, "destroy": destroy}
    return Environment.of(terraform.environment("https://example.com/code", spec=rest, **{"envName": "dev"} | infra))


def kubeconfig(name, **fields):
    admin = {"host": f"http://{name}", "token": "t"} | fields
    return outputs.kubeconfig({"clusters": Output({name: {"kube_admin_config": admin}})}, name)


@dataclass
class Bench:
    """Plays the controller and the runner around the decisions."""

    environment: Environment = field(default_factory=spec)
    record: api.EnvironmentStatus = field(default_factory=api.EnvironmentStatus)
    addons: dict = field(default_factory=dict)
    configs: dict = field(default_factory=dict)
    key: bytes = b"key"
    has_azure: bool = False
    now: datetime = NOON

    def decide(self, approval=""):
        environment, names = self.environment, [cluster.name for cluster in self.environment.clusters]
        addons = {name: Revision("addons") for name in names} | self.addons
        configs = {name: kubeconfig(name) for name in names} | self.configs
        observed = steps.Observed(self.key, Revision("code"), addons, configs, self.has_azure)
        given = Inputs(environment.infra, environment.clusters, environment.infra.vars, {}, ())
        planned = list(steps.plan(environment, given, observed))
        self.record = transitions.aligned(self.record, planned, self.now)
        return decisions.decide(environment, self.record, planned, observed, approval, self.now)

    def run(self, approval="", **results):
        """Run until nothing starts, and return the steps that did."""
        ran = []
        while step := (
            decision := self.decide(approval if approval != self.record.last_handled_approval else "")
        ).start:
            request = Request(
                number=self.record.last_run + 1,
                runner="local",
                environment="app",
                step=step.name,
                type=step.type,
                hash=step.hash,
                inputs=step.inputs,
                timeout=1,
                infra=self.environment.infra,
                only_check=decision.only_check,
                approval=approval,
                needs_approval=self.record.steps[step.name].needs_approval,
            )
            result = results.get(step.name, Result(ending="done", message=""))
            running = transitions.running(self.record, request, "", self.now)
            self.record = transitions.finished(running, request, result, self.now, timedelta(minutes=10))
            ran.append(step.name)
            assert len(ran) < 20
        self.blockers = decision.blockers
        return ran


@pytest.fixture
def settled():
    bench = Bench()
    assert bench.run() == ["Infra", "AKSAddonPreflighta", "Addonsa", "AKSAddonPreflightb", "Addonsb"]
    return bench


def test_defaults_merge_as_upstream_merges_them():
    defaults = {
        "infra": {"version": "1", "subnetNum": 2, "x": {"kept": "d", "cleared": "d"}, "az": {"availabilityZones": [1]}},
        "addons": {"source": {"url": "u", "ref": "r"}, "jobs": ["d"]},
    }
    defaults["infra"]["pools"] = {"both": {"scale": 1, "vmSize": "big"}, "kept": {"scale": 3}}
    own = {"version": "", "x": {"cleared": ""}, "pools": {"both": {"scale": 2}}, "az": {"availabilityZones": []}}
    (cluster,) = spec(
        [{"name": "a", "infra": own, "addons": {"source": {"url": "v"}, "jobs": ["c"]}}], defaults
    ).clusters
    assert models.encode(cluster) == {
        "name": "a",
        "infra": defaults["infra"]
        | {"x": {"kept": "d", "cleared": ""}, "pools": {"both": {"scale": 2}, "kept": {"scale": 3}}},
        "addons": {"source": {"url": "v", "ref": "r"}, "jobs": ["c"]},
    }


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"envName": ""}, "spec.infra.envName: is required with clusters"),
        ({"clusters": ["a", "a"]}, r"spec.clusters\[1\].name: a is there twice"),
        ({"clusters": ["A_"]}, "gives the Secret name 'dev-A_'"),
        ({"main": "a/../.."}, "spec.infra.main: 'a/../..' leads out of the source"),
        ({"source": {"ref": "--upload-pack=x"}}, "spec.infra.source.ref: starts with '-'"),
        ({"source": {"token": "vault a b c"}}, "spec.infra.source.token: is not a whole vault reference"),
        ({"defaults": {"addons": ADDONS | {"schedule": "@daily"}}}, "spec.defaults.addons.schedule: "),
        ({"defaults": {"addons": {"source": {"url": "u"}}}}, "addons.jobs: is empty"),
        ({"env": [{"name": "TF_CLI_ARGS_plan"}]}, r"spec.infra.env\[0\].name: TF_CLI_ARGS_plan is Trimtab's to set"),
        ({"varsFrom": [{}]}, r"spec.infra.varsFrom\[0\]: give one of"),
        ({"drift": {"interval": "daily"}}, "spec.infra.drift.interval: 'daily' is not a duration"),
        ({"outputsSecret": "dev-a"}, "Trimtab needs the name dev-a itself"),
    ],
)
def test_a_bad_spec_is_refused_with_its_field(fields, error):
    with pytest.raises(InvalidError, match=error):
        spec(**fields)


@samples.needed
def test_every_field_of_upstream_is_served_and_no_more_is_required():
    ((_, crd),) = samples.read("environments/crd")
    theirs = dict(samples.fields(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    assert theirs.items() <= dict(samples.fields(schema.of(api.EnvironmentSpec))).items()


@pytest.mark.parametrize(
    ("changed", "rerun"),
    [
        ({}, []),
        ({"drift": {"interval": "24h"}, "outputsSecret": "out", "timeout": "2h"}, []),
        ({"clusters": ["a", {"name": "b", "addons": {"x": {"k": "v"}}}]}, ["Addonsb"]),
        ({"vars": {"k": 1}}, ["Infra", "AKSAddonPreflighta", "AKSAddonPreflightb"]),
        ({"clusters": ["a", "c"]}, ["Infra", "AKSAddonPreflighta", "AKSAddonPreflightc", "Addonsc"]),
    ],
)
def test_only_steps_whose_inputs_changed_run_again(settled, changed, rerun):
    settled.environment = spec(**changed)
    assert settled.run() == rerun


def test_a_replaced_cluster_gets_its_addons_and_new_credentials_do_not(settled):
    settled.configs = {"a": kubeconfig("a", token="rotated"), "b": kubeconfig("b", host="http://new")}
    assert settled.run() == ["AKSAddonPreflightb", "Addonsb"]


def test_hashes_tell_nothing_without_the_key(settled):
    other = Bench(key=b"other")
    other.run()
    assert not {s.hash for s in settled.record.steps.values()} & {s.hash for s in other.record.steps.values()}


def test_pools_are_upgraded_only_with_azure_credentials():
    environment = spec([{"name": "a", "infra": {"version": "1.31"}}], az={"subscription": [{"name": "s"}]})
    assert Bench(environment, has_azure=True).run()[:2] == ["Infra", "AKSPoola"]
    assert "AKSPoola" not in Bench(environment).run()


def test_one_clusters_failure_holds_up_no_other_and_a_passing_one_is_retried_ever_later():
    bench, failure = Bench(), {"AKSAddonPreflighta": Result(ending="passing", message="unreachable")}
    assert bench.run(**failure) == ["Infra", "AKSAddonPreflighta", "AKSAddonPreflightb", "Addonsb"]
    pauses = []
    for _ in range(11):
        (blocker,) = bench.blockers
        pauses.append((blocker.until - bench.now).seconds)
        bench.now = blocker.until
        assert bench.run(**failure) == ["AKSAddonPreflighta"]
    assert (pauses[:3], pauses[-1]) == ([2, 4, 8], 600)


def test_a_failed_apply_holds_up_everything_until_its_inputs_change():
    bench = Bench()
    assert bench.run(Infra=Result(ending="failed", message="quota")) == ["Infra"]
    bench.now += timedelta(days=1)
    assert bench.run() == []
    bench.environment = spec(x={"size": "small"})
    assert len(bench.run()) == 5


def test_a_source_that_cannot_be_fetched_is_shown_and_its_last_revision_is_not_used(settled):
    settled.environment = spec([{"name": "a", "addons": {"x": {"k": "v"}}}, "b"])
    settled.addons = {"a": Revision(problem="no route", is_passing=True)}
    assert settled.run() == []
    assert [blocker.message for blocker in settled.blockers] == ["no route"]


def test_steps_wake_as_their_windows_open_and_addons_honour_both():
    bench = Bench(spec(["a"], {"addons": ADDONS | {"schedule": "TZ=UTC * 3 * * *"}}, schedule="TZ=UTC * 20-04 * * *"))
    assert bench.run() == []
    bench.now = bench.blockers[0].until
    assert (f"{bench.now:%T}", bench.run()) == ("19:50:01", ["Infra", "AKSAddonPreflighta"])
    bench.now = bench.blockers[0].until
    assert (f"{bench.now:%T}", bench.run()) == ("02:50:01", ["Addonsa"])


def test_drift_is_looked_for_outside_the_window_and_corrected_only_within_it():
    bench = Bench(spec([], schedule="TZ=UTC * 12 * * *", drift={"interval": "2h", "correct": True}))
    bench.run()
    bench.now = bench.decide().next_check
    assert bench.run(Infra=Result(ending="planned", message="", plan=api.Plan("id", change=1))) == ["Infra"]
    assert bench.blockers[0].reason == "AwaitingWindow"
    assert bench.record.drift.endswith("0 to add, 1 to change, 0 to delete")


def test_an_approval_outlasts_a_run_that_got_nowhere_and_no_other():
    bench = Bench(spec([]))
    bench.run(Infra=Result(ending="planned", message="", plan=api.Plan("id")))
    assert bench.run("other") == []
    assert bench.run("id", Infra=Result(ending="passing", message="locked")) == ["Infra"]
    assert bench.record.last_handled_approval == ""
    bench.now += timedelta(minutes=1)
    bench.run("id", Infra=Result(ending="interrupted", message="", may_have_applied=True))
    assert bench.record.last_handled_approval == "id"


@pytest.mark.parametrize(
    ("counts", "budget", "case", "objection"),
    [
        ({"add": 500, "change": 500}, {}, {}, None),
        ({"add": 2, "delete": 1}, {"add_limit": 2, "delete_limit": 1}, {}, None),
        ({"delete": 1}, {}, {}, "it deletes or replaces 1, and there is no deleteLimit"),
        (
            {"add": 1, "change": 3},
            {"add_limit": 0, "update_limit": 2},
            {},
            "plan limits exceeded: added 1 exceeds addLimit 0, changed 3 exceeds updateLimit 2",
        ),
        ({"delete": 200}, {"delete_limit": 99}, {"is_destroy": True}, None),
        ({"delete": 1}, {"delete_limit": 99}, {"is_destroy": True, "is_inherited": True}, "it is the first plan"),
        ({}, {"delete_limit": 99}, {"is_destroy": True, "is_state_lost": True}, "the state that was once applied"),
    ],
)
def test_what_needs_approval(counts, budget, case, objection):
    case = dict.fromkeys(("is_destroy", "is_inherited", "is_state_lost"), False) | case
    found = plans.objections(api.Plan("id", **counts), api.Budget(**budget), **case)
    assert [text[: len(objection or "")] for text in found] == ([objection] if objection else [])


def test_a_replacement_is_one_add_and_one_delete_and_values_count_only_for_the_id():
    def summary(value):
        change = {"actions": ["create", "delete"], "after": {"size": value}, "replace_paths": [["size", 0]]}
        return plans.summarize({"resource_changes": [{"address": "a.b", "change": change}]}, [], b"key", str)

    assert replace(summary(1), id="") == api.Plan(
        "", add=1, delete=1, changes=(api.ResourceChange("replace", "a.b", ("size",)),)
    )
    assert summary(1).id != summary(2).id


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"host": ""}, "kube_admin_config has no host"),
        ({"host": "https://a"}, "has no cluster_ca_certificate"),
        ({"cluster_ca_certificate": "-----BEGIN CERTIFICATE-----"}, "wrap it in base64encode"),
        ({"token": ""}, "needs client_certificate and client_key, a token, or username and password"),
    ],
)
def test_a_bad_clusters_output_says_what_to_add(fields, error):
    with pytest.raises(RunError, match=error):
        kubeconfig("a", **fields)
