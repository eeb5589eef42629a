"""nginx. The ConfigMap holds a server block, and the image has the main file that includes it."""

from dataclasses import replace

from tests.support.databases import system
from tests.support.services import layout
from tests.support.services.service import BUSY_PORT, FIRST, UNLOADED, Service, get, http_probe
from trimtab.local import images, nginx

PORT = 8080

_HOME = "/opt/bitnami/nginx"
_BITNAMI_MAIN = f"""\
worker_processes auto;
error_log "{_HOME}/logs/error.log";
pid "{_HOME}/tmp/nginx.pid";
events {{ worker_connections 1024; }}
http {{
    include mime.types;
    access_log "{_HOME}/logs/access.log";
    client_body_temp_path "{_HOME}/tmp/client_body" 1 2;
    proxy_temp_path "{_HOME}/tmp/proxy" 1 2;
    fastcgi_temp_path "{_HOME}/tmp/fastcgi" 1 2;
    scgi_temp_path "{_HOME}/tmp/scgi" 1 2;
    uwsgi_temp_path "{_HOME}/tmp/uwsgi" 1 2;
    include  "{_HOME}/conf/server_blocks/*.conf";
    server {{
        listen {PORT};
        include  "{_HOME}/conf/bitnami/*.conf";
    }}
}}
"""
_BITNAMI_START = f"""#!/bin/bash
set -e
cp -nr {_HOME}/conf.default/. {_HOME}/conf
exec {_HOME}/sbin/nginx -c {_HOME}/conf/nginx.conf -g 'daemon off;'
"""


def page(status, value=FIRST, more=""):
    """A server block whose `/` answers with that status, while `/healthz` stays well."""
    return f"""\
server {{
    listen {PORT};
    location = /healthz {{ return 200 "ok"; }}
    location / {{ return {status} "{value}"; }}
{more}}}
"""


def _logs(folder):
    return {f"{folder}/access.log": images.Link("/dev/stdout"), f"{folder}/error.log": images.Link("/dev/stderr")}


def _official_image(archive):
    return nginx.build(archive, system.debian())


def _bitnami_image(archive):
    """Bitnami's own build would find the main file without `-c`. This one does not."""
    start = "/opt/bitnami/scripts/nginx/run.sh"
    files = {
        **layout.installed(f"{_HOME}/sbin", "nginx"),
        **_logs(f"{_HOME}/logs"),
        f"{_HOME}/conf.default/nginx.conf": _BITNAMI_MAIN.encode(),
        f"{_HOME}/conf.default/mime.types": nginx.TYPES,
        f"{_HOME}/conf.default/bitnami": images.Folder(),
        start: _BITNAMI_START.encode(),
        "/app": images.Folder(),
    }
    return layout.bitnami_image(BITNAMI.tag, archive, "nginx", files, ["nginx/sbin"], command=[start], workdir="/app")


OFFICIAL = Service(
    name="nginx",
    tag=nginx.IMAGE,
    image=_official_image,
    folder="/etc/nginx/conf.d",
    file="default.conf",
    config=lambda value: page(200, value),
    typo=page(200, UNLOADED, "    gzipp on;\n"),
    unloadable=page(200, UNLOADED, f"    listen {BUSY_PORT};\n"),
    port=PORT,
    ask=get,
    probe=http_probe(PORT, "/healthz"),
)
BITNAMI = replace(
    OFFICIAL,
    name="nginx-bitnami",
    tag="bitnami/nginx:1.22",
    image=_bitnami_image,
    folder=f"{_HOME}/conf/server_blocks",
    file="server-block.conf",
    **layout.bitnami_pod("/tmp", f"{_HOME}/conf", f"{_HOME}/tmp"),
)
SERVICES = [OFFICIAL, BITNAMI]
