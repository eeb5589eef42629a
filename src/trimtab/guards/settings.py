"""The feature's flags."""

from dataclasses import dataclass
from typing import Annotated

from trimtab.runtime.settings import FeatureSettings, Flag


@dataclass(frozen=True, slots=True)
class GuardSettings(FeatureSettings):
    reloader_annotations: Annotated[
        bool, Flag("--reloader-annotations", "Also guard the workloads that have Reloader's annotations.", bool)
    ] = False
