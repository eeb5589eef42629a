"""CoreDNS, which watches its own file, in an image that has no other program."""

import struct

from tests.support.services import layout
from tests.support.services.service import BUSY_PORT, UNLOADED, Service, connection, http_probe
from trimtab.local import images

PORT = 53
METRICS_PORT = 9153

_TXT, _IN = 16, 1
_QUERY = struct.pack("!6H", 1, 0, 1, 0, 0, 0) + b"\x05value\x04test\0" + struct.pack("!2H", _TXT, _IN)


def _text(value, more=""):
    """The value is a TXT record. Nothing is forwarded."""
    return f"""\
.:{PORT} {{
    errors
    health :8080
    ready :8181
    prometheus :{METRICS_PORT}
    reload 2s
    template IN TXT test {{
        answer "value.test. 0 IN TXT value={value}"
    }}
{more}}}
"""


async def _record(port):
    async with connection(port) as (reader, writer):
        writer.write(struct.pack("!H", len(_QUERY)) + _QUERY)
        (size,) = struct.unpack("!H", await reader.readexactly(2))
        answer = await reader.readexactly(size)
    _, found, value = answer.partition(b"value=")  # the record ends the message
    assert found, answer
    return value.decode()


def _image(archive):
    files = layout.installed("", "coredns")
    return images.build(OFFICIAL.tag, archive, files=files, entrypoint=["/coredns"], command=[], shell=False)


OFFICIAL = Service(
    name="coredns",
    tag="coredns/coredns:1.8.4",
    image=_image,
    folder="/etc/coredns",
    file="Corefile",
    config=_text,
    typo=_text(UNLOADED, "    cachee 30\n"),
    unloadable=_text(UNLOADED) + f".:{BUSY_PORT} {{\n    whoami\n}}\n",
    port=PORT,
    metrics_port=METRICS_PORT,
    ask=_record,
    probe=http_probe(8181, "/ready"),
    container_fields={"args": ["-conf", "/etc/coredns/Corefile"]},
)
SERVICES = [OFFICIAL]
