"""A copy of a program's folders inside its container, with the new files in place. No running program reads it."""

import base64
import re
from collections.abc import Mapping, Sequence

# A file is copied only if it names a path that must lead to the copy. Any other is linked, so a key stays where it is.
# Each new file is two lines of the input: its path and its content in base64, or a dash if it is removed.
# All around them is linked for relative paths, and last, so that nothing is written through a link.
SCRIPT = r"""
ROOT=$1 moving=$2 roots=$3; shift 3
umask 077; mkdir "$ROOT" || exit 126
trap 'rm -rf "$ROOT"' EXIT
printf '%s\n' "$roots" | while IFS= read -r root; do
  [ -e "$root" ] || continue
  mkdir -p "$ROOT${root%/*}" || exit
  find -L "$root" -name '..*' -prune -o -print 2> /dev/null | while IFS= read -r path; do
    if [ -d "$path" ]; then mkdir -p "$ROOT$path"
    elif [ "${path##*.}" != so ] && [ -f "$path" ] && grep -qsF -e "$roots" "$path"; then
      LC_ALL=C sed -E "$moving" "$path" > "$ROOT$path"
    else ln -s "$path" "$ROOT$path"; fi || exit
  done || exit
done || exit 126
while IFS= read -r path && read -r content; do
  mkdir -p "$ROOT${path%/*}" && rm -f "$ROOT$path" || exit 126
  [ "$content" = - ] || printf %s "$content" | base64 -d > "$ROOT$path" || exit 126
done
printf '%s\n' "$roots" | while IFS= read -r above; do
  while [ -n "$above" ]; do above=${above%/*}; ln -s "$above"/* "$ROOT$above/" 2> /dev/null; done
done
"""
FAILED = 126


def moved(text: str, roots: Sequence[str], root: str) -> str:
    """With each path below one of the roots leading to its copy."""
    return re.sub(_pattern(roots), lambda found: f"{found[1]}{root}{found[2]}{found[3]}", text, flags=re.MULTILINE)


def given(root: str, roots: Sequence[str], files: Mapping[str, bytes | None]) -> tuple[list[str], str]:
    """The script's first arguments, and its input."""
    lines = []
    for path, content in files.items():
        if content is not None:
            content = moved(content.decode("latin-1"), roots, root).encode("latin-1")
        lines += [path, "-" if content is None else base64.b64encode(content).decode()]
    return [root, rf"s#{_pattern(roots)}#\1{root}\2\3#g", "\n".join(roots)], "".join(f"{line}\n" for line in lines)


def _pattern(roots: Sequence[str]) -> str:
    """For Python and for sed."""
    escaped = (re.sub(r"[][\\.^$*+?(){}|#]", r"\\\g<0>", each) for each in roots)
    return f"(^|[^A-Za-z0-9_./-])({'|'.join(escaped)})([^A-Za-z0-9_.-]|$)"
