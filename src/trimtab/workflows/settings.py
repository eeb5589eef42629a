"""The feature's flags of `trimtab run`. `--help` loads this, so it stays light."""

from dataclasses import dataclass
from typing import Annotated

from trimtab.runtime.settings import Duration, FeatureSettings, Flag

DEV_IMAGE = "docker.io/apache/incubator-kie-sonataflow-devmode:10.1.0"


@dataclass(frozen=True, slots=True)
class WorkflowSettings(FeatureSettings):
    dev_image: Annotated[
        str,
        Flag(
            "--dev-image",
            "The image for dev workflows.",
            shown_default="Apache KIE's",
            variable="RELATED_IMAGE_DEVMODE",
        ),
    ] = DEV_IMAGE
    recovery_attempts: Annotated[
        int, Flag("--recovery-attempts", "How often a failing dev workflow is restarted.", int, minimum=0)
    ] = 3
    recovery_interval: Annotated[
        float, Flag("--recovery-interval", "The least time between those restarts.", Duration, shown_default="10m")
    ] = 600
