"""Rendering a component's configuration and scripts from their template ConfigMaps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trimtab.changes.programs import Program
from trimtab.formats import EditError, FormatError
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import names
from trimtab.runtime.failures import InvalidError


@dataclass(frozen=True, slots=True)
class Recipe:
    """Everything that one ConfigMap's files are made from."""

    field: str
    template: Object
    data: Object
    imported: Object | None = None
    policy: str = ""
    version: str = ""

    @property
    def digest(self) -> str:
        """Files are rendered only when this changes. A template may give another text every time."""
        return names.digest([[t.get("data") for t in (self.template, self.imported) if t], self.policy, self.data])

    def files(
        self, functions: Mapping[str, Callable[..., object]], constraint_of: Callable[[str], Program | None]
    ) -> dict[str, str]:
        """It blocks. Raises InvalidError."""
        from trimtab import templates  # slow to import, and only an operator with Clusters needs it

        def rendered(source: Object) -> dict[str, str]:
            name, given = objects.name(source), source.get("data", {})
            return {
                file: templates.render(f"{name}/{file}", text, self.data, functions) for file, text in given.items()
            }

        try:
            own = rendered(self.template) if self.imported is None or self.policy != "none" else {}
            for file, text in rendered(self.imported).items() if self.imported else ():
                constraint = constraint_of(file) if self.policy == "patch" and file in own else None
                own[file] = _patched(constraint, file, own[file], text) if constraint else text
        except (templates.TemplateError, FormatError, EditError) as error:
            raise InvalidError(self.field, str(error)) from error
        return own


def _patched(constraint: Program, file: str, text: str, overlay: str) -> str:
    for name, setting in constraint.format.read(overlay).items():
        text = constraint.format.set(text, name if name.startswith("[") else setting.name, setting.value, file=file)
    return text
