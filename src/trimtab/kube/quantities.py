"""Kubernetes quantities, such as 500m and 64Mi."""

import re
from decimal import Decimal

_FACTORS = {suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_FACTORS |= {f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)}
_QUANTITY = re.compile(r"(\+?(?:\d{1,400}+\.?\d{0,400}+|\.\d{1,400}+))(?:([eE][-+]?\d{1,3})|([a-zA-Z]*))", re.ASCII)


def parse(text: str) -> Decimal | None:
    """None if the text is not a quantity, or is a negative one."""
    found = _QUANTITY.fullmatch(text)
    if found is None or (found[3] or "") not in _FACTORS:
        return None
    return Decimal(found[1] + (found[2] or "")) * _FACTORS[found[3] or ""]
