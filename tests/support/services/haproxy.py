"""HAProxy. The official image runs a master and a worker, and Bitnami's runs one process, which cannot reload."""

from dataclasses import replace

from tests.support.databases import system
from tests.support.services import layout
from tests.support.services.service import BUSY_PORT, FIRST, UNLOADED, Service, get, http_probe
from trimtab.local import images

PORT = 8080
METRICS_PORT = 8405
BAD_BUILD = "haproxy:2.6-bad"

_ENTRYPOINT = b"""#!/bin/sh
case $1 in
  haproxy) shift; exec haproxy -W -db "$@" ;;
  -*) exec haproxy -W -db "$@" ;;
esac
exec "$@"
"""


def page(status, value=FIRST, more=""):
    """A file with which `/` answers with that status, while `/healthz` stays well."""
    return f"""\
global
    maxconn 256
defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
frontend metrics
    bind :{METRICS_PORT}
    http-request use-service prometheus-exporter
frontend web
    bind :{PORT}
    monitor-uri /healthz
    http-request return status {status} content-type text/plain string "{value}"
{more}"""


def _official_image(archive, tag=None, **variables):
    files = {
        **system.debian(),
        **layout.account("haproxy", 99),
        **layout.installed("/usr/local/sbin", "haproxy"),
        "/usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
    }
    return images.build(
        tag or OFFICIAL.tag,
        archive,
        files=files,
        entrypoint=["docker-entrypoint.sh"],
        command=["haproxy", "-f", f"{OFFICIAL.folder}/{OFFICIAL.file}"],
        env={"PATH": f"/usr/local/sbin:{system.PATH}"} | variables,
        stop_signal="SIGUSR1",
        user="haproxy",
    )


def bad_build(archive):
    """With a file that takes its status from STATUS, it is ready and answers with errors."""
    return _official_image(archive, BAD_BUILD, STATUS="503")


def _bitnami_image(archive):
    folder = "/opt/bitnami/haproxy/sbin"
    return layout.bitnami_image(
        BITNAMI.tag,
        archive,
        "haproxy",
        layout.installed(folder, "haproxy"),
        ["haproxy/sbin"],
        entrypoint=[f"{folder}/haproxy"],
        command=["-f", f"{BITNAMI.folder}/{BITNAMI.file}"],
    )


OFFICIAL = Service(
    name="haproxy",
    tag="haproxy:2.6",
    image=_official_image,
    folder="/usr/local/etc/haproxy",
    file="haproxy.cfg",
    config=lambda value: page(200, value),
    typo=page(200, UNLOADED, "    maxconnn 100\n"),
    unloadable=page(200, UNLOADED, f"    bind :{BUSY_PORT}\n"),
    port=PORT,
    metrics_port=METRICS_PORT,
    ask=get,
    probe=http_probe(PORT, "/healthz"),
)
BITNAMI = replace(
    OFFICIAL,
    name="haproxy-bitnami",
    tag="bitnami/haproxy:2.6",
    image=_bitnami_image,
    folder="/bitnami/haproxy/conf",
    **layout.bitnami_pod("/tmp"),
)
SERVICES = [OFFICIAL, BITNAMI]
