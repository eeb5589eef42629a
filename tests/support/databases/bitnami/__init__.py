"""The databases as Bitnami's charts lay them out. The primary is the StatefulSet `app`, and the replicas are `read`."""

from tests.support.databases.bitnami import mysql, postgres, redis

__all__ = ["mysql", "postgres", "redis"]
