"""Extents that are sums of the inputs' named extents. A type spells one out, as in `f64[2*n0-1]`.

Each sum has one spelling, so extents that are spelled alike are equal.
"""

import re
from collections import Counter
from typing import TypeAlias

Sum: TypeAlias = Counter[str]  # the coefficient of each name, and under "" the constant
_NAME = r"[^\W\d]\w*"
SPELLING = re.compile(rf"-?(?:[0-9]+\*)?{_NAME}(?:[-+](?:[0-9]+\*)?{_NAME})*+(?:[-+][0-9]+)?")
_TERM = re.compile(rf"([-+]?)([0-9]*)\*?({_NAME})?")


def terms_of(size: int | str) -> Sum:
    terms = _TERM.findall(str(size))
    return Counter({name: int(sign + (k or "1")) for sign, k, name in terms if k or name})


def spelled(terms: Sum) -> str | None:
    """None if no name is left in the sum."""
    factors = {1: "+", -1: "-"}
    named = sorted((name, k) for name, k in terms.items() if name and k)
    text = "".join(factors.get(k, f"{k:+}*") + name for name, k in named).removeprefix("+")
    return (text + f"{terms['']:+}" if terms[""] else text) if text else None
