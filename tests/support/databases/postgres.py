"""PostgreSQL in its official image."""

from tests.support.databases import manifests, system
from trimtab.local import postgres

IMAGE = postgres.IMAGE
FILES = {
    "postgresql.conf": """\
listen_addresses = '*'
hba_file = '/etc/postgresql/pg_hba.conf'
max_connections = 100
shared_buffers = 16MB
work_mem = 4MB
wal_keep_size = 256MB
""",
    "pg_hba.conf": """\
local all all trust
host all all all scram-sha-256
host replication all all scram-sha-256
""",
}

_CONFIG_FILE = "config_file=/etc/postgresql/postgresql.conf"
_START = f"""
if [ "$HOSTNAME" != "$PRIMARY_POD" ] && [ ! -s "$PGDATA/PG_VERSION" ]; then
  mkdir -p "$PGDATA"
  until PGPASSWORD=$POSTGRES_PASSWORD pg_basebackup -h primary -U postgres -R -N -c fast -D "$PGDATA"; do sleep 1; done
fi
exec docker-entrypoint.sh postgres -c {_CONFIG_FILE}
"""


def image(archive):
    return postgres.build(archive, system.debian() | system.GOSU)


def official_postgres(replicas, *arguments):
    return manifests.unreplicated(
        replicas,
        "/etc/postgresql",
        "/var/lib/postgresql",
        "pg_isready",
        image=IMAGE,
        args=["-c", _CONFIG_FILE, *arguments],
        env={"POSTGRES_USER": "shop", "POSTGRES_PASSWORD_FILE": "/secret/password"},
    )


def _servers(name, replicas, config_map, primary):
    container = {
        "name": "db",
        "image": IMAGE,
        "command": ["sh", "-ec", _START],
        "env": {"POSTGRES_PASSWORD": manifests.FROM_SECRET, "PRIMARY_POD": primary},
        "readinessProbe": manifests.default_probe("pg_isready", "-U", "postgres"),
        "volumeMounts": [manifests.mount("conf", "/etc/postgresql"), manifests.mount("data", "/var/lib/postgresql")],
    }
    servers = manifests.stateful_set(name, replicas, container, [manifests.files_volume("conf", config_map)])
    return [manifests.headless(name, 5432, publishNotReadyAddresses=True), servers]


def replicated(files=FILES, replicas=3, *, primary=0):
    """One StatefulSet of `replicas` pods, all but one of them streaming standbys."""
    pod = f"app-{primary}"
    return [
        manifests.secret(),
        manifests.config_map("conf", files),
        manifests.primary(pod, 5432),
        *_servers("app", replicas, "conf", pod),
    ]


def two_stateful_sets(files=FILES, replicas=2, *, standby_files=None):
    """The primary is `app`, and its `replicas` standbys are `read`, with a ConfigMap of their own."""
    return [
        *replicated(files, 1),
        manifests.config_map("read-conf", standby_files or files),
        *_servers("read", replicas, "read-conf", "app-0"),
    ]
