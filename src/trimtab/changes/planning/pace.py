"""At how many changed pods a change is judged again. All of this is pure."""

import math
import re

from trimtab.changes.guard import Rules


def count(step: int | str, total: int) -> int | None:
    """None for what is neither a number of pods nor a percentage."""
    found = re.fullmatch(r"([1-9]\d{0,5})|([1-9]\d?|100)%", str(step))
    return None if found is None else int(found[1]) if found[1] else math.ceil(int(found[2]) * total / 100)


def steps(rules: Rules, total: int) -> tuple[int, ...]:
    """Each pod is asked as it gets the change. Only Prometheus needs time, at the first pod and at the last too."""
    own = {number for step in rules.steps if (number := count(step, total)) and 1 < number < total}
    return tuple(sorted(own | {1, total} if rules.queries else own))
