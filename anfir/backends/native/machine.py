"""What the planner of loops is told of this back end."""

import functools

from anfir import ops
from anfir.backends.loops import Machine
from anfir.backends.native.control import numpy_reason
from anfir.backends.native.loops import lanes
from anfir.ir import CNode
from anfir.ops.attributes import SEGMENT


def _calls_python(node: CNode) -> bool:
    is_in_a_kernel = node.func_graph is not None and SEGMENT.of(node.func_graph)
    return not is_in_a_kernel and bool(numpy_reason(node)) and node.prim is not ops.sum_to


@functools.cache
def machine() -> Machine:
    return Machine(lanes.lane_count(), lanes.runs_in_lanes, lanes.has_vector_form, _calls_python)
