"""Where a runner works."""

from dataclasses import dataclass
from pathlib import Path

from trimtab.kube.credentials import Credentials

OUTPUT = "output"  # in a run's folder: the file that OpenTofu writes to


@dataclass(frozen=True, slots=True)
class Workdir:
    namespace: str
    folder: Path  # this run's own, removed afterwards
    scratch: Path  # likewise, with a short path
    shared: Path  # by the runs of this namespace
    credentials: Credentials  # for the cluster that the Environment is in

    @property
    def tree(self) -> Path:
        return self.folder / "source"
