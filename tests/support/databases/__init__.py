"""Images and manifests of real databases, laid out as in their official images and as in Bitnami's charts."""

from tests.support.databases import bitnami, etcd, forks, mysql, postgres, redis
from tests.support.databases.manifests import PASSWORD
from tests.support.databases.mysql import official_mysql
from tests.support.databases.postgres import official_postgres
from tests.support.databases.redis import official_redis
from tests.support.databases.running import Database
from tests.support.databases.writer import Writer

__all__ = [
    "PASSWORD",
    "Database",
    "Writer",
    "bitnami",
    "forks",
    "image",
    "mysql",
    "official_mysql",
    "official_postgres",
    "official_redis",
    "postgres",
    "redis",
]

_IMAGES = {
    "postgresql": postgres.image,
    "mysql": mysql.image,
    "mysql-lts": lambda archive: mysql.image(archive, mysql.LTS_IMAGE),
    "redis": redis.image,
    "etcd": etcd.image,
    "bitnami-postgresql": bitnami.postgres.image,
    "bitnami-mysql": bitnami.mysql.image,
    "bitnami-redis": bitnami.redis.image,
    "mariadb": forks.mariadb_image,
    "valkey": forks.valkey_image,
    "bitnami-mariadb": forks.bitnami_mariadb_image,
    "bitnami-valkey": forks.bitnami_valkey_image,
}


def image(name, archive):
    return _IMAGES[name](archive)
