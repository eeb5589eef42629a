"""The service principal that the operator acts as."""

import json
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import msgspec

from trimtab.errors import UsageError

_Text = Annotated[str, msgspec.Meta(min_length=1)]


class Login(msgspec.Struct, frozen=True):
    client_id: _Text
    client_secret: _Text
    tenant: _Text

    def __repr__(self) -> str:
        return f"Login(client_id={self.client_id!r}, tenant={self.tenant!r})"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        return [("client_id", self.client_id), ("tenant", self.tenant)]


LOGIN: ContextVar[Login | None] = ContextVar("azure_login", default=None)  # the operator's, during a run


def read_login(path: Path) -> Login:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Login)  # json tells the encoding by itself
    except OSError as error:
        problem = error.strerror
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno} is not valid JSON"
    except UnicodeError:
        problem = "it is not UTF-8"
    except msgspec.ValidationError as error:
        problem = str(error)
    raise UsageError(f"--credentials-file {path}: {problem}. Give a JSON file with client_id, client_secret and tenant")


def variables(login: Login) -> dict[str, str]:
    """What Terraform's Azure providers log in with."""
    return {"ARM_CLIENT_ID": login.client_id, "ARM_CLIENT_SECRET": login.client_secret, "ARM_TENANT_ID": login.tenant}
