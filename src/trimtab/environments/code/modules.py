"""Which files outside a source's area a root module uses.

The operator runs no OpenTofu, so this goes by the text. Where it is in doubt it takes too much, which costs only a plan
with nothing to do.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

_CONFIGURATION = re.compile(r".*\.(tf|tofu)(\.json)?(\.tmplt)?")
_READ_BY_NAME = re.compile(r".*\.(tfvars(\.json)?|tmplt)|\.terraform\.lock\.hcl")
_LOCAL_SOURCE = re.compile(r'\bsource"?\s*[=:]\s*"(\.\.?[/\\][^"]*|\.\.)"')
# A module's first `source`, unless it is a plain string or starts as a remote address does.
_COMPUTED_SOURCE = re.compile(
    r'(?:\bmodule\s+"?[\w-]+"?\s*\{|"module"\s*:)(?>.*?(?<![\w.-])source"?\s*[=:]\s*)'
    r'(?:[^"]|"(?:\.[^"]*?)?(?:\$\{|\{\{))',
    re.DOTALL,
)


def used(tree: Path, main: Path, area: Path, files: Callable[[Path], Iterable[Path]]) -> list[Path]:
    """All three paths are real ones. `files` lists what is under a folder. It blocks."""
    found: set[Path] = set()
    waiting, seen = [main], {main}
    while waiting:
        folder = waiting.pop()
        own = [path for path in folder.iterdir() if path.is_file() and _is_within(path, tree)]
        configuration = [path for path in own if _CONFIGURATION.fullmatch(path.name)]
        if area.is_relative_to(folder) and area != folder:  # all that is under it would make the area pointless
            content = [*configuration, *(path for path in own if _READ_BY_NAME.fullmatch(path.name))]
        else:
            content = list(files(folder))
        found.update(content, *(files(_real(path)) for path in content if path.is_symlink() and _is_within(path, tree)))
        for text in (path.read_text(errors="replace") for path in configuration):
            if _COMPUTED_SOURCE.search(text):
                return [path for path in files(tree) if not path.is_relative_to(area)]
            for called in {_real(folder / path.replace("\\\\", "/")) for path in _LOCAL_SOURCE.findall(text)} - seen:
                if called.is_dir() and called.is_relative_to(tree):
                    seen.add(called)
                    waiting.append(called)
    return sorted(path for path in found if not path.is_relative_to(area))


def _is_within(path: Path, tree: Path) -> bool:
    """An absolute link leads out of the runner's copy, wherever it leads here."""
    return not (path.is_symlink() and path.readlink().is_absolute()) and _real(path).is_relative_to(tree)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(str(path).replace("\0", "")))
