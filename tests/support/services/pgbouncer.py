"""PgBouncer, with no server behind it. It has no official image, so `COMMUNITY` follows edoburu/pgbouncer."""

import hashlib
import struct
from dataclasses import replace

from tests.support.databases import manifests
from tests.support.services import layout
from tests.support.services.service import UNLOADED, Service, connection
from trimtab import programs
from trimtab.local import images

PORT = 6432
ADMIN, PASSWORD = "postgres", "s3cret"

_PROTOCOL = 3 << 16
_ASKS_FOR_MD5 = struct.pack("!i", 5)
_HOME = "/opt/bitnami/pgbouncer"
_BITNAMI_START = f"""#!/bin/bash
set -e
rm -f {_HOME}/tmp/pgbouncer.pid {_HOME}/conf/*
cp -Lr /bitnami/pgbouncer/conf/* {_HOME}/conf
exec {_HOME}/bin/pgbouncer {_HOME}/conf/pgbouncer.ini
"""


def _texts(folder, own=""):
    """The value is the size of a pool."""

    def text(value, port=PORT, more=""):
        return f"""\
[databases]
shop = host=127.0.0.1 port=5432

[pgbouncer]
listen_addr = 0.0.0.0
listen_port = {port}
auth_type = md5
auth_file = {folder}/userlist.txt
admin_users = {ADMIN}
{own}default_pool_size = {value}
{more}"""

    return {
        "config": text,
        "typo": text(UNLOADED, more="pool_mod = transaction\n"),
        "unloadable": text(UNLOADED, PORT + 1),  # a reload ignores the port; a new pod never gets ready
    }


async def _messages(reader):
    """What the server says until it waits for us."""
    while True:
        kind, size = struct.unpack("!ci", await reader.readexactly(5))
        body = await reader.readexactly(size - 4)
        assert kind != b"E", body
        if kind == b"Z":
            return
        yield kind, body


def _cells(row):
    at = 2
    while at < len(row):
        size = max(struct.unpack_from("!i", row, at)[0], 0)  # NULL is -1
        yield row[at + 4 : at + 4 + size].decode()
        at += 4 + size


def _md5(data):
    return hashlib.md5(data).hexdigest().encode()


async def _pool_size(port):
    async with connection(port) as (reader, writer):

        def send(kind, body):
            writer.write(kind + struct.pack("!i", len(body) + 4) + body)

        send(b"", struct.pack("!i", _PROTOCOL) + f"user\0{ADMIN}\0database\0pgbouncer\0\0".encode())
        async for kind, body in _messages(reader):
            if kind == b"R" and body.startswith(_ASKS_FOR_MD5):
                send(b"p", b"md5" + _md5(_md5(f"{PASSWORD}{ADMIN}".encode()) + body[4:]) + b"\0")
        send(b"Q", b"SHOW CONFIG\0")
        rows = [list(_cells(body)) async for kind, body in _messages(reader) if kind == b"D"]
    return {name: value for name, value, *_ in rows}["default_pool_size"]


def _psql(at):
    return images.installed([programs.find("postgres").with_name("psql")], at)


def _community_image(archive):
    files = {
        **layout.account("postgres", 70),
        **layout.installed("/usr/bin", "pgbouncer"),
        **_psql("/usr/bin"),
        "/entrypoint.sh": b'#!/bin/sh\nexec "$@"\n',
    }
    return images.build(
        COMMUNITY.tag,
        archive,
        files=files,
        entrypoint=["/entrypoint.sh"],
        command=["/usr/bin/pgbouncer", f"{COMMUNITY.folder}/{COMMUNITY.file}"],
        env={"PATH": "/usr/bin:/bin"},
        user="postgres",
    )


def _bitnami_image(archive):
    start = "/opt/bitnami/scripts/pgbouncer/run.sh"
    files = {
        **layout.installed(f"{_HOME}/bin", "pgbouncer"),
        **_psql("/opt/bitnami/postgresql/bin"),
        start: _BITNAMI_START.encode(),
    }
    folders = ["postgresql/bin", "pgbouncer/bin"]
    return layout.bitnami_image(BITNAMI.tag, archive, "pgbouncer", files, folders, command=[start])


COMMUNITY = Service(
    name="pgbouncer",
    tag="edoburu/pgbouncer:1.18.0",
    image=_community_image,
    folder="/etc/pgbouncer",
    file="pgbouncer.ini",
    neighbours={"userlist.txt": f'"{ADMIN}" "{PASSWORD}"\n'},
    port=PORT,
    ask=_pool_size,
    probe={"tcpSocket": {"port": PORT}},
    **_texts("/etc/pgbouncer"),
)
BITNAMI = replace(
    COMMUNITY,
    name="pgbouncer-bitnami",
    tag="bitnami/pgbouncer:1.18.0",
    image=_bitnami_image,
    folder="/bitnami/pgbouncer/conf",
    **_texts(f"{_HOME}/conf", f"pidfile = {_HOME}/tmp/pgbouncer.pid\nlogfile = {_HOME}/logs/pgbouncer.log\n"),
    **layout.bitnami_pod(
        "/tmp",
        *(f"{_HOME}/{folder}" for folder in ("conf", "tmp", "logs")),
        env=manifests.variables({"POSTGRESQL_USERNAME": ADMIN, "POSTGRESQL_PASSWORD": PASSWORD}),
    ),
)
SERVICES = [COMMUNITY, BITNAMI]
