"""What the side under test asked of the API server, from that server's own log."""

from datetime import datetime
from typing import NamedTuple

import msgspec

from benchmarks.site import ACCOUNT, Site


class Request(NamedTuple):
    verb: str
    resource: str  # with its subresource
    namespace: str
    name: str
    code: int
    agent: str
    began: float
    ended: float
    is_selective: bool

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class Audit:
    """Reads on from the moment that it was made."""

    def __init__(self, site: Site, user: str = ACCOUNT) -> None:
        self._path, self._user = site.cluster.audit_log, user
        self._position = self._path.stat().st_size
        self._found: list[Request] = []

    def requests(self) -> list[Request]:
        with self._path.open("rb") as log:
            log.seek(self._position)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._position += len(line)
                if line.startswith(b'{"kind"') and f'"username":"{self._user}"'.encode() in line:
                    self._found.append(_request(msgspec.json.decode(line)))
        return self._found


def _request(entry: dict) -> Request:
    about = entry.get("objectRef", {})
    resource = "/".join(filter(None, (about.get("resource"), about.get("subresource")))) or entry["requestURI"]
    times = (datetime.fromisoformat(entry[key]).timestamp() for key in ("requestReceivedTimestamp", "stageTimestamp"))
    code, is_selective = entry["responseStatus"]["code"], "Selector=" in entry["requestURI"]
    where = about.get("namespace", ""), about.get("name", "")
    return Request(entry["verb"], resource, *where, code, entry.get("userAgent", ""), *times, is_selective)
