"""The search for a true element in a run of bools."""

from anfir.backends.llvm.code import Module
from anfir.backends.llvm.forms import BIT, I8, I64, PTR

NAME = "anfir_holds_true"
_STEP = 256  # bytes between tests


def define(module: Module) -> None:
    """`(start, count) -> bool`."""
    code = module.function(NAME, BIT, [PTR, I64])
    start, count = code.parameters
    whole = count & -_STEP
    with code.count(0, whole, _STEP) as i:
        a, b, c, d = ((start + i + k).load(I8.times(64)) for k in range(0, _STEP, 64))
        with code.when(((a | b | c | d) != 0).any_lane()):
            code.return_(True)
    with code.count(whole, count) as i, code.when((start + i).load(I8) != 0):
        code.return_(True)
    code.return_(False)
