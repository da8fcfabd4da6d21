"""For the tests of passes and rewrite rules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.backends.numpy import NumPyProgram
from anfir.ir import FuncGraph, assert_structural_equal, dump_ir, parse_ir, verify
from anfir.ir.types import Numeric, Ref, Scalar
from anfir.ops.attributes import TYPED
from anfir.passes import Pass, Pipeline, Rule
from anfir.passes.auto_monad import auto_monad
from anfir.passes.simplification.simplifier import simplifier


def assert_rewrites(
    change: Rule | Pass | Callable[[FuncGraph], bool],
    *,
    before: str,
    after: str,
    inputs: Sequence[Any] | None = None,
    rtol: float = 1e-6,
) -> None:
    """`change` turns the IR text `before` into `after`, and the two compute the same.

    Both run on `inputs`, or on random ones. To show that a rule does not fire, pass one text twice.
    """
    original, changed = _read(before, "<before>"), _read(before, "<before>")
    expected = _read(after, "<after>")
    if inputs is not None and len(inputs) != len(original.arguments):
        raise ValueError(f"the graph takes {len(original.arguments)} inputs, not {len(inputs)}")
    if isinstance(change, Rule):
        # A rule runs inside the simplifier, which also folds constants and shares equal calls.
        Pipeline(Pass(simplifier([]))).run(expected)
        change = Pass(simplifier([change]))
    Pipeline(change if isinstance(change, Pass) else Pass(change)).run(changed)
    try:
        assert_structural_equal(changed, expected)
    except ValueError as error:
        raise AssertionError(f"{error}\nthe result is:\n{dump_ir(changed, brief=True)}") from None
    arguments = _random_inputs(original) if inputs is None else inputs
    wanted, got = (_outcome(graph, arguments) for graph in (original, changed))
    if (got[0], len(got)) != (wanted[0], len(wanted)):
        raise AssertionError(f"the graph {wanted[0]} before, and now {got[0]}")
    for new, old in zip(got[1:], wanted[1:], strict=True):
        message = f"the graphs differ on the inputs {arguments}"
        np.testing.assert_allclose(new, old, rtol=rtol, err_msg=message, strict=True)


def _read(text: str, name: str) -> FuncGraph:
    graph = parse_ir(text, name)
    verify(graph)
    if not TYPED.of(graph):
        raise ValueError("give the types of the parameters, as in `subgraph @f(%x: f64[n]) {`")
    auto_monad(graph)
    return graph


def _random_inputs(graph: FuncGraph) -> list[Any]:
    random, inputs = np.random.default_rng(0), []
    for parameter in graph.arguments:
        if not isinstance(type_ := parameter.type, Numeric):
            raise ValueError(f"pass `inputs`: there is no random {type_}")
        shape = [size if isinstance(size, int) else 5 for size in type_.shape]
        values = random.uniform(0.1, 2.0, shape)
        inputs.append(values > 1 if type_.dtype.kind == "b" else values)
    return inputs


def _outcome(graph: FuncGraph, arguments: Sequence[Any]) -> list[Any]:
    """How it ends, then the results, then the arrays that it may have written."""
    types = [parameter.numeric for parameter in graph.arguments]
    copies = [np.array(x, type_.dtype) for x, type_ in zip(arguments, types, strict=True)]
    given = [x[()] if isinstance(t, Scalar) else x for x, t in zip(copies, types, strict=True)]
    written = [x for x, type_ in zip(copies, types, strict=True) if isinstance(type_, Ref)]
    try:
        return ["returns", *NumPyProgram(graph).evaluate(given), *written]
    except (ArithmeticError, LookupError, ValueError, AssertionError) as error:
        return [f"raises {type(error).__name__}", *written]
