"""The feature's flags of `trimtab run`. `--help` loads this, so it stays light."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from trimtab.errors import UsageError
from trimtab.runtime.settings import Duration, FeatureSettings, Flag, words

RunnerName = Literal["job", "local"]

_UPSTREAM_LABEL = "clusterops.mmlt.nl/operator"


def _labels(selector: str) -> dict[str, str]:
    terms = selector.split(",") if "=" in selector else [f"{_UPSTREAM_LABEL}={selector}"] if selector else []
    if not all(re.fullmatch(r"([a-z0-9.-]+/)?[\w.-]{1,63}=[\w.-]{0,63}", term.strip(), re.ASCII) for term in terms):
        raise UsageError(
            "--selector: write KEY=VALUE, separated by commas. Objects that Trimtab makes get those labels"
        )
    return {key: value for key, _, value in (term.strip().partition("=") for term in terms)}


def _volume(declaration: str) -> tuple[Path, dict[str, Any]]:
    folder, _, text = declaration.partition("=")
    with contextlib.suppress(ValueError):
        if isinstance(volume := json.loads(text), dict) and len(volume) == 1 and Path(folder).is_absolute():
            return Path(folder), volume
    raise UsageError(
        """--source-volume: write a folder and a volume, as in '/src={"nfs": {"server": "a", "path": "/b"}}'"""
    )


def _at_least_a_second(seconds: float) -> float:
    return max(seconds, 1)


@dataclass(frozen=True, slots=True)
class EnvironmentSettings(FeatureSettings):
    labels: Annotated[
        Mapping[str, str],  # they also go on what is made for the Environments
        Flag(
            "--selector", "Act only on Environments with these labels: KEY=VALUE,... or upstream's VALUE.", read=_labels
        ),
    ] = field(default_factory=dict)
    allowed_steps: Annotated[
        frozenset[str], Flag("--allowed-steps", "Run only these, separated by commas.", read=words, shown_default="all")
    ] = frozenset()
    sync_period: Annotated[
        float,
        Flag("--sync-period", "How often sources are fetched.", Duration, _at_least_a_second, shown_default="10m"),
    ] = 600
    run_timeout: Annotated[
        float, Flag("--run-timeout", "How long a step may take.", Duration, _at_least_a_second, shown_default="1h")
    ] = 3600
    runner: Annotated[
        RunnerName | None, Flag("--runner", "Where steps run.", RunnerName, shown_default="job in a pod, else local")
    ] = None
    local_runs: Annotated[
        int,
        Flag(
            "--local-runs",
            "How many local runs there may be at once.",
            int,
            lambda most: max(most, 1),
            shown_default="4",
        ),
    ] = 4
    runner_image: Annotated[str, Flag("--runner-image", "The Jobs' image, with Trimtab, tofu and git.")] = ""
    preflight_image: Annotated[
        str, Flag("--preflight-image", "An image with curl.", shown_default="curlimages/curl")
    ] = "docker.io/curlimages/curl:7.80.0"
    workdir: Annotated[Path | None, Flag("--workdir", "For local runs.", Path, shown_default="in ~/.cache/trimtab")] = (
        None
    )
    source_roots: Annotated[
        tuple[Path, ...],
        Flag(
            "--source-root",
            "A folder that local sources may lie in; may be repeated.",
            list[Path],
            lambda roots: tuple(root.absolute() for root in roots),
            is_folder=True,
        ),
    ] = ()
    source_volumes: Annotated[
        Mapping[Path, dict[str, Any]],
        Flag(
            "--source-volume",
            "The same for Jobs, with the volume to mount there.",
            list[str],
            lambda given: dict(map(_volume, given)),
            metavar="DIR=JSON",
        ),
    ] = field(default_factory=dict)
    ssh_dir: Annotated[
        Path | None, Flag("--ssh-dir", "Lend the key and known_hosts in it to every ssh source.", Path, is_folder=True)
    ] = None
    vault: Annotated[
        str,
        Flag(
            "--vault", "A HashiCorp Vault's URL with its mount, or an Azure Key Vault's name.", shown_default="Secrets"
        ),
    ] = ""
    credentials_file: Annotated[
        Path | None, Flag("--credentials-file", "Lend this Azure service principal to every run.", Path)
    ] = None

    @property
    def roots(self) -> tuple[Path, ...]:
        return (*self.source_roots, *self.source_volumes)

    def allows(self, step: str) -> bool:
        return not self.allowed_steps or step in self.allowed_steps

    def runner_for(self, *, in_cluster: bool) -> RunnerName:
        return self.runner or ("job" if in_cluster else "local")
