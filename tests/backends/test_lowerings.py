"""Each back end can run every primitive that reaches it."""

import numpy as np
import pytest
from checks import needs_python

from anfir import loading, ops
from anfir.backends.native.operations import emitter
from anfir.backends.native.operations.table import general_lowering
from anfir.backends.numpy.codegen import BY_EVALUATE, lowering_of
from anfir.ir import FuncGraph
from anfir.ir.types import Ref

loading.load("anfir.api.lowering")  # the back ends fill their tables as they are imported
loading.load_everything()
REPLACED_BY_PASSES = (ops.try_, ops.signal_point, ops.stop_gradient, ops.grad_into, ops.duplicate)
BUILT_IN = [
    prim
    for prim in ops.PRIMITIVES.values()
    if prim.is_built_in
    if prim not in REPLACED_BY_PASSES and not isinstance(prim, ops.Transform | ops.Sealed)
]


def has_numpy_form(prim):
    has_meaning = type(prim).evaluate is not ops.Primitive.evaluate
    return has_meaning or lowering_of(prim) is not BY_EVALUATE


def test_every_primitive_has_a_native_lowering():
    assert len(BUILT_IN) > 150
    assert [prim for prim in BUILT_IN if general_lowering(prim) is None] == []


def test_every_primitive_has_a_numpy_implementation():
    assert [prim for prim in BUILT_IN if not has_numpy_form(prim)] == []


def test_every_view_is_lowered_without_numpy_and_gives_its_extents():
    for view in (prim for prim in BUILT_IN if isinstance(prim, ops.View)):
        assert general_lowering(view).emit is not None, view
        assert type(view).size is not ops.Primitive.size, view


@pytest.mark.usefixtures("registries")
def test_a_view_with_no_lowering_is_an_error_and_not_a_copy():
    def reverse(x):
        return x[::-1]

    class Reverse(ops.View):
        def infer(self, x):
            return x.type

    prim = Reverse("reverse", reverse)
    assert general_lowering(prim) is None
    with ops.Builder(graph := FuncGraph()):
        node = prim(graph.add_parameter(Ref(np.dtype(float), (None,))))
    with pytest.raises(TypeError, match="the view `reverse` has no native lowering"):
        emitter(node)

    def write_through(x):
        reverse(x)[0] = 5.0

    words = "`reverse` shares or writes memory"
    for function in (lambda x: reverse(x) + 1, write_through):
        needs_python(function, np.arange(100.0), backend="numpy", match=words)
