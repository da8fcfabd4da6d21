"""The functions that compile, read off the registries."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from anfir import loading, nn, ops, random
from anfir.backends.native.operations.table import general_lowering
from anfir.calling.transforms import stop_gradient
from anfir.cli.reach import reach
from anfir.ir.constants import name_of
from anfir.library.abstract.interception import DIFFERENTIATED_NAMES
from anfir.library.abstract.registry import (
    DEFINITIONS,
    METHODS,
    ONLY_UNDER_DERIVATIVES,
    PROPERTIES,
    RULES,
    STAND_INS,
)
from anfir.library.abstract.solving import SOLVERS
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.intrinsics import from_numpy, integers_from
from anfir.ops.base import STANDS_FOR, Primitive
from anfir.ops.matrix_products import matmul_stacks

loading.load_everything()
loading.load_scipy_rules(is_all_wanted=find_spec("scipy") is not None)
_INTERNAL: tuple[str, ...] = ("anfir.library.", "anfir.nn.", "anfir.random.", "anfir.trace.")
_INTERNAL += ("anfir.api.", "anfir.calling.", "anfir.ops.", "anfir.passes.")
_INTERNAL += ("operator.attrgetter(", "operator.methodcaller(")  # these have rows as members
_INTERNAL += ("scipy._",)  # helpers that SciPy's own Python calls
_ONLY_FOR_A_DERIVATIVE = "by a twin", "runs in Python"
_OF_A_SOLVER = "from the problem", "may call SciPy"
_INTRODUCTION = """\
# Functions

What `anfir ops` lists, by module. `make docs` writes this page from the compiler's registries.

- **Derivative.** "yes": it has a rule of its own. "from its parts": it compiles to other operations
  and is differentiated through them, where its result is a float. "by a twin": SciPy gives the
  value, and a version of anfir's is compiled only for the derivative. "from the problem": it is a
  solver, and what it solves is differentiated. A gradient that needs a missing rule, or a call of
  Python, is [refused](what-compiles.md#gradients-that-are-refused).
- **Native.** "may call" means that native code calls back for some arguments, or for all; the
  brackets name the primitives that have no native form. It is read from the code of each function,
  and leaves out what calls back wherever it occurs: text, Python's own objects, a mask as an index
  (`np.delete` makes one), matrix products of ints, and division of Python ints beyond 2**53. The
  operators are native on numbers and arrays. `f.explain(*args)` is exact for one program.
- **SciPy.** The row of a class is about its constructor. [SciPy](scipy.md) has the limits of each
  derivative, and the other families and methods of `scipy.stats` that have one.
"""


def _derivative(function: Any) -> str:
    prim = STANDS_FOR.get(function)
    if function in (np.argmax, np.argmin, print):
        return "no float result"
    if prim is None:
        return "from its parts"
    if isinstance(prim, ops.Elementwise):
        is_discrete = prim.predicate or all(type(x) is int for x in np.ravel(prim.samples).tolist())
        return "no float result" if is_discrete else "yes" if prim.is_differentiable else "none"
    return "yes" if prim.linear or type(prim).jvp is not Primitive.jvp else "none"


def calls_back(prim: Primitive) -> bool:
    """Whether it leaves native code on an ordinary path."""
    if prim is ops.raise_:
        return False
    if isinstance(prim, ops.Elementwise) and prim.has_scalar_form:
        return False
    lowered_by_fusion = ops.store, ops.iota, ops.roll, ops.argmax, ops.argmin
    is_fused = isinstance(prim, ops.Reduction) or prim in lowered_by_fusion
    is_product = prim in (ops.matmul, ops.matmul_add, matmul_stacks)  # of floats
    is_compiled_away = prim in (ops.stop_gradient, ops.try_, ops.signal_point) or isinstance(
        prim, ops.Applies
    )
    lowering = general_lowering(prim)
    return not ((lowering and lowering.emit) or is_fused or is_product or is_compiled_away)


def _native(function: Any) -> str:
    prim = STANDS_FOR.get(function)
    if prim is not None and calls_back(prim):
        return "calls NumPy"
    if isinstance(prim, ops.Elementwise):
        return "native, fused"
    reached = reach(function)
    prims = {x for x in reached if isinstance(x, Primitive) and calls_back(x)}
    if names := sorted(x.name for x in prims - {ops.python, ops.print_}):
        if all(name.startswith(("special_", "stats_")) for name in names):
            return "may call SciPy"
        return f"may call NumPy ({', '.join(names)})"
    if reached & {from_numpy, integers_from}:
        return "may call NumPy"
    return "may call Python" if prims or python_call in reached else "native"


def _public_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    if vars(np).get(name) is function:
        return f"numpy.{name}"
    if isinstance(owner := getattr(function, "__self__", None), type) and inspect.ismethod(
        function
    ):
        return f"{_public_name(owner)}.{name}"
    package, is_private, inner = str(getattr(function, "__module__", "")).partition("._")
    if not (is_private and package.startswith("scipy.")):
        return name_of(function)
    if inspect.ismethod(function):
        return f"{_public_name(owner)}.{name}"
    if not name:  # an instance, such as a family of distributions
        return next(
            f"{package}.{k}" for k, x in vars(sys.modules[package]).items() if x is function
        )
    return name_of(function).replace(f"._{inner}", "", 1)


def _status(function: Any) -> tuple[str, str]:
    if function in SOLVERS:
        return _OF_A_SOLVER
    if reach(function) & ONLY_UNDER_DERIVATIVES:
        return _ONLY_FOR_A_DERIVATIVE
    return _derivative(function), _native(function)


def catalogue() -> Iterator[tuple[str, str, str]]:
    """Each function's name, its derivative, and how native code runs it."""
    functions = {_public_name(f): f for f in [*RULES, *DEFINITIONS, *STANDS_FOR]}
    functions |= {
        f"{kind.__name__}.{name}": f for (kind, name), f in (METHODS | PROPERTIES).items()
    }
    functions = {name: f for name, f in functions.items() if not name.startswith(_INTERNAL)}
    functions |= {".".join(name): f for name, f in STAND_INS.items()}
    functions["anfir.stop_gradient"] = stop_gradient
    for module in (nn, random):
        functions |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    statuses = {name: _status(function) for name, function in functions.items()}
    statuses |= dict.fromkeys(DIFFERENTIATED_NAMES, _ONLY_FOR_A_DERIVATIVE)
    for name, status in sorted(statuses.items()):
        yield name, *status


def markdown() -> str:
    """The catalogue as a page: a table for each module, with a row for each status."""
    modules: defaultdict[str, defaultdict[tuple[str, str], list[str]]]
    modules = defaultdict(lambda: defaultdict(list))
    for name, derivative, native in catalogue():
        module, _, function = name.rpartition(".")
        modules[module or "builtins"][native, derivative].append(f"`{function}`")
    lines = [_INTRODUCTION]
    for module, rows in sorted(modules.items()):
        lines += [f"## `{module}`", "", "| Functions | Derivative | Native |", "|---|---|---|"]
        for native, derivative in sorted(rows, key=lambda row: (row[0].startswith("may"), row)):
            lines.append(f"| {', '.join(rows[native, derivative])} | {derivative} | {native} |")
        lines.append("")
    return "\n".join(lines)
