"""Changes that libFuzzer's own, which work on bytes, would seldom make."""

import contextlib
import json

from trimtab.errors import TrimtabError
from trimtab.kube import manifests

_ODD_VALUES = (None, True, 0, -1, 2**63, 1.5, "", " ", "a", "A/..", "é" * 300, "{{", [], {}, [None], [[]], [{}], [""])


def repeated(data, random):
    """A few bytes many times over, which makes long numbers and deep nesting."""
    start = random.randint(0, len(data))
    return (
        data[:start] + data[start : start + random.randint(1, 4)] * random.choice((9, 120, 1200, 4400)) + data[start:]
    )


def restructured(data, random):
    """Manifests that still parse, with one value removed, made odd, or copied from elsewhere."""
    with contextlib.suppress(TrimtabError):
        objects = manifests.parse(data, "f")
        if places := [place for obj in objects for place in _places(obj)]:
            (holder, key), (other, other_key) = random.choice(places), random.choice(places)
            if random.random() < 0.2:
                del holder[key]
            else:
                value = other[other_key] if random.random() < 0.3 else random.choice(_ODD_VALUES)
                holder[key] = json.loads(json.dumps(value))
            return "\n".join(map(json.dumps, objects)).encode()
    return data


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
