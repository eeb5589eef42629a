"""What it takes to say why pods are not ready."""

from trimtab.kube.kinds import CLAIM, EVENT, POD, REPLICA_SET, SECRET
from trimtab.runtime.permissions import READ, Permission, on

EXAMINING = (
    *on((POD, EVENT, REPLICA_SET, CLAIM), READ),
    Permission(POD, ("get",), "log"),
    Permission(SECRET, ("get",)),  # to take their values out of a log
)
