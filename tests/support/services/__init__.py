"""Real programs that can reload, laid out as in their official images and as in Bitnami's."""

from tests.support.services import caddy, coredns, haproxy, nginx, pgbouncer, prometheus
from tests.support.services.service import BUSY_PORT, FIRST, UNLOADED, Service

__all__ = [
    "ALL",
    "BUSY_PORT",
    "FIRST",
    "IMAGES",
    "UNLOADED",
    "Service",
    "caddy",
    "coredns",
    "haproxy",
    "nginx",
    "pgbouncer",
    "prometheus",
]

ALL: dict[str, Service] = {
    service.name: service
    for module in (nginx, haproxy, pgbouncer, prometheus, caddy, coredns)
    for service in module.SERVICES
}

# What the fixture `load_image` takes, and what builds it.
IMAGES = {name: service.image for name, service in ALL.items()} | {
    prometheus.WATCHER: prometheus.watcher_image,
    haproxy.BAD_BUILD: haproxy.bad_build,
}
