"""A small but awkward file in each format."""

from dataclasses import dataclass

from trimtab import formats


@dataclass(frozen=True)
class Example:
    text: str  # each comment has the word `note` in it, and none trails a parameter in `present`
    present: tuple[str, ...]
    absent: tuple[str, ...]


def editor(name):
    return formats.named(name, "mysqld")


def edited(name, text, parameter, value):
    return editor(name).unset(text, parameter) if value is None else editor(name).set(text, parameter, value)


def values(name, text):
    return {key: setting.value for key, setting in editor(name).read(text).items()}


EXAMPLES = {
    "ini": Example(
        """\
# note
[client]
port = 3306

[mysqld]
port = 3307
max-connections=100
skip-name-resolve
init_connect = 'SET a = "#"'
loose_x = "é"
socket = /run/a.sock  # note
!includedir /etc/mysql/conf.d

[mysqldump]
quick
""",
        ("port", "max_connections", "skip_name_resolve", "init-connect", "x"),
        ("sql_mode", "validate_password.length"),
    ),
    "properties": Example(
        """\
# note
listen_addresses = '*'
port = 5432
work_mem = '4MB'  # note
Greeting = 'it''s é'
""",
        ("listen_addresses", "port", "greeting"),
        ("shared_buffers", "pg_stat_statements.max"),
    ),
    "props-plus": Example(
        """\
! note
log.dirs=/a,\\
    /b
host : example
alone
spaced\\ key \\u00e9
""",
        ("log.dirs", "host", "alone", "spaced key"),
        ("Host", "a:b c=d", "#hash"),
    ),
    "redis": Example(
        """\
# note
port 6379
save 900 1
requirepass "é \\x41"
masterauth 'it\\'s'
client-output-buffer-limit pubsub 32mb 8mb 60
rename-command FLUSHALL ""
MaxMemory 1gb
""",
        ("port", "requirepass", "masterauth", "maxmemory", "rename-command flushall"),
        ("search-timeout", "dbfilename"),
    ),
    "yaml": Example(
        """\
# note
base: &base
  size: 1  # note
log:
  <<: *base
  level: 'é'
  empty:
  text: |
    two
    lines

cluster.name: "a"
flow: {a: 1, b: [x, y]}
servers:
- host: a
  port: 1
- host: b
last: true
""",
        ("log.level", "log.empty", "log.text", "cluster.name", "flow.a", "servers.0.host", "servers[1].host", "last"),
        ("top", "log.new", "flow.c", "a.b.c", "servers.0.new", "on"),
    ),
    "json": Example(
        """\
{
  "log": {"level": "\\u00e9é", "size": 1},
  "cluster.name": null,
  "servers": [
    {"host": "a"},
    {}
  ],
  "last": 12345678901234567890123
}
""",
        ("log.level", "log.size", "cluster.name", "servers.0.host", "last"),
        ("top", "log.new", "a.b.c", "servers.1.new", 'a"b'),
    ),
    "toml": Example(
        """\
# note
title = 'é'
owner.name = "a"
point = {x = 1, y.z = 2.5}

[log]  # note
text = '''
two
lines'''
born = 1979-05-27 07:32:00Z

[[servers]]
host = "a"

[log.file]
"max.size" = 1_000
""",
        ("title", "owner.name", "point.x", "point.y.z", "log.text", "servers.0.host", "log.file.max.size"),
        ("top", "owner.new", "point.w", "log.new", "a.b.c", "servers.0.a.b", "a b"),
    ),
    "xml": Example(
        """\
<?xml version="1.0"?>
<!-- note -->
<db xmlns:x="urn:x">
  <name lang='é'>a &amp; é</name>
  <x:port>
    1
  </x:port> <!-- note -->
  <empty/>
  <query><![CDATA[a < b]]></query>
  <server host="a"/>
  <server host="b"><port>2</port></server>
</db>
""",
        ("db.name.@lang", "db.empty", "db.query", "db.server.0.@host", "db.server.1.port"),
        ("db.top", "db.a.b", "db.@id", "db.empty.child", "db.a.@b", "db.x:new"),
    ),
    "hcl": Example(
        """\
# note
ui = true
name = "é $${x}"
sum = var.a + 1
size = 1 // note
tags = {
  a = "x"
  b = 2
}

listener "tcp" {
  text = <<-END
    two
    lines
  END
  port = 8200
}
one { line = 1 }
""",
        ("ui", "name", "sum", "tags.a", "listener.tcp.text", "listener.tcp.port", "one.line"),
        ("top", "tags.c", "listener.tcp.new", "listener.unix.path", "one.more", "a.b.c"),
    ),
    "dotenv": Example(
        """\
# note
export HOST=example
GREETING="é \\"you\\""
SIZE=1 # note
KEY='two
lines'
EMPTY=
""",
        ("HOST", "GREETING", "KEY", "EMPTY"),
        ("host", "NEW_ONE"),
    ),
    "postgresql": Example(
        """\
# note
listen_addresses = '*'
port 5432
work_mem = 4MB\t# note
DateStyle='iso, é'
port = 5433
include_dir 'conf.d'
""",
        ("listen_addresses", "port", "datestyle"),
        ("shared_buffers", "pg_stat_statements.max"),
    ),
    "pgbouncer": Example(
        """\
; note
[databases]
shop = host=db password='a#b;c'

[mysqld]
listen_port=6432
# note
admin_users = é, bob
server_reset_query =
%include /etc/more.ini
""",
        ("listen_port", "admin_users", "server_reset_query"),
        ("pool_mode", "Listen_Port"),
    ),
    "php": Example(
        """\
[PHP]
; note
error_reporting = E_ALL & ~E_NOTICE
memory_limit=128M ; note
include_path = ".:${HOME}/é"
doc_root =
extension=gd
extension=intl

[mysqld]
session.name = 'a;b'
text = "two
lines"

[PATH=/www]
memory_limit = 1G
""",
        ("error_reporting", "include_path", "doc_root", "session.name", "text"),
        ("date.timezone", "Doc_Root"),
    ),
}
