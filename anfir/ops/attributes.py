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

# The call reads or makes memory that nothing writes, so the call is pure.
FROZEN = Flag("frozen", lambda node: node.prim is not None and node.prim.can_freeze)
# No write can change the loaded value while it is in use, so the load makes no copy.
BORROW = Flag("borrow", _calls("Load"))
# The value's memory becomes the buffer.
REUSE = Flag("reuse", _calls("new", "new_in_order", "new_strided"))
# The list never has more than one row, which holds a variable or a field.
CELL = Flag("cell", _calls("rows_new"))
# The duplicate of a list shares the arrays that the list holds.
SHALLOW = Flag("shallow", _calls("duplicate"))

# Calls of Python

# The call has no effect and never raises.
PURE = Flag("pure", _calls("python", "print"))
# The plain function could not fail here, so no `try` sees an exception from the call.
NEVER_RAISES = Flag("never_raises", _calls("python"))
# The call may give out floats, now or later, that depend on the floats passed to it.
OPAQUE = Flag("opaque", _calls("python"))
# The call's result keeps the floats passed to it. Only in 0.1.0's files.
HOLDS = Flag("holds", _calls("python"))
# Python may keep the arrays passed to the call, and write to any that it has kept.
SHARES = Flag("shares", _calls("python"))
# The part of Python that may keep the floats passed to the call. See Note [Lost gradients].
SHOWN_TO = Attribute("shown_to", str, _calls("python"))
# The call is also passed text, which may have been made of floats.
SHOWS_TEXT = Flag("shows_text", _calls("python"))
# Python can reach arrays among the program's inputs without being passed them.
SEES_INPUTS = Flag("sees_inputs", _calls("python"))
# The part of Python that the call's floats come from.
FROM_PYTHON = Attribute("from_python", str, _calls("python"))
# A second run takes the outcome from a journal, and does not repeat the call.
JOURNALLED = Flag("journalled", _calls("python"))
# The call has effects, but a retry has marked it pure so that it is dropped if unused.
SILENCED = Flag("silenced", _calls("python"))

# The handler may act on what a signal handler raises. See Note [Signals].
HEARS_SIGNALS = Flag("hears_signals", _calls("try"))

# Derivatives

# The call saves values for a backward pass, or makes the list in which a loop saves them.
TAPE = Flag("tape", _calls("rows_append", "rows_new"))
# True: a gradient runs the call again instead of taping it. False: it must tape after all.
CHECKPOINT = Attribute("checkpoint", bool, lambda node: node.prim is None)
# The job that runs the transform again after a NaN. IR text has only its name.
RETRY = Attribute("retry", object, _calls("J", "jvp", "vmap", "shard"))
# What the call computes has been computed once without an exception, so `try` ignores it.
CHECKED = Flag("checked", _calls("vmap"))
# The reference stands for the one that its operand was loaded from, while a gradient is built.
CUT = Flag("cut", _calls("as_ref"))
# The items are a Jacobian's seeds, so they differ only in their tangents.
SEEDS = Flag("seeds", _calls("vmap"))
# The positions of the inputs whose moved values are the function's last parameters.
MOVED = Attribute[tuple[int, ...]]("moved", tuple, _calls("J", "jvp"))

# Graphs

# The graph is the body of a `fused` call.
SEGMENT = GraphFlag("segment", False)
# The graph is part of a derivative, so its arguments may be singular. See Note [Zeros and poles].
SINGULAR = GraphFlag("singular", False)
# How many derivatives are taken of the graph.
DERIVATIVE_ORDER = GraphFlag("derivatives", 1)
# The bytes that a gradient of the graph may store for a loop, or 0. See Note [Budget].
BUDGET = GraphFlag("budget", 0)

# The entry

# What becomes of a tape that passes the default budget. See Note [Budget].
PAST_BUDGET = GraphFlag("past_budget", "")
RESTART, REPLAY, CHECKPOINTS = "restart", "replay", "checkpoints"
# The entry's array arguments may share memory.
OVERLAPPING = GraphFlag("overlapping", False)
# An argument that can be written has several elements at one address.
REPEATING = GraphFlag("repeating", False)
# For each contiguous argument, by position: its axes, from the longest stride to the shortest.
DENSE = GraphFlag[dict[int, tuple[int, ...]]]("dense", {})
# Each `(name, limit, size)` says that the named extent, if it is cut off at `limit`, is `size`.
CUTS = GraphFlag[tuple[tuple[str, int, int], ...]]("cuts", ())
# The positions of the arrays that the program may write.
WRITTEN = GraphFlag[tuple[int, ...]]("written", ())
# The positions of the buffers that `grad_into` adds to.
COLLECTING = GraphFlag[tuple[int, ...]]("collecting", ())
