"""etcd, with a shell beside it."""

from trimtab import programs
from trimtab.local import images

IMAGE = "etcd:3.4"


def image(archive):
    server = programs.find("etcd")
    return images.build(IMAGE, archive, programs=[server, server.with_name("etcdctl")])
