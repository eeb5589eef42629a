"""Keeping secret values out of everything that we show, or store outside a Secret. All of this is pure."""

from trimtab.redaction.names import is_secret_name
from trimtab.redaction.redactor import HIDDEN, MASK, Redactor, text
from trimtab.redaction.structure import format_of
from trimtab.redaction.values import is_trivial, spellings

__all__ = ["HIDDEN", "MASK", "Redactor", "format_of", "is_secret_name", "is_trivial", "spellings", "text"]
