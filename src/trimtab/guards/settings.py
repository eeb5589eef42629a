"""The feature's flags."""

from dataclasses import dataclass
from typing import Annotated

from trimtab.errors import UsageError
from trimtab.runtime.settings import FeatureSettings, Flag


def _url(given: str) -> str:
    if not given.startswith(("http://", "https://")):
        raise UsageError("--prometheus-url: give an address such as http://prometheus.monitoring:9090")
    return given.rstrip("/")


@dataclass(frozen=True, slots=True)
class GuardSettings(FeatureSettings):
    reloader_annotations: Annotated[
        bool, Flag("--reloader-annotations", "Also guard the workloads that have Reloader's annotations.", bool)
    ] = False
    prometheus_url: Annotated[
        str,
        Flag(
            "--prometheus-url",
            "The Prometheus that Guards' checks ask. It may have a user and a password.",
            read=_url,
            metavar="URL",
            variable="TRIMTAB_PROMETHEUS_URL",
        ),
    ] = ""
    max_secret_changes: Annotated[
        int,
        Flag(
            "--max-secret-changes", "How many workloads of a namespace take an edited Secret at once.", int, minimum=1
        ),
    ] = 10
