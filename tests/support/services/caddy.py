"""Caddy in its official image, which is Alpine with no entrypoint."""

from tests.support.services import layout
from tests.support.services.service import BUSY_PORT, UNLOADED, Service, get, http_probe
from trimtab.local import images

PORT = 8080


def _text(value, addresses=f":{PORT}", more=""):
    """The addresses name no host, so Caddy asks nobody for a certificate."""
    return f'{addresses} {{\n\trespond /healthz "ok"\n\trespond "{value}"\n{more}}}\n'


def _image(archive):
    folders = dict.fromkeys(["/config/caddy", "/data/caddy", "/srv"], images.Folder())
    return images.build(
        OFFICIAL.tag,
        archive,
        files=layout.installed("/usr/bin", "caddy") | folders,
        command=["caddy", "run", "--config", f"{OFFICIAL.folder}/{OFFICIAL.file}", "--adapter", "caddyfile"],
        env={"PATH": "/usr/bin:/bin", "XDG_CONFIG_HOME": "/config", "XDG_DATA_HOME": "/data"},
        workdir="/srv",
    )


OFFICIAL = Service(
    name="caddy",
    tag="caddy:2.11",
    image=_image,
    folder="/etc/caddy",
    file="Caddyfile",
    config=_text,
    typo=_text(UNLOADED, more="\tencod gzip\n"),
    unloadable=_text(UNLOADED, f":{PORT}, :{BUSY_PORT}"),
    port=PORT,
    ask=get,
    probe=http_probe(PORT, "/healthz"),
)
SERVICES = [OFFICIAL]
