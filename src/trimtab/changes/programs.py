"""What the engine needs to know of the program that reads a file."""

import difflib
from collections.abc import Iterable, Mapping, Sequence

from trimtab import formats, redaction
from trimtab.changes.containers import Container
from trimtab.kube.objects import Object
from trimtab.profiles.base import Profile
from trimtab.profiles.catalog import Parameter


class Program:
    """A format, and perhaps a profile. A subclass can add rules and commands. Names that methods take are canonical."""

    has_trigger = False
    """Whether `trigger` reloads it, in place of the profile."""
    selector: Object = {}  # noqa: RUF012 (it is never changed)
    """The pods in which to reload."""
    check_command: Sequence[str] = ()
    """It gets a new file on standard input, and accepts it by exit code 0."""
    read_back_command: Sequence[str] = ()
    """It gets a name as one more argument, and prints the value that is live."""
    reloads_before_restart = False
    reloads_static_parameters = False
    """In that reload."""
    has_schema = False
    is_strict = False
    """Whether a name that the schema lacks is refused."""

    def __init__(self, format_name: str, section: str = "", profile: type[Profile] | None = None) -> None:
        self.format_name, self.section, self.profile = format_name, section, profile
        self.format = formats.named(format_name, section)
        self.name = profile.name if profile else format_name
        self.title = f"the {'profile' if profile else 'format'} {self.name}"
        self.version = f"{self.title}[{section}]"  # another one may judge a refused change otherwise
        self.redactor = redaction.Redactor()

    @classmethod
    def of(cls, profile: type[Profile]) -> "Program":
        return Program(profile.format, profile.section, profile)

    @property
    def catalog(self) -> dict[str, Parameter]:
        return self.profile.parameters() if self.profile else {}

    @property
    def processes(self) -> tuple[str, ...]:
        """The names by which to find the containers that run it."""
        return self.profile.programs if self.profile else ()

    @property
    def rereads_file(self) -> bool:
        """Whether a reload reads the whole file. Otherwise it is handed the values, and cannot unset one."""
        return self.profile is not None and self.profile.rereads_file

    @property
    def needs_no_file(self) -> bool:
        """Whether values can be made live before the file has them."""
        return self.profile is not None and not self.has_trigger and not self.profile.rereads_file

    def describes(self, file: str) -> bool:
        """By its name. A database's ConfigMap often holds files in other formats too."""
        return self.profile is None or self.profile.is_named_so(file)

    def is_dynamic(self, name: str) -> bool:
        """For a name that the catalog lacks."""
        return False

    def is_immutable(self, name: str) -> bool:
        return False

    def rule(self, path: Sequence[str]) -> Object | None:
        """The schema's rule for a parameter; None if it has none."""
        return None

    def known_names(self) -> Iterable[str]:
        return self.catalog

    def did_you_mean(self, name: str, more: Sequence[str] = ()) -> str:
        known = [other for other in (*more, *self.known_names()) if other != name]
        near = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
        return f"did you mean {near[0]}?" if near else "check its spelling"

    def objection_to_reload(self, name: str, value: str | None) -> str | None:
        """Why the trigger cannot be handed this."""
        return None

    async def trigger(self, container: Container, path: str, values: Mapping[str, str]) -> None:
        """Raises RejectedError. It may be repeated."""
        raise NotImplementedError
