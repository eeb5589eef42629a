"""Images and manifests of real databases, laid out as in their official images and as in Bitnami's charts."""

from tests.support.databases import bitnami, mysql, postgres, redis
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
    "image",
    "mysql",
    "official_mysql",
    "official_postgres",
    "official_redis",
    "postgres",
    "redis",
]

_LAYOUTS = {
    "postgresql": postgres,
    "mysql": mysql,
    "redis": redis,
    "bitnami-postgresql": bitnami.postgres,
    "bitnami-mysql": bitnami.mysql,
    "bitnami-redis": bitnami.redis,
}


def image(name, archive):
    return _LAYOUTS[name].image(archive)
