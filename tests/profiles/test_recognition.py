"""What a container's spec tells, where none of its pods runs."""

import pytest

from trimtab import profiles


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"image": "example.test/library/postgres:18"}, ["postgresql"]),
        ({"image": "bitnami/postgresql@sha256:0"}, ["postgresql"]),
        ({"image": "team/db:1", "command": ["sh", "-c", "exec /usr/sbin/mysqld --skip-log-bin"]}, ["mysql"]),
        ({"image": "mariadb:10.4", "args": ["mysqld"]}, ["mariadb"]),
        ({"image": "team/db:1", "command": ["mariadbd"]}, ["mariadb"]),
        ({"image": "valkey/valkey:9", "command": ["redis-server"]}, ["valkey"]),
        ({"image": "redis:8", "command": ["redis-server"]}, ["redis"]),
        ({"image": "postgrest/postgrest"}, []),
        ({"image": "percona/percona-server-mongodb:7"}, []),
        ({"image": "team/redis_exporter", "args": ["--redis.addr=redis:6379"]}, []),
    ],
)
def test_only_an_exact_name_counts(spec, expected):
    assert [profile.name for profile in profiles.named_by(spec)] == expected


def test_a_running_fork_outweighs_a_guess_at_its_origin():
    assert profiles.likeliest(["mariadb"], ["mysql", "mariadb"], ["redis"]) == ["mariadb", "redis"]
    assert profiles.likeliest(["redis", "valkey"], ["redis"]) == ["redis", "valkey"]  # seen in two containers


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        (
            "postgresql",
            ["-c", "Work_Mem=1MB", "--max-connections=5", "-p5433"],
            {"work_mem", "max_connections", "port"},
        ),
        ("postgresql", ["sh", "-c", "mkdir -p /x; exec postgres -c fsync=off"], {"fsync"}),
        ("mysql", ["mysqld", "--skip-log-bin", "--log-slave-updates=1"], {"log_bin", "log_replica_updates"}),
        ("redis", ["redis-server", "a.conf", "--slave-read-only", "no"], {"replica-read-only"}),
        ("mariadb", ["mariadbd", "--log-slow-query-time=1"], {"long_query_time"}),
        ("valkey", ["valkey-server", "--primaryauth", "x"], {"masterauth"}),
    ],
)
def test_the_parameters_on_a_command_line(name, command, expected):
    assert profiles.PROFILES[name].arguments(command) == expected
