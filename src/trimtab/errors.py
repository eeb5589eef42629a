"""Errors whose text is meant for a person. The command line prints them as they are, with no traceback."""


class TrimtabError(Exception):
    """Something failed. The message names what, and what to do about it."""

    exit_code = 1
    advice = ""  # follows the message if the error ends a command


class UsageError(TrimtabError):
    """Wrong usage, or input that cannot be read."""

    exit_code = 2
