"""The state machine, with time as an argument."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import flows
from trimtab.health.verdict import Health
from trimtab.runtime.status import State
from trimtab.workflows import addresses, states
from trimtab.workflows.settings import WorkflowSettings
from trimtab.workflows.states import Recovery
from trimtab.workflows.workflow import Platform, Workflow

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
DOWN = {"kind": "Deployment", "metadata": {"name": "app"}, "spec": {}}
UP = DOWN | {"status": {"availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"}]}}
CRASH = Health(State.STALLED, "CrashLoop", "it crashes", "Fix it")
STARTING = Health(State.RECONCILING, "Progressing", "it starts")


def recover(health, recovery=None, minutes=0, deployment=DOWN):
    return states.recover(
        deployment, health, recovery or Recovery(), WorkflowSettings(), NOON + timedelta(minutes=minutes)
    )


def test_fault_1_three_restarts_come_ten_minutes_apart_however_often_it_is_asked():
    recovery, restarts = Recovery(), []
    for minute in range(60):
        decision = recover(STARTING if minute - 1 in restarts else CRASH, recovery, minute)
        recovery = decision.recovery
        restarts += [minute] * decision.restarts
    assert restarts == [0, 11, 22]
    assert (decision.reason, decision.health.reason) == ("AttemptToRedeployFailed",) * 2
    assert decision.health.summary.endswith("maximum attempts: 3. The cause: it crashes")


def test_fault_1_it_wakes_for_the_remainder_and_an_old_attempt_does_not_block_a_new_one():
    once = Recovery(1, NOON)
    assert recover(CRASH, once, 4).health.recheck_at == NOON + timedelta(seconds=601)
    assert recover(CRASH, once, 600).restarts


def test_a_workflow_that_is_ready_for_a_moment_after_each_restart_has_not_recovered():
    briefly = recover(Health(State.READY, "Ready", ""), Recovery(1, NOON), 1)
    assert (briefly.reason, briefly.health.recheck_at) == ("", NOON + timedelta(seconds=601))
    assert not recover(CRASH, briefly.recovery, 2).restarts


def test_the_count_clears_on_recovery_and_on_a_change_of_spec():
    assert recover(Health(State.READY, "Ready", ""), Recovery(3, NOON, True), 11).recovery == Recovery()
    stored = {"observedGeneration": 1, "recoverFailureAttempts": 2, "lastTimeRecoverAttempt": "2030-01-01T12:00:00Z"}
    assert Recovery.of({"metadata": {"generation": 1}, "status": stored}) == Recovery(2, NOON)
    assert Recovery.of({"metadata": {"generation": 2}, "status": stored}) == Recovery()


@pytest.mark.parametrize("reason", ["MissingSecret", "MissingKey", "ImagePullFailed", "Unschedulable", "QuotaExceeded"])
def test_fault_8_no_restart_is_spent_or_stamped_on_what_it_cannot_cure(reason):
    decision = recover(Health(State.STALLED, reason, ""))
    assert (decision.restarts, decision.recovery) == (False, Recovery())


def test_fault_2_a_paused_deployment_gets_a_message():
    decision = recover(CRASH, deployment=DOWN | {"spec": {"paused": True}})
    assert (decision.restarts, decision.health.fix) == (
        False,
        "Resume Deployment/app, which is paused and cannot be restarted",
    )


@pytest.mark.parametrize(
    ("deployment", "health", "reason"),
    [
        (DOWN, STARTING, "WaitingForDeployment"),
        (DOWN, CRASH, "DeploymentIsUnavailable"),
        (DOWN, Health(State.RECONCILING, "Unschedulable", ""), "DeploymentIsUnavailable"),
        (DOWN, Health(State.RECONCILING, "QuotaExceeded", ""), "DeploymentFailure"),
        (DOWN, Health(State.STALLED, "ProgressDeadlineExceeded", "", overdue=True), "DeploymentFailure"),
        (UP, CRASH, ""),
    ],
)
def test_faults_6_and_7_upstreams_reasons_follow_the_real_cause(deployment, health, reason):
    decision = states.follow(deployment, health)
    assert (decision.reason, decision.health) == (reason, health)


def test_nothing_is_restarted_while_old_pods_serve():
    assert not recover(CRASH, deployment=UP).restarts


def test_fault_5_the_endpoint_comes_from_a_ready_pod():
    def pod(host, ready="True", **metadata):
        return {"metadata": metadata, "status": {"hostIP": host, "conditions": [{"type": "Ready", "status": ready}]}}

    workflow = Workflow.of(flows.workflow(metadata={"namespace": "shop"}), Platform.of(None))
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"nodePort": 30000}]}}
    pods = [pod("10.0.0.1", "False"), pod("10.0.0.2", deletionTimestamp="now"), pod(None), pod("fd00::1")]
    inside = "http://app.shop.svc.corp.test/app"
    assert addresses.of(workflow, [service], pods, "corp.test") == (inside, "http://[fd00::1]:30000/app")
    assert addresses.of(workflow, [service], pods[:3], "corp.test") == (inside, "")


@pytest.mark.parametrize("recovery", [Recovery(), Recovery(3, NOON, True)])
def test_a_refusal_by_the_engine_is_not_running_and_costs_no_restart(recovery):
    decision = recover(Health(State.STALLED, states.REFUSED, ""), recovery, 60, UP)
    assert (decision.reason, decision.health.reason, decision.restarts) == (states.REFUSED, states.REFUSED, False)
