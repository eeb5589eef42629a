"""The feature's flags of `trimtab run`. `--help` loads this, so it stays light."""

from dataclasses import dataclass
from typing import Annotated

from trimtab.runtime.settings import FeatureSettings, Flag, words

_ALLOW_KIND = Flag(
    "--allow-kind",
    "One more that applications may create; may be repeated.",
    list[str],
    lambda given: words(*given),
    metavar="KIND.GROUP",
)


@dataclass(frozen=True, slots=True)
class WorkloadSettings(FeatureSettings):
    other_kinds: Annotated[frozenset[str], _ALLOW_KIND] = frozenset()  # each as KIND.GROUP or *.GROUP
    host_paths: Annotated[bool, Flag("--allow-host-paths", "Let VolumeTraits mount nodes' folders.", bool)] = False
