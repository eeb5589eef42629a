"""What can go wrong between us and the API server."""

import msgspec

from trimtab.errors import TrimtabError
from trimtab.kube.objects import Object, dig


class KubeError(TrimtabError):
    """A request did not succeed."""


class CredentialsError(KubeError):
    """There are no usable credentials."""


class UnreachableError(KubeError):
    """No answer came. A write that ends this way may still have happened."""


class ApiError(KubeError):
    """The API server answered with a failure."""

    def __init__(self, code: int, status: Object) -> None:
        super().__init__(status.get("message") or f"the API server answered {code}")
        self.code = code
        if code == 403 and " cannot " in str(self):
            self.advice = ". Ask the cluster's administrator for that permission, or use another --context"
        self.causes: list[Object] = dig(status, "details", "causes", default=[])

    @classmethod
    def from_body(cls, code: int, body: bytes) -> "ApiError":
        try:
            return cls(code, msgspec.json.decode(body, type=Object))
        except msgspec.DecodeError:  # 429s and proxies answer in plain text
            text = " ".join(body[:200].decode(errors="replace").split())
            return cls(code, {"message": f"the API server answered {code}: {text}"})

    @property
    def is_namespace_terminating(self) -> bool:
        return any(cause.get("reason") == "NamespaceTerminating" for cause in self.causes)

    @property
    def fields(self) -> list[str]:
        """The paths of the fields that a 422 objects to."""
        return [cause["field"] for cause in self.causes if cause.get("field")]
