"""The search for a NaN in a run of floats. One routine serves all arrays, whatever their shape."""

from anfir.backends.llvm.code import Module, Val
from anfir.backends.llvm.forms import BIT, I64, PTR, Form
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vectors import each_vector, load_lanes

NAMES = {4: "anfir_holds_nan_4", 8: "anfir_holds_nan_8"}  # by itemsize


def define(module: Module, itemsize: int) -> None:
    """`(start, count) -> bool`."""
    code, lanes = module.function(NAMES[itemsize], BIT, [PTR, I64]), vector_bits() // (8 * itemsize)
    start, count = code.parameters
    found = code.variable(code.const(False, BIT.times(lanes)))

    def look(j: Val, mask: Val | None) -> None:
        x = load_lanes(start + j * itemsize, Form("f", 8 * itemsize, lanes), mask)
        found.set(found.get() | (x != x))

    each_vector(count, lanes, look)
    code.return_(found.get().any_lane())
