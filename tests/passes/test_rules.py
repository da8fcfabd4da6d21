"""Built-in rewrite rules, on the IR before and after."""

import numpy as np
import pytest
from checks import same_as_cpython

from anfir.passes.rules import (
    look_for_nan_in_a_sum,
    merge_absolutes,
    scale_by_constant,
    select_between_bools,
)
from anfir.testing import assert_rewrites


def graph(dtype, inner):
    return f"""
    subgraph @f(%x: {dtype}[n]) {{
      %a = {inner}(%x)
      %b = absolute(%a)
      Return(%b)
    }}"""


def test_absolutes_merge():
    after = "subgraph @f(%x: i64[n]) {\n  %a = absolute(%x)\n  Return(%a)\n}"
    inputs = [np.array([-(2**63), -1, 2])]
    assert_rewrites(merge_absolutes, before=graph("i64", "absolute"), after=after, inputs=inputs)
    assert_rewrites(merge_absolutes, before=graph("f64", "sin"), after=graph("f64", "sin"))


def applying(parameters, *lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"subgraph @f({parameters}) {{\n{body}}}"


def selecting(a, b):
    return applying("%t: bool[n]", f"%a = select(%t, {a}, {b})", "Return(%a)")


@pytest.mark.parametrize(
    ("a", "b", "lines"),
    [
        (True, False, ["Return(%t)"]),
        (False, True, ["%a = invert(%t)", "Return(%a)"]),
        (True, True, ["%n = dim(%t, 0)", "%a = broadcast_to(True, %n)", "Return(%a)"]),
        (False, False, ["%n = dim(%t, 0)", "%a = broadcast_to(False, %n)", "Return(%a)"]),
    ],
)
def test_select_between_bools(a, b, lines):
    after, inputs = applying("%t: bool[n]", *lines), [np.array([True, False])]
    assert_rewrites(select_between_bools, before=selecting(a, b), after=after, inputs=inputs)


def test_select_between_numbers_stays():
    assert_rewrites(select_between_bools, before=selecting(1, 0), after=selecting(1, 0))


def test_comparisons_of_chosen_constants(backend):
    def f(x):
        labels, weights = np.where(x > 0, 1, -1), np.where(x > 0, 1.0, 0.5)
        return labels == 0, labels == 1, weights < 0, weights < 2, np.nan_to_num(weights)

    same_as_cpython(f, np.array([1.0, -1.0]), backend=backend)


def test_scaling_by_a_constant_keeps_the_shape():
    def scaling(parameters, call="scale_cotangent(%x, 2.0, %z)"):
        return applying(parameters, f"%a = {call}", "Return(%a)")

    numbers, mixed = "%x: f64, %z: f64", "%x: f64, %z: f64[n]"
    after = scaling(numbers, "multiply(%x, 2.0)")
    assert_rewrites(scale_by_constant, before=scaling(numbers), after=after)
    assert_rewrites(scale_by_constant, before=scaling(mixed), after=scaling(mixed))


def test_a_nan_is_sought_in_a_sum_only_where_that_fuses():
    before = applying("%x: f64[n]", "%a = sin(%x)", "%b = may_hold_nan(%a)", "Return(%b)")
    lines = "%a = sin(%x)", "%s = reduce_sum(%a, (0,))", "%b = isnan(%s)", "Return(%b)"
    after, inputs = applying("%x: f64[n]", *lines), [np.array([1.0, np.inf])]
    assert_rewrites(look_for_nan_in_a_sum, before=before, after=after, inputs=inputs)
    stored = applying("%x: f64[n]", "%b = may_hold_nan(%x)", "Return(%b)")
    assert_rewrites(look_for_nan_in_a_sum, before=stored, after=stored)
