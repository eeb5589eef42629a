"""The operator's structured log."""

import logging
import sys

import structlog
from structlog.typing import EventDict

from trimtab import redaction


def configure(*, as_json: bool, level: str) -> None:
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.format_exc_info,  # a plain traceback: a rich one prints local variables
            _redacted,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer() if as_json else console,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


def _redacted(logger: object, method: str, event: EventDict) -> EventDict:
    return {key: redaction.text(value) if isinstance(value, str) else value for key, value in event.items()}
