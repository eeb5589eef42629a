"""The features' flags, from the command line to the settings that their controllers read."""

from pathlib import Path

import pytest
import typer.main

from trimtab import feature_settings, features
from trimtab.cli import flags
from trimtab.cli.main import app
from trimtab.environments.settings import EnvironmentSettings
from trimtab.errors import UsageError
from trimtab.runtime.settings import Settings
from trimtab.workflows.settings import WorkflowSettings
from trimtab.workloads.settings import WorkloadSettings


def given(*arguments):
    parsed = typer.main.get_command(app).commands["run"].make_context("run", list(arguments)).params
    parsed["source_root"] = list(map(Path, parsed["source_root"] or ()))  # as Typer does before it calls the command
    return Settings(features=tuple(flags.read(each, parsed) for each in feature_settings.ALL))


def test_every_features_flags_are_offered():
    assert {feature.settings for feature in features.ALL} - {None} == set(feature_settings.ALL)


def test_absent_and_empty_flags_give_the_defaults(monkeypatch):
    monkeypatch.delenv("RELATED_IMAGE_DEVMODE", raising=False)
    assert given("--dev-image=", "--preflight-image=").features == tuple(each() for each in feature_settings.ALL)


def test_flags_reach_their_features(monkeypatch, tmp_path):
    monkeypatch.setenv("RELATED_IMAGE_DEVMODE", "dev")
    settings = given(
        *("--allow-kind=A.x, B.x", "--allow-kind=C.x", "--allow-host-paths", "--recovery-attempts=0"),
        *("--selector=team", "--sync-period=0s", "--run-timeout=1h30m", "--runner=job", f"--source-root={tmp_path}"),
    )
    assert settings.of(WorkloadSettings) == WorkloadSettings(frozenset({"A.x", "B.x", "C.x"}), host_paths=True)
    assert settings.of(WorkflowSettings) == WorkflowSettings("dev", recovery_attempts=0)
    assert settings.of(EnvironmentSettings) == EnvironmentSettings(
        labels={"clusterops.mmlt.nl/operator": "team"},
        sync_period=1,
        run_timeout=5400,
        runner="job",
        source_roots=(tmp_path,),
    )


@pytest.mark.parametrize("flag", ["--selector=a b=c", "--source-volume=/src"])
def test_a_value_that_cannot_work_is_named(flag):
    with pytest.raises(UsageError, match=flag.partition("=")[0]):
        given(flag)
