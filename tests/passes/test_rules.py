"""Each built-in rewrite rule on IR text: where it fires, and near misses where it must not.

A case gives the parameters, then statements with `;` between them. The last one is the result.
"""

import attrs
import numpy as np
import pytest
from checks import same_as_cpython

from anfir import ir
from anfir.backends.numpy import NumPyProgram
from anfir.passes.rules import RULES
from anfir.testing import assert_rewrites


@attrs.frozen
class Case:
    parameters: str
    before: str
    after: str | None = None  # None for a near miss


def fires(parameters, before, after):
    return Case(parameters, before, after)


def stays(parameters, text):
    return Case(parameters, text)


FLOAT, FLOATS, INTS = "%x: f64", "%x: f64[n]", "%x: i64[n]"
FLAG, FLAGS, MATRIX, CUBE = "%t: bool", "%t: bool[n]", "%x: f64[9,9]", "%x: f64[5,6,7]"
FILL = "%f = broadcast_to(%x, 9, 8); "
WRITE = "%w = set(%r, 7.0, 0, 0); "
IN_A_GRADIENT = "\n# Forward node in model.py:1:0-1:1, in f/x/"

CASES = {
    "order_of_a_new_buffer": [
        fires(MATRIX, "%r = new_in_order(%x, 33); stride_code(%r)", "33"),
        stays(MATRIX, "%r = new_in_order(%x, 33); %t = transpose(%r, (1, 0)); stride_code(%t)"),
    ],
    "part_of_a_view": [
        fires(
            "%z: c128[9,9]",
            "%t = transpose(%z, (1, 0)); imag(%t)",
            "%i = imag(%z); transpose(%i, (1, 0))",
        ),
        stays("%z: c128[9,9]", "%t = tanh(%z); real(%t)"),
    ],
    "drop_identity": [
        fires(INTS, "add(%x, 0)", "%x"),
        fires(INTS, "add(0, %x)", "%x"),
        fires(INTS, "subtract(%x, 0)", "%x"),
        fires(FLOATS, "multiply(%x, 1)", "%x"),
        fires(FLOATS, "multiply(1, %x)", "%x"),
        fires(FLOATS, "divide(%x, 1)", "%x"),
        fires(INTS, "%a = negative(%x); negative(%a)", "%x"),
        fires(INTS, "%a = invert(%x); invert(%a)", "%x"),
        fires(FLAG, "bitwise_and(%t, True)", "%t"),
        fires(INTS, "bitwise_and(%x, %x)", "%x"),
        fires(INTS, "bitwise_or(%x, 0)", "%x"),
        stays(FLOATS, "add(%x, 0)"),  # -0.0 + 0.0 is 0.0
        stays(FLOATS, "subtract(%x, -0.0)"),
        stays(INTS, "subtract(0, %x)"),
        stays(FLOATS, "divide(1, %x)"),
        stays(INTS, "%a = invert(%x); negative(%a)"),
        stays("%x: i64", "bitwise_and(%x, 1)"),  # 1 equals True, but keeps only one bit
    ],
    "and_with_false": [
        fires(FLAG, "bitwise_and(%t, False)", "False"),
        fires(FLAG, "bitwise_and(False, %t)", "False"),
        stays(FLAGS, "bitwise_and(%t, False)"),  # the result is an array
        stays(FLAG, "bitwise_and(%t, True)"),
    ],
    "or_with_true": [
        fires(FLAG, "bitwise_or(%t, True)", "True"),
        fires(FLAG, "bitwise_or(True, %t)", "True"),
        stays(FLAGS, "bitwise_or(%t, True)"),
        stays("%x: i64", "bitwise_or(%x, 1)"),
    ],
    "select_between_bools": [
        fires(FLAGS, "select(%t, True, False)", "%t"),
        fires(FLAGS, "select(%t, False, True)", "invert(%t)"),
        fires(FLAGS, "select(%t, True, True)", "%n = dim(%t, 0); broadcast_to(True, %n)"),
        fires(FLAGS, "select(%t, False, False)", "%n = dim(%t, 0); broadcast_to(False, %n)"),
        stays(FLAGS, "select(%t, 1, 0)"),  # equal to the bools, but of another dtype
        stays(f"{FLAGS}, %u: bool", "select(%t, True, %u)"),
    ],
    "compare_chosen_constant": [
        fires(FLAGS, "%a = select(%t, 1, 2); equal(%a, 2)", "select(%t, False, True)"),
        fires(FLAGS, "%a = select(%t, 1.0, nan); less(%a, 2.0)", "select(%t, True, False)"),
        stays(f"{FLAGS}, {FLOAT}", "%a = select(%t, 1.0, %x); equal(%a, 2.0)"),
        stays(FLAGS, "%a = select(%t, 1, 3); less(2, %a)"),  # the operands are the other way round
    ],
    "scale_by_constant": [
        fires(FLOATS, "scale(%x, -2.0)", "multiply(%x, -2.0)"),
        fires(FLOATS, "scale(2.0, %x)", "multiply(%x, 2.0)"),
        fires(f"{FLOAT}, %z: f64", "scale_cotangent(%x, 2.0, %z)", "multiply(%x, 2.0)"),
        stays(FLOATS, "scale(%x, 0.0)"),  # here zero times inf is zero
        stays(FLOATS, "scale(%x, inf)"),
        stays(FLOATS, "scale(%x, nan)"),
        stays(f"{FLOAT}, %z: f64", "scale_cotangent(%x, -2.0, %z)"),  # a zero keeps its sign
        stays(f"{FLOAT}, %z: f64[n]", "scale_cotangent(%x, 2.0, %z)"),  # %z gives the shape
    ],
    "scale_by_zero": [
        fires(FLOAT, "scale(%x, 0.0)", "0.0"),
        fires(FLOAT, "scale(0.0, %x)", "0.0"),
        stays(FLOATS, "scale(%x, 0.0)"),
        stays(FLOAT, "multiply(%x, 0.0)"),  # here zero times inf is NaN
    ],
    "use_scalar_of_fill": [
        fires(f"{FLOAT}, %y: f64[9,8]", FILL + "subtract(%f, %y)", "subtract(%x, %y)"),
        fires(FLOAT, FILL + "negative(%f)", "%a = negative(%x); broadcast_to(%a, 9, 8)"),
        stays(FLOAT, FILL + "copy(%f)"),  # its elements need memory of their own
        stays(FLOAT, FILL + "reduce_sum(%f, (0,))"),
        stays("%x: f64[1,8], %y: f64[9,8]", FILL + "add(%f, %y)"),  # a row is no scalar
    ],
    "resize_fill": [
        fires(FLOAT, FILL + "reshape(%f, 72)", "broadcast_to(%x, 72)"),
        fires(FLOAT, "%f = broadcast_to(%x, 1); broadcast_to(%f, 9)", "broadcast_to(%x, 9)"),
        stays("%x: f64[1,8]", FILL + "reshape(%f, 8, 9)"),
        stays(FLOAT, FILL + "sum_to(%f, 1, 8)"),  # it adds up what it drops
    ],
    "view_of_fill": [
        fires(FLOAT, FILL + "transpose(%f, (1, 0))", "broadcast_to(%x, 8, 9)"),
        fires(FLOAT, FILL + "expand_dims(%f, 1)", "broadcast_to(%x, 9, 1, 8)"),
        fires(FLOAT, "%f = broadcast_to(%x, 1, 9); squeeze(%f, 0)", "broadcast_to(%x, 9)"),
        stays("%x: f64[1,8]", FILL + "transpose(%f, (1, 0))"),
    ],
    "keep_shape": [
        fires(FLOATS, "%n = dim(%x, 0); broadcast_to(%x, %n)", "%x"),
        fires(MATRIX, "sum_to(%x, 9, 9)", "%x"),
        fires(MATRIX, "reshape(%x, 9, 9)", "%x"),
        fires("%x: &f64[9,9]", "regroup(%x, 9, 9)", "%x"),
        stays("%x: f64[9,8]", "reshape(%x, 8, 9)"),
        # The two types look alike, but the extents may differ.
        stays("%x: f64[?], %y: f64[?]", "%n = dim(%y, 0); broadcast_to(%x, %n)"),
    ],
    "sum_known_axes": [
        fires(
            MATRIX,
            "sum_to(%x, 1, 9)",
            "%s = reduce_sum(%x, (0,)); %a = expand_dims(%s, 0); sum_to(%a, 1, 9)",
        ),
        stays(f"{FLOATS}, %y: f64[m]", "%m = dim(%y, 0); sum_to(%x, %m)"),  # m is 1 or n
        stays("%x: f64[1,9]", "sum_to(%x, 1, 9)"),
    ],
    "merge_transposes": [
        # These two orders do not commute.
        fires(
            CUBE,
            "%a = transpose(%x, (1, 0, 2)); transpose(%a, (0, 2, 1))",
            "transpose(%x, (1, 2, 0))",
        ),
        fires(MATRIX, "%a = transpose(%x, (1, 0)); transpose(%a, (1, 0))", "%x"),
        stays(
            "%x: f64[9,8]",
            "%a = transpose(%x, (1, 0)); %b = reshape(%a, 9, 8); transpose(%b, (1, 0))",
        ),
    ],
    "cancel_unit_axis": [
        fires(MATRIX, "%a = expand_dims(%x, 1); squeeze(%a, 1)", "%x"),
        fires("%x: f64[9,1]", "%a = squeeze(%x, 1); expand_dims(%a, 1)", "%x"),
        stays("%x: f64[1,9]", "%a = expand_dims(%x, 2); squeeze(%a, 0)"),
        stays("%x: f64[9,1]", "%a = squeeze(%x, 1); expand_dims(%a, 0)"),
    ],
    "forward_unwritten": [
        fires(MATRIX, "%r = as_ref(%x); Load(%r)", "%x"),
        fires(f"{MATRIX}, %y: &f64[9,9]", "%r = new_like(%x, %y); Load(%r)", "%x"),
        stays(MATRIX, f"%r = new(%x); {WRITE}Load(%r)"),
        stays(MATRIX, "%r = new(%x); %row = index(%r, 0, 1); %w = set(%row, 7.0, 0); Load(%r)"),
    ],
    "view_the_value": [
        fires(
            MATRIX,
            "%r = new(%x); %v = transpose(%r, (1, 0)); Load(%v)",
            "%r = new(%x); %a = Load(%r); transpose(%a, (1, 0))",
        ),
        fires(
            MATRIX,
            "%r = new(%x); %v = regroup(%r, 81); Load(%v)",
            "%r = new(%x); %a = Load(%r); reshape(%a, 81)",
        ),
        stays(MATRIX, f"%r = new(%x); %v = transpose(%r, (1, 0)); {WRITE}Load(%v)"),
        stays("%r: &f64[9,9]", "%v = transpose(%r, (1, 0)); Load(%v)"),  # no value is at hand
    ],
    "squeeze_the_value": [
        fires("%x: f64[n,1]", "%r = new(%x); %v = index(%r, 1, 0); Load(%v)", "squeeze(%x, 1)"),
        stays("%x: f64[1,n]", "%r = new(%x); %v = index(%r, 1, 0); Load(%v)"),
        stays("%x: f64[n,1]", f"%r = new(%x); %v = index(%r, 1, 0); {WRITE}Load(%v)"),
    ],
    "take_the_only_element": [
        fires("%x: f64[1,1]", "%r = new(%x); %v = index(%r, 0, 0); get(%v, 0)", "reshape(%x)"),
        stays("%x: f64[n,1]", "%r = new(%x); %v = index(%r, 0, 1); get(%v, 0)"),
        stays("%x: f64[1,1]", f"%r = new(%x); %a = get(%r, 0, 0); {WRITE}%r, %a"),
    ],
    "start_a_cotangent": [
        fires(FLOATS, "add(%x, 0.0)" + IN_A_GRADIENT, "%x"),
        fires(FLOATS, "add(0.0, %x)" + IN_A_GRADIENT, "%x"),
        stays(FLOATS, "add(%x, 0.0)"),  # the user's own sum
    ],
    "compute_before_broadcasting": [
        fires(
            "%x: f64[1,8]",
            FILL + "subtract(2.0, %f)",
            "%a = subtract(2.0, %x); broadcast_to(%a, 9, 8)",
        ),
        stays("%x: f64[1,8], %y: f64[9,1]", FILL + "%g = broadcast_to(%y, 9, 8); add(%f, %g)"),
        stays("%x: f64[1,8], %y: f64[9,8]", FILL + "add(%f, %y)"),
        stays("%x: f64[1,8]", FILL + "copy(%f)"),
        stays("%x: f64[1,8]", FILL + "reduce_sum(%f, (0,))"),
    ],
    "refer_to_the_source": [
        fires("%r: &f64[9,9]", "%a = Load(%r); as_ref(%a)", "%r"),
        stays("%r: &f64[9,9]", f"%a = Load(%r); {WRITE}as_ref(%a)"),
        stays("%r: &f64[9,9]", "%a = Load(%r); new(%a)"),  # the caller may write to it
    ],
    "new_buffers_are_contiguous": [
        fires(MATRIX, "%r = new(%x); can_reshape(%r, 81)", "True"),
        fires(MATRIX, "%r = new(%x); %v = regroup(%r, 3, 27); is_contiguous(%v)", "True"),
        stays(MATRIX, "%r = new(%x); %v = transpose(%r, (1, 0)); can_reshape(%v, 81)"),
        stays(MATRIX, "%r = as_ref(%x); is_contiguous(%r)"),
        stays(f"{MATRIX}, %y: &f64[9,9]", "%r = new_like(%x, %y); is_contiguous(%r)"),
    ],
    "merge_reshapes": [
        fires(MATRIX, "%a = reshape(%x, 81); reshape(%a, 3, 27)", "reshape(%x, 3, 27)"),
        stays(MATRIX, "%a = reshape(%x, 3, 27); %b = transpose(%a, (1, 0)); reshape(%b, 81)"),
    ],
    "look_for_nan_in_a_sum": [
        fires(
            FLOATS,
            "%a = sin(%x); may_hold_nan(%a)",
            "%a = sin(%x); %s = reduce_sum(%a, (0,)); isnan(%s)",
        ),
        stays(FLOATS, "may_hold_nan(%x)"),  # the sum would be a pass of its own
    ],
    "merge_absolutes": [
        fires(INTS, "%a = absolute(%x); absolute(%a)", "absolute(%x)"),
        stays(FLOATS, "%a = absolute(%x); %b = sin(%a); absolute(%b)"),
    ],
}
RULE_NAMED = {rule.name: rule for rule in RULES}
# They rewrite only derivative code, where the sign of a zero is not promised.
MAY_FLIP_ZEROS = {"scale_by_zero", "start_a_cotangent"}
EDGES = {
    "f": [-0.0, np.inf, np.nan, -2.5, 0.0, -np.inf, 1.0],
    "c": [complex(-0.0, np.inf), complex(np.nan, -0.0), 1 - 2j],
    "i": [-(2**63), -1, 0, 2, 2**63 - 1],
    "b": [True, False],
}


def cases(should_fire):
    return [
        pytest.param(name, case, id=f"{name}-{position}")
        for name, listed in CASES.items()
        for position, case in enumerate(listed)
        if (case.after is not None) == should_fire
    ]


def as_text(parameters, statements):
    *lines, last = statements.split("; ")
    if "(" in last:
        lines, last = [*lines, f"%result = {last}"], "%result"
    return "\n".join([f"subgraph @f({parameters}) {{", *lines, f"Return({last})", "}"])


def rewrites_made(name, before, after):
    """How often the rule fired. The simplifier around it could make the same change alone."""
    rule, made = RULE_NAMED[name], []

    def replace(*bound):
        made.append(rule.replace(*bound))
        return made[-1]

    assert_rewrites(attrs.evolve(rule, replace=replace), before=before, after=after)
    return sum(result is not None for result in made)


def results_on_edges(text, start):
    """Each argument cycles through the edge values of its dtype, from its own place."""
    graph, inputs = ir.parse_ir(text), []
    for position, parameter in enumerate(graph.arguments):
        dtype, shape = parameter.type.dtype, parameter.type.shape
        edges = np.roll(np.array(EDGES[dtype.kind], dtype), -start - position)
        inputs.append(np.resize(edges, [n if isinstance(n, int) else 7 for n in shape])[()])
    return NumPyProgram(graph).evaluate(inputs)


@pytest.mark.parametrize("name, case", cases(should_fire=True))
def test_the_rule_fires_and_changes_no_bit(name, case):
    before, after = (as_text(case.parameters, text) for text in (case.before, case.after))
    assert rewrites_made(name, before, after)
    for start in range(len(EDGES["f"])):
        (old,), (new,) = results_on_edges(before, start), results_on_edges(after, start)
        np.testing.assert_array_equal(new, old, strict=True)
        if name not in MAY_FLIP_ZEROS:
            assert np.all((np.signbit(new) == np.signbit(old)) | np.isnan(old))


@pytest.mark.parametrize("name, case", cases(should_fire=False))
def test_the_rule_leaves_a_near_miss(name, case):
    text = as_text(case.parameters, case.before)
    assert not rewrites_made(name, text, text)


@pytest.mark.parametrize("name", RULE_NAMED)
def test_every_rule_has_both_kinds_of_case(name):
    listed = CASES.get(name, [])
    assert any(case.after is not None for case in listed), "add `fires(...)` to CASES"
    assert any(case.after is None for case in listed), "add `stays(...)` to CASES"


def test_comparisons_of_chosen_constants(backend):
    def f(x):
        labels, weights = np.where(x > 0, 1, -1), np.where(x > 0, 1.0, 0.5)
        return labels == 0, labels == 1, weights < 0, weights < 2, np.nan_to_num(weights)

    same_as_cpython(f, np.array([1.0, -1.0]), backend=backend)
