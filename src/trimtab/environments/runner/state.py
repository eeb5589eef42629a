"""What a run learns from the state: its lineage, its outputs, and which input secrets it holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from trimtab import redaction
from trimtab.environments.execution.runs import Output
from trimtab.runtime.crd import models


class _File(msgspec.Struct):
    lineage: str = ""
    outputs: dict[str, Output] = {}
    resources: list[msgspec.Raw] = []


@dataclass(frozen=True, slots=True, repr=False)
class State:
    text: str
    file: _File

    @classmethod
    def of(cls, text: str = "") -> "State":
        return cls(text, msgspec.json.decode(text.strip() or "{}", type=_File))

    @property
    def lineage_to_guard(self) -> str:
        return self.file.lineage if self.file.resources else ""

    def outputs(self, redact: Callable[[str], str]) -> dict[str, Output]:
        """One that passes on a secret of ours is sensitive, whatever the code says."""

        def is_sensitive(name: str, output: Output) -> bool:
            return output.sensitive or name == "clusters" or redact(text := models.as_text(output.value)) != text

        return {name: Output(each.value, is_sensitive(name, each)) for name, each in self.file.outputs.items()}

    def held(self, secrets: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({s for s in secrets if any(form in self.text for form in redaction.spellings(s))}))
