"""The attrs that passes note on calls. `docs/ir.md` says what each means to a reader of dumps."""

from anfir.ir import CNode
from anfir.ir.attributes import Flag
from anfir.ops.effects import print_, python
from anfir.ops.memory import Holds, Read, load, new, rows_append
from anfir.ops.transforms import duplicate


def _calls_python(node: CNode) -> bool:
    return node.prim in (python, print_)


def _calls_graph(node: CNode) -> bool:
    return node.prim is None


# It reads or makes memory that nothing writes, so it is pure.
FROZEN = Flag("frozen", lambda node: isinstance(node.prim, Read | Holds))
# No write can spoil the loaded value, so it is the buffer itself and no copy.
BORROW = Flag("borrow", lambda node: node.prim is load)
# The value's memory becomes the buffer.
REUSE = Flag("reuse", lambda node: node.prim is new)
# It saves values for a backward pass.
TAPE = Flag("tape", lambda node: node.prim is rows_append)
# The duplicate of a list shares the arrays that the list holds.
SHALLOW = Flag("shallow", lambda node: node.prim is duplicate)
# The user did not write this call, so tracebacks leave it out.
FRAMELESS = Flag("frameless", _calls_graph)
# The call of Python has no effect and never raises.
PURE = Flag("pure", _calls_python)
