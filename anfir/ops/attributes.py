"""The attrs that passes note on calls, and the flags that they note on graphs.

`docs/ir.md` says what each means to a reader of dumps. The rules of primitives read these keys, so
this module knows primitives only by their names in IR text.
"""

from collections.abc import Callable

from anfir.ir import CNode
from anfir.ir.attributes import FRAMELESS as FRAMELESS
from anfir.ir.attributes import MONADS as MONADS
from anfir.ir.attributes import PARALLEL as PARALLEL
from anfir.ir.attributes import TYPED as TYPED
from anfir.ir.attributes import Attribute, Flag, GraphFlag


def _calls(*names: str) -> Callable[[CNode], bool]:
    return lambda node: node.prim is not None and node.prim.name in names


# Memory

# It reads or makes memory that nothing writes, so it is pure.
FROZEN = Flag("frozen", lambda node: node.prim is not None and node.prim.can_freeze)
# No write can spoil the loaded value, so it is the buffer itself and no copy.
BORROW = Flag("borrow", _calls("Load"))
# The value's memory becomes the buffer.
REUSE = Flag("reuse", _calls("new", "new_in_order"))
# The duplicate of a list shares the arrays that the list holds.
SHALLOW = Flag("shallow", _calls("duplicate"))

# Calls of Python

# It has no effect and never raises.
PURE = Flag("pure", _calls("python", "print"))
# The plain function could not fail here, so no `try` sees an exception from it.
NEVER_RAISES = Flag("never_raises", _calls("python"))
# Floats may come out of it, now or later, that depend on those that go in.
OPAQUE = Flag("opaque", _calls("python"))
# Its result keeps the floats that go in, for an opaque call.
HOLDS = Flag("holds", _calls("python"))
# A second run takes its outcome from a journal, and does not make it again.
JOURNALLED = Flag("journalled", _calls("python"))
# It has effects, but a retry has marked it pure so that it is dropped if nothing needs its result.
SILENCED = Flag("silenced", _calls("python"))

# Derivatives

# It saves values for a backward pass.
TAPE = Flag("tape", _calls("rows_append"))
# True: a gradient runs the call again instead of taping it. False: it must tape after all.
CHECKPOINT = Attribute("checkpoint", bool, lambda node: node.prim is None)
# The job that runs the transform again after a NaN. IR text has only its name.
RETRY = Attribute("retry", object, _calls("J", "jvp", "vmap", "shard"))
# The positions of the inputs whose moved values are the function's last parameters.
MOVED = Attribute[tuple[int, ...]]("moved", tuple, _calls("J", "jvp"))

# Graphs

# It is the body of a `fused` call.
SEGMENT = GraphFlag("segment", False)
# It is part of a derivative, so its arguments may be singular. See Note [Zeros and poles].
SINGULAR = GraphFlag("singular", False)
# How many derivatives are taken of it.
DERIVATIVE_ORDER = GraphFlag("derivatives", 1)

# The entry

# Its array arguments may share memory.
OVERLAPPING = GraphFlag("overlapping", False)
# For each argument that has no gaps, by position: its axes, from the one with the longest stride.
DENSE = GraphFlag[dict[int, tuple[int, ...]]]("dense", {})
# The positions of the arrays that it may write.
WRITTEN = GraphFlag[tuple[int, ...]]("written", ())
# The positions of the buffers that `grad_into` adds to.
COLLECTING = GraphFlag[tuple[int, ...]]("collecting", ())
