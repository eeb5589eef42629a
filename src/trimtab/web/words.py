"""Making the commands' words fit a page. All of this is pure."""

import re

_TONES = {
    "good": ("Ready", "Succeeded", "Applied", "Done", "Passed", "create"),
    "bad": ("Stalled", "Failed", "Refused", "RolledBack", "RollingBack", "Interrupted", "delete", "replace"),
    "wait": ("AwaitingApproval", "Waiting", "Drifted", "Suspended", "Unknown", "update"),
    "busy": ("Reconciling", "Checking", "Trying", "Spreading", "Running", "Changing"),
}
_BY_WORD = {word: tone for tone, words in _TONES.items() for word in words}


def tone(word: str, otherwise: str = "") -> str:
    """The class that gives a state its colour and its sign."""
    return _BY_WORD.get(word) or _BY_WORD.get(otherwise, "idle")


def spaced(word: str) -> str:
    """`RolledBack` as `Rolled back`."""
    return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", word)


def sentence(message: str) -> str:
    """A name at its start keeps its spelling."""
    starts_with_a_word = re.match(r"[a-z]+ ", message)
    return message[0].upper() + message[1:] if starts_with_a_word else message


def stakes(message: str) -> str:
    """Without the command that ends a question, since the page has a button for it."""
    return re.sub(r" To agree: kubectl [^\n]*\Z", "", message)


def pieces(message: str) -> list[str]:
    """Every second one stood in backticks."""
    return re.split(r"`([^`\n]+)`", message)
