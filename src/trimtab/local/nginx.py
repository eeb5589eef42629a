"""An image that is laid out like the official nginx one, made from Debian's build."""

from collections.abc import Mapping
from pathlib import Path

from trimtab import programs
from trimtab.local import images

IMAGE = "nginx:1.22"  # a public image too, so manifests that use it run anywhere
TYPES = b"types { text/html html; text/plain txt; }\n"

_MAIN = b"""\
user nginx;
worker_processes auto;
error_log /var/log/nginx/error.log notice;
pid /run/nginx.pid;
events { worker_connections 1024; }
http {
    include /etc/nginx/mime.types;
    access_log /var/log/nginx/access.log;
    include /etc/nginx/conf.d/*.conf;
}
"""
_LAYOUT: dict[str, images.Content] = {
    "/etc/passwd": b"root:x:0:0::/root:/bin/sh\nnginx:x:101:101::/nonexistent:/bin/false\n",
    "/etc/group": b"root:x:0:\nnginx:x:101:\n",
    "/var/log/nginx/access.log": images.Link("/dev/stdout"),
    "/var/log/nginx/error.log": images.Link("/dev/stderr"),
    "/docker-entrypoint.sh": b'#!/bin/sh\nexec "$@"\n',
    "/etc/nginx/nginx.conf": _MAIN,
    "/etc/nginx/mime.types": TYPES,
    "/run": images.Folder(),
    "/var/run": images.Link("/run"),
    "/var/lib/nginx": images.Folder(),  # where Debian's build keeps temporary files
}


def build(archive: Path, system: Mapping[str, images.Content] | None = None) -> Path:
    """`system` is a shell and its tools, in the place of busybox."""
    return images.build(
        IMAGE,
        archive,
        files={**(system or {}), **images.installed([programs.find("nginx")], "/usr/sbin"), **_LAYOUT},
        entrypoint=["/docker-entrypoint.sh"],
        command=["nginx", "-g", "daemon off;"],
        env={"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
        stop_signal="SIGQUIT",
    )
