"""Templates, and what they may call. Everything that they print is escaped."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from trimtab import redaction
from trimtab.environments.execution.plans import counts
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, CredentialsError, KubeError
from trimtab.views import lookup, plans
from trimtab.web import words


@dataclass(frozen=True, slots=True)
class Page:
    """It is made from the address alone, so its frame can be sent before the cluster has answered."""

    title: str
    template: str
    load: Callable[[], Awaitable[dict[str, Any]]]
    watched: Sequence[Query] = ()  # with none, it does not update
    filters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Problem:
    status: int
    heading: str
    message: str

    @classmethod
    def of(cls, error: TrimtabError) -> "Problem":
        message = f"{error}{error.advice}"
        if isinstance(error, CredentialsError) or (isinstance(error, ApiError) and error.code == 403):
            return cls(403, "You are not allowed to do this", message)
        if isinstance(error, KubeError) and not (isinstance(error, ApiError) and error.code < 429):
            return cls(502, "The cluster does not answer", message)
        if isinstance(error, lookup.MissingError | lookup.NotInstalledError):
            return cls(404, "There is nothing here", message)
        return cls(400 if isinstance(error, UsageError) else 409, "That cannot be done", message)


@dataclass(frozen=True)
class Site:
    client: Client
    token: str
    chosen: str | None  # the namespace that `-n` names

    @property
    def home(self) -> str:
        """The namespace for a user who may not see them all."""
        return self.chosen or self.client.credentials.namespace

    def url(self, *parts: str, **query: object) -> str:
        given = {key: value for key, value in query.items() if value} | {"token": self.token}
        return f"/{quote('/'.join(parts))}?{urlencode(given)}"

    def render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(f"{template}.html").render(values)

    @functools.cached_property
    def _templates(self) -> jinja2.Environment:
        found = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        found.globals.update(url=self.url, token=self.token, server=self.client.credentials.server.rpartition("@")[2])
        found.globals.update(chosen=self.chosen)
        found.filters.update(tone=words.tone, spaced=words.spaced, sentence=words.sentence, pieces=words.pieces)
        found.filters.update(iso=objects.format_time, counts=counts, sign=plans.sign_of, commits=plans.commit_lines)
        found.filters.update(stakes=words.stakes, redacted=redaction.text)
        return found
