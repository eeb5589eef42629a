"""Reading the kubectl arguments that job files hold."""

import argparse
import shlex
from typing import NoReturn

from trimtab.environments.errors import RunError


class Parser(argparse.ArgumentParser):
    """It knows `-n`, and leaves the words that are no flags in `words`."""

    def __init__(self, field: str, example: str) -> None:
        super().__init__(field, add_help=False, allow_abbrev=False)
        self._example = example
        self.add_argument("words", nargs="*")
        self.add_argument("-n", "--namespace", default="")

    def read(self, text: str) -> argparse.Namespace:
        words = shlex.shlex(text, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", ""  # a backslash belongs to JSONPath
        try:
            return self.parse_intermixed_args(list(words))
        except ValueError:
            self.error("a quote is not closed")

    def error(self, message: str) -> NoReturn:
        raise RunError(f"{message}. Write it like `{self.prog}: {self._example}`")
