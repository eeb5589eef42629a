"""The administrator's choices, which are the flags of `trimtab run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

DEV_IMAGE = "docker.io/apache/incubator-kie-sonataflow-devmode:10.1.0"
PREFLIGHT_IMAGE = "docker.io/curlimages/curl:7.80.0"


@dataclass(frozen=True, slots=True)
class EnvironmentSettings:
    labels: Mapping[str, str] = field(default_factory=dict)  # select Environments, and go on what is made for them
    allowed_steps: frozenset[str] = frozenset()  # empty for all
    sync_period: float = 600
    run_timeout: float = 3600
    runner: Literal["local", "job"] | None = None
    runner_image: str = ""
    preflight_image: str = PREFLIGHT_IMAGE
    workdir: Path | None = None
    source_roots: tuple[Path, ...] = ()
    source_volumes: Mapping[Path, dict[str, Any]] = field(default_factory=dict)
    ssh_dir: Path | None = None
    vault: str = ""
    credentials_file: Path | None = None

    @property
    def roots(self) -> tuple[Path, ...]:
        return (*self.source_roots, *self.source_volumes)

    def allows(self, step: str) -> bool:
        return not self.allowed_steps or step in self.allowed_steps

    def runner_for(self, *, in_cluster: bool) -> Literal["local", "job"]:
        return self.runner or ("job" if in_cluster else "local")


@dataclass(frozen=True, slots=True)
class Settings:
    namespace: str | None = None
    workers: int = 16
    leader_election: bool = True
    lease_name: str = "trimtab"
    metrics_address: tuple[str, int] | None = None
    events: bool = True
    log_excerpts: bool = True
    other_namespaces: frozenset[str] = frozenset()  # those that objects may refer to from outside; * for all
    other_kinds: frozenset[str] = frozenset()  # that applications may create, each as KIND.GROUP or *.GROUP
    host_paths: bool = False
    cluster_domain: str = "cluster.local"
    dev_image: str = DEV_IMAGE
    recovery_attempts: int = 3
    recovery_interval: float = 600
    environments: EnvironmentSettings = field(default_factory=EnvironmentSettings)

    def allows(self, namespace: str) -> bool:
        return bool({namespace, "*"} & self.other_namespaces)
