"""Set displays that CPython has turned into constants.

`{8, 0, 16}` is copied from a frozenset in the code object, and `for x in {8, 0}` walks one. The
order of its members depends on how that was built or loaded, so only the constant itself tells it.
"""

import dis
import itertools
from types import CodeType
from typing import NamedTuple

from anfir.frontend.source import all_codes


class ConstantSet(NamedTuple):
    members: frozenset[object]
    is_copied: bool  # into a new set; otherwise the frozenset stands for the display


def constant_sets(code: CodeType) -> dict[object, ConstantSet]:
    """The constant sets in the code, by each display's source span."""
    found: dict[object, ConstantSet] = {}
    for inner in all_codes(code):
        if any(type(constant) is frozenset for constant in inner.co_consts):
            steps = (x for x in dis.get_instructions(inner) if x.opname != "EXTENDED_ARG")
            for load, use in itertools.pairwise(steps):
                if load.opname == "LOAD_CONST" and type(load.argval) is frozenset:
                    found[load.positions] = ConstantSet(load.argval, use.opname == "SET_UPDATE")
    return found
