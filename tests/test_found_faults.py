"""Faults that testing has found. Each test asserts the right behaviour."""

import pytest

import anfir
from anfir import ir


def test_verifier_rejects_a_node_with_no_callee():
    graph = anfir.compile(lambda x: -x).stages(1.0)["parse"]
    graph.order[0].inputs = ()
    with pytest.raises(ir.VerifyError, match="has no callee"):
        ir.verify(graph)


def test_error_uses_the_right_article():
    with pytest.raises(anfir.CompileError, match="there is no gradient by argument 0") as caught:
        anfir.grad(lambda n: n * 2.0)(3)
    assert " a int " not in str(caught.value).splitlines()[0]
