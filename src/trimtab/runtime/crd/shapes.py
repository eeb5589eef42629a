"""As much of a pod spec's shape as code that edits one relies on. The API server checks the rest."""

from trimtab.kube.objects import Object
from trimtab.runtime.crd import models


class _Named(models.Model):
    name: str


class _Port(models.Model):
    container_port: int


class _Mount(_Named):
    mount_path: str


class Container(_Named):
    env: tuple[_Named, ...] = ()
    env_from: tuple[Object, ...] = ()
    ports: tuple[_Port, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()
    resources: dict[str, Object | list[Object]] | None = None


class Pod(models.Model):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    volumes: tuple[_Named, ...] = ()
