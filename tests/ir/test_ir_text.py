"""Writing and reading IR text."""

import builtins
import contextlib
import enum
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose

import anfir
from anfir import ir, ops
from anfir.backends.numpy import NumPyProgram
from anfir.ir import types
from anfir.ir.constants import Named

STORED = (Path(__file__).parent / "format1" / "gradient.ir").read_text(encoding="utf-8")
SMALL = """\
subgraph @f(%x: f64[n], %flag: bool) {
  %0 = multiply(%x, 2) attrs: {note: (1, 'a', f32(0.5), dtype(f64))}
  %1 = cond(%flag, @yes, @no)
  %2 = TupleGetItem(%1, 0)
  %3 = reduce_sum(%2, (0,))
  Return(%3)
}
subgraph @yes() {
  %s = sin($(@f:%0))
  Return(%s)
}
subgraph @no() {
  Return(%x)
}
"""
thorough = settings(max_examples=300, deadline=None, derandomize=True, database=None)


def test_a_stored_file_of_format_1_opens_and_runs():
    graph = ir.parse_ir(STORED)
    ir.verify(graph)
    x = np.array([0.5, 2.0, 3.0])
    slopes, y = np.where(x > 1, 1 / x, 1), np.where(x > 1, np.log(x), x)
    (gradient,) = NumPyProgram(graph).evaluate([x, np.int64(3)])
    assert_allclose(gradient, 2 * slopes / np.cosh(2 * y) ** 2)
    assert_allclose(x, y)
    assert str(graph.order[0].debug_info.source_location).startswith("stored.py:")


def test_short_text_is_completed():
    graph = ir.parse_ir(SMALL, "small.ir")
    ir.verify(graph)
    assert [str(node.type) for node in graph.order] == [
        "f64[n]",
        "(f64[n])",
        "f64[n]",
        "f64",
        "(f64)",
    ]
    assert graph.order[0].inputs[2].type == types.FLOAT
    assert str(graph.order[1].debug_info.source_location) == "small.ir:3"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \t \n") + "\n\n",
        lambda text: text.rstrip(),
        lambda text: re.sub(r"(?m)^ +", "\t", text),
        lambda text: re.sub(r"(?m)^ +", "\xa0\xa0", text),
        lambda text: "\ufeff" + text.replace("\n", "  \r\n\r\n"),
    ],
    ids=["crlf", "cr", "bom", "blanks", "no last newline", "tabs", "no-break spaces", "all"],
)
def test_however_an_editor_saves_it(save):
    assert ir.dump_ir(ir.parse_ir(save(STORED))) == ir.dump_ir(ir.parse_ir(STORED))


@pytest.mark.parametrize(
    "old, new, line, column, cause",
    [
        ("subgraph @f", "graph @f", 1, 1, "expected 'subgraph', found 'graph'"),
        ("f64[n]", "float[n]", 1, 17, "expected a type"),
        ("%flag: bool", "%x: bool", 1, 25, "%x is defined twice"),
        ("multiply", "mul", 2, 8, "unknown primitive `mul`"),
        ("(%x, 2)", "(%x 2)", 2, 20, "expected ',' or ')'"),
        ("(%x, 2)", "(%y, 2)", 2, 17, "%y is not defined"),
        ("(%x, 2)", "(%x, %flag)", 2, 3, "multiply needs operands of one dtype"),
        ("(%x, 2)", "(%x, u8(300))", 2, 24, "bad number"),
        ("(%x, 2)", f"(%x, 1{'0' * 400})", 2, 3, "cannot infer a type"),
        ("(%x, 2)", f"(%x, {'(' * 500})", 2, 120, "nested more than 100 deep"),
        ("(%x, 2)", "(%x, '\\x')", 2, 21, "bad string"),
        ("(%x, 2)", "(%x, f64[2](1.0))", 2, 24, "not the extents of 1 elements"),
        ("note:", "[]:", 2, 32, "this cannot be a key"),
        ("@no)", "@maybe)", 3, 26, "@maybe is not defined"),
        ("%2 = ", "%1 = ", 4, 3, "%1 is defined twice"),
        ("%2 = ", "%2 ", 4, 6, "expected '='"),
        ("  Return(%3)\n", "", 6, 1, "expected a statement or `Return`"),
        ("Return(%3)", "Return(%3) now", 6, 14, "expected the end of the line"),
        ("(%x)\n}\n", "(%x)\n", 12, 1, "closing `}`"),
        ("subgraph @f", "# anfir IR, format 2\nsubgraph @f", 1, 1, "format 2 is newer"),
        (SMALL, "# nothing\n", 1, 1, "found no graph"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_malformed_text_gives_line_and_column(old, new, line, column, cause):
    with pytest.raises(ir.ParseError) as caught:
        ir.parse_ir(SMALL.replace(old, new), "a.ir")
    assert (caught.value.line, caught.value.column) == (line, column)
    assert str(caught.value).startswith(f"a.ir:{line}:{column}: ") and cause in str(caught.value)


def test_message_points_at_the_place():
    with pytest.raises(ir.ParseError) as caught:
        ir.parse_ir(SMALL.replace("sin(", "sin(%z, "))
    assert str(caught.value).splitlines() == [
        "<ir>:9:12: %z is not defined",
        "    %s = sin(%z, $(@f:%0))",
        "             ^",
    ]


def assert_graph_or_message(text):
    try:
        graph = ir.parse_ir(text)
    except ir.ParseError as error:
        assert 1 <= error.line <= len(re.split(r"\r\n|\r|\n", text)) and error.column >= 1
        return
    with contextlib.suppress(ir.VerifyError):
        ir.verify(graph)
        ir.assert_structural_equal(ir.parse_ir(ir.dump_ir(graph)), graph)


def tokens(text):
    return re.findall(r"[%@]?[\w.]+|\s+|.", text)


BRIEF = ir.dump_ir(ir.parse_ir(STORED), brief=True)
ODD = ["1e999", "-1", "0x", "9" * 30, "()", "{}", "?", "<a>", "bits(1)", "type(U)", "None", "\n"]
WORDS = st.sampled_from(sorted({*tokens(SMALL), *tokens(BRIEF), *ops.PRIMITIVES, *ODD}))


@thorough
@given(
    st.text() | st.lists(WORDS).map("".join), st.sampled_from(["", "subgraph @f(%x: f64) {\n%0 = "])
)
def test_any_text_gives_a_graph_or_a_message(text, start):
    assert_graph_or_message(start + text)


@thorough
@given(st.sampled_from([SMALL, BRIEF, re.sub(r"(?m)^ +: .*\n", "", BRIEF), STORED]), st.data())
def test_any_mutated_dump_gives_a_graph_or_a_message(text, data):
    by_line = data.draw(st.booleans())
    parts = text.splitlines(keepends=True) if by_line else tokens(text)
    for _ in range(data.draw(st.integers(1, 2))):
        start = data.draw(st.integers(0, len(parts) - 1))
        new = data.draw(st.lists(st.sampled_from(parts) if by_line else WORDS, max_size=1))
        parts[start : start + data.draw(st.integers(0, 1))] = new
    assert_graph_or_message("".join(parts))


@thorough
@given(
    st.sampled_from(sorted(ir.nodes.OPERATORS)),
    st.lists(st.sampled_from(["%x", "%r", "%i", "%u", "@f", "0", "2.5", "(0,)", *ODD]), max_size=4),
    st.sampled_from(["", ": f64", ": ()"]),
)
def test_any_call_gives_a_graph_or_a_message(name, operands, type_):
    head = "subgraph @f(%x: f64[2], %r: &f64[2], %i: i64, %u: U) {"
    assert_graph_or_message(f"{head}\n%0 = {name}({', '.join(operands)})\n{type_}\nReturn(%0)\n}}")


def holding(value):
    graph = ir.FuncGraph()
    graph.output = ir.CNode([ir.make_tuple.node, ir.ValueNode(value)], graph)
    graph.output.attrs["note"] = value
    return graph


def assert_round_trip(value):
    text = ir.dump_ir(holding(value))
    copy = ir.parse_ir(text)
    ir.assert_structural_equal(copy, holding(value))
    assert ir.structural_hash(copy) == ir.structural_hash(holding(value))
    return copy.output.inputs[1].value


class Colour(enum.IntEnum):
    RED = 1


ODD_NAN = np.array(0xFFF0000000000123, "u8").view("f8")[()]
EXACT = [
    *(-0.0, 5e-324, 1e22, float("inf"), -float("nan"), float(ODD_NAN), ODD_NAN, -(10**5000)),
    *(
        np.float16(0.1),
        np.float32("nan"),
        np.uint64(2**64 - 1),
        np.bool_(True),
        complex(-0.0, 1e300),
    ),
    *("", "'\"\\\n\r\0\u2028 # ) \udc80", b"\xff'", None, ..., (), (1,), [], [(1, [2.0])]),
    *({"inf": 1, "None": 2, "bits": 3, "a b": 4, 5: 6, (): 7}, np.dtype("f2"), KeyError, ops.sin),
    *(np.zeros((0, 2)), np.array(1.5), np.eye(2, dtype=bool), np.arange(2000).reshape(2, -1).T),
    *(types.Rows([types.FLOAT]), types.Ref(np.dtype("i1"), (2, "n", None)), types.U),
]


@pytest.mark.parametrize("value", EXACT, ids=lambda value: type(value).__name__)
def test_odd_constants_round_trip(value):
    assert type(assert_round_trip(value)) is type(value)


@pytest.mark.parametrize(
    "value",
    [
        np.sin,
        np,
        slice(1, 2),
        Colour.RED,
        np.clongdouble(1),
        np.longdouble(1),
        np.str_("a"),
        np.dtype("U2"),
        np.array(["a"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_objects_come_back_as_their_names(value):
    assert type(assert_round_trip(value)) is Named


DTYPES = st.sampled_from("?bhilBHILefd").map(np.dtype)
LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers()),
    *(st.text(), st.binary(), DTYPES.flatmap(arrays.from_dtype)),
)


@thorough
@given(
    st.recursive(
        LEAVES | arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=2)),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner),
        max_leaves=5,
    )
)
def test_any_constant_round_trips(value):
    assert type(assert_round_trip(value)) is type(value)


@thorough
@given(st.text())
def test_no_name_or_source_text_breaks_a_dump(name):
    graph = holding(1)
    graph.add_parameter(debug_info=ir.NodeDebugInfo(name))
    graph.debug_info.name = graph.output.fullname_with_scope = name
    graph.output.debug_info = ir.NodeDebugInfo(name, ir.Location(name, 1, 0, 1, 1, name, name))
    ir.assert_structural_equal(ir.parse_ir(ir.dump_ir(graph)), graph)


def test_reading_imports_opens_and_runs_nothing(tmp_path, monkeypatch):
    module, marker = tmp_path / "named_in_ir.py", tmp_path / "marker"
    module.write_text(f"open({str(marker)!r}, 'w')  # private\n")
    monkeypatch.syspath_prepend(tmp_path)
    text = f"""
        subgraph @f() {{
          %0 = <named_in_ir.f>(<open>, <eval>, object({f"open({str(marker)!r}, 'w')"!r}))
              # In file {module}:1:0-1:4, in f//
          Return(%0)
        }}"""
    opened = []
    with monkeypatch.context() as patch:
        for owner, name in ((builtins, "open"), (sys.modules["tokenize"], "open")):
            patch.setattr(owner, name, lambda *args, **kwargs: opened.append(args))
        graph = ir.parse_ir(text)
        ir.verify(graph)
        dumped = ir.dump_ir(graph)
    assert all(type(node.value) is Named for node in graph.output.inputs)
    assert not opened and not marker.exists() and "named_in_ir" not in sys.modules
    assert "private" not in dumped and str(module) in dumped


def test_a_chain_of_100_000_nodes():
    class Depth(ir.Visitor[int]):
        def visit_parameter(self, node):
            return 0

        def visit_sin(self, node):
            return self.visit(node.inputs[1]) + 1

    graph = anfir.compile(lambda x: x).stages(1.0)["simplify"]
    node = graph.parameters[0]
    for _ in range(100_000):
        with ir.replacing(graph.output):
            node = ops.sin(node)
    graph.set_results([node])
    assert sum(node.is_apply(ops.sin) for node in ir.walk(graph)) == 100_000
    depth = Depth()
    depth.visit_graph(graph)
    assert depth.visit(node) == 100_000
    copy = ir.parse_ir(ir.dump_ir(graph))
    assert ir.structural_equal(graph, copy)
    assert ir.structural_hash(graph) == ir.structural_hash(copy)
    copy.order[0].set_input(0, ops.cos.node)
    left, right = ir.first_mismatch(graph, copy)
    assert len(left) == 2 + 2 * 100_000 + 3 and left == right and hash(left) == hash(right)
    assert str(left).endswith(".inputs[1].inputs[0].value")
