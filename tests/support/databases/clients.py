"""How a test talks to each database, as shell commands. They find the password in $PASSWORD."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Client:
    local: str  # runs the statement in $1 on the pod's own server
    remote: str  # the same through the primary's Service
    prepare: str
    write: str  # of the number $n
    numbers: str
    replication: str
    streaming: str  # in the answer to `replication` on a replica that follows its primary


_PSQL = 'PGPASSWORD=$PASSWORD PGCONNECT_TIMEOUT=10 psql -XAtqw -U postgres -d postgres -c "$1"'
_MYSQL = 'MYSQL_PWD=$PASSWORD mysql -uroot --connect-timeout=10 -NBr -e "$1"'
_REDIS = "set -f; REDISCLI_AUTH=$PASSWORD redis-cli -e -t 10"

CLIENTS = {
    "postgresql": Client(
        local=f'{_PSQL} -p "${{POSTGRESQL_PORT_NUMBER:-5432}}"',
        remote=f"{_PSQL} -h primary",
        prepare="CREATE TABLE IF NOT EXISTS written (n int PRIMARY KEY)",
        write="INSERT INTO written VALUES ($n)",
        numbers="SELECT n FROM written",
        replication="SELECT status, pg_get_wal_replay_pause_state() FROM pg_stat_wal_receiver",
        streaming="streaming|not paused",
    ),
    "mysql": Client(
        local=_MYSQL,
        remote=f"{_MYSQL} -h primary",
        prepare="CREATE DATABASE IF NOT EXISTS writer; CREATE TABLE IF NOT EXISTS writer.written (n int PRIMARY KEY)",
        write="INSERT INTO writer.written VALUES ($n)",
        numbers="SELECT n FROM writer.written",
        replication="SELECT c.service_state, a.service_state FROM performance_schema.replication_connection_status c,"
        " performance_schema.replication_applier_status a",
        streaming="ON\tON",
    ),
    "redis": Client(
        local=f'{_REDIS} -p "${{REDIS_PORT:-6379}}" $1',
        remote=f"{_REDIS} -h primary $1",
        prepare="PING",
        write="SET written:$n 1",
        numbers="KEYS written:*",
        replication="INFO replication",
        streaming="master_link_status:up",
    ),
}
