"""An object as a file gives it, and what is wrong with it."""

from dataclasses import dataclass, field

import msgspec

from trimtab.kube.manifests import Document
from trimtab.kube.objects import Object, dig
from trimtab.views.inputs import locations

ERROR = "error"  # the object cannot be applied
WARNING = "warning"  # it can, and is probably wrong
NOTE = "note"  # a field has no effect, or something that the object needs is not in the input


class Problem(msgspec.Struct):
    """Also the format of `validate -o json`."""

    file: str
    line: int | None
    severity: str
    object: str
    field: str
    message: str

    @property
    def text(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.severity}: {self.object}: {self.text}"


@dataclass(slots=True, eq=False)
class Input:
    """One object from a file."""

    document: Document
    obj: Object  # a plain definition has become a SonataFlow
    is_ours: bool = True
    is_whole: bool = True  # it has a kind and metadata that can be worked with
    problems: list[Problem] = field(default_factory=list)

    @property
    def title(self) -> str:
        name = dig(self.obj, "metadata", "name") or dig(self.obj, "metadata", "generateName") or "(unnamed)"
        return f"{self.obj.get('kind', 'workflow')}/{name}"

    @property
    def is_valid(self) -> bool:
        return all(problem.severity != ERROR for problem in self.problems)

    def add(self, severity: str, text: str) -> None:
        """`text` begins with the path of its field, if it has one."""
        path, found, message = text.partition(": ")
        if not found or " " in path or "/" in path.partition("[")[0]:
            path, message = "", text
        if self.document.is_definition:
            path = "id" if path == "metadata.name" else path.removeprefix("spec.flow.")
        if all((known.field, known.message) != (path, message) for known in self.problems):
            line = locations.line(self.document, path)
            self.problems.append(Problem(self.document.source, line, severity, self.title, path, message))
