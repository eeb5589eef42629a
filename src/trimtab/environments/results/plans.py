"""The readable plans of an Environment's last runs. They hold values, so they are in a Secret."""

import contextlib
from collections.abc import Collection, Mapping

from trimtab.environments.execution.reviews import Review
from trimtab.environments.results import store
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import packing

_ROOM = 2**20  # in base64, which leaves a quarter of a Secret free


def secret_name(environment: str) -> str:
    return store.secret_name(environment) + "-plans"


def find(secret: Object | None, run: int) -> Review | None:
    with contextlib.suppress(packing.DamagedError):
        return packing.unpack(dig(secret, "data", str(run), default=""), Review)
    return None


def with_review(
    stored: Object | None,
    review: Review,
    environment: str,
    labels: Mapping[str, str],
    runs: Collection[int],
    waiting: int,
) -> Object:
    """The Secret with this plan, that of the run `waiting`, and as many of the latest `runs` as fit."""
    packed = dig(stored, "data", default={}) | {str(review.plan.run): packing.pack(review)}
    room, kept = _ROOM, {}
    for key in dict.fromkeys(map(str, (review.plan.run, waiting, *sorted(runs, reverse=True)))):
        if key in packed and (room := room - len(packed[key])) >= 0:
            kept[key] = packed[key]
    metadata = {"name": secret_name(environment), "labels": dict(labels)}
    return {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "data": kept}
