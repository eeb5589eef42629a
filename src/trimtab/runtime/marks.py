"""The labels and annotations that Trimtab reads and writes. All of them are public API."""

from trimtab.kube import objects
from trimtab.kube.objects import Object

PREFIX = "trimtab.dev/"

# Annotations that users set.
SUSPEND = PREFIX + "suspend"
RECONCILE_AT = PREFIX + "reconcile-at"
ROLLBACK = PREFIX + "rollback"
APPROVE = PREFIX + "approve"
GUARD = PREFIX + "guard"
RECONFIGURE = PREFIX + "reconfigure"
USER = PREFIX + "changed-by"  # our commands set it for them: a time, a space, and their name

# What we put on the objects that we make.
MANAGED = PREFIX + "managed"  # label: our caches hold only objects that carry it
OWNER = PREFIX + "owner"  # annotation, `Kind/name`: whom to wake when the object changes
APPLIED = PREFIX + "applied"  # annotation: a hash of the manifest last applied
KEEP = PREFIX + "keep"  # annotation: the object holds data, and outlives its owner
CONFIG_HASH = PREFIX + "config-hash"  # annotation on a pod template: a hash of the files that the pods read at start
REFRESH = PREFIX + "refresh"  # annotation on a pod: a new value makes the kubelet update its files
NOTIFIED = PREFIX + "notified"  # annotation on one of our kinds: a hash of what people were last told about it
HELD = PREFIX + "held"  # label of a pod that its controller may not delete, even while no operator answers
REPLACED = PREFIX + "replaced"  # annotation on an OnDelete StatefulSet: the engine replaces its outdated pods
IN_TURN, BY_ROLE = "in-turn", "by-role"  # its values. With the second, each new pod must get the label ROLE
ROLE = PREFIX + "role"  # label of a pod: leader or follower, whatever its program calls that
FINALIZER = PREFIX + "finalizer"

MANAGED_SELECTOR = f"{MANAGED}=true"
INSTANCE = "app.kubernetes.io/instance"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def is_set(obj: Object, annotation: str) -> bool:
    return objects.annotations(obj).get(annotation, "").lower() == "true"


def marked(metadata: Object, owner: Object) -> Object:
    """Metadata, of a child or a pod template, that leads back to the owner."""
    return metadata | {
        "labels": metadata.get("labels", {}) | {MANAGED: "true"},
        "annotations": metadata.get("annotations", {}) | {OWNER: objects.title(owner)},
    }
