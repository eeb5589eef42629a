"""Each `Feature.settings`, listed apart from the features so that `--help` need not import their controllers."""

from trimtab.environments.settings import EnvironmentSettings
from trimtab.guards.settings import GuardSettings
from trimtab.runtime.settings import FeatureSettings
from trimtab.workflows.settings import WorkflowSettings
from trimtab.workloads.settings import WorkloadSettings

ALL: tuple[type[FeatureSettings], ...] = (WorkloadSettings, GuardSettings, WorkflowSettings, EnvironmentSettings)
