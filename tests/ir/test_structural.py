"""Object paths, structural comparison and structural hashes."""

import itertools

import numpy as np
import pytest
from checks import run_python, write_script

import anfir
from anfir import ir, ops
from anfir.ir import ObjectPath, first_mismatch, structural_equal, structural_hash

ROOT = ObjectPath.root()


def graph(*lines, parameters="%x"):
    return ir.parse_ir("\n".join([f"subgraph @f({parameters}) {{", *lines, "}"]))


def call(text, parameters="%x"):
    return graph(f"%0 = {text}", "Return(%0)", parameters=parameters)


def assert_equal(a, b, **options):
    assert first_mismatch(a, b, **options) is None
    assert structural_equal(a, b, **options) and structural_equal(b, a, **options)
    assert structural_hash(a, **options) == structural_hash(b, **options)


def mismatch(a, b, **options):
    left, right = map(str, first_mismatch(a, b, **options))
    assert tuple(map(str, first_mismatch(b, a, **options))) == (right, left)
    assert not structural_equal(a, b, **options)
    return left if left == right else (left, right)


# Paths

STEPS = [
    (lambda: ObjectPath.root(), ir.RootPath, {"name": None}, "<root>"),
    (lambda: ObjectPath.root("f"), ir.RootPath, {"name": "f"}, "f"),
    (lambda: ROOT.attr("body"), ir.AttributeAccessPath, {"attr_key": "body"}, "<root>.body"),
    (lambda: ROOT.attr("k"), ir.AttributeAccessPath, {"attr_key": "k"}, "<root>.k"),
    (lambda: ROOT.attr(None), ir.UnknownAttributeAccessPath, {}, "<root>.<unknown attribute>"),
    (lambda: ROOT.array_index(2), ir.ArrayIndexPath, {"index": 2}, "<root>[2]"),
    (lambda: ROOT.array_index(3), ir.ArrayIndexPath, {"index": 3}, "<root>[3]"),
    (
        lambda: ROOT.missing_array_element(2),
        ir.MissingArrayElementPath,
        {"index": 2},
        "<root>[<missing element #2>]",
    ),
    (
        lambda: ROOT.missing_array_element(3),
        ir.MissingArrayElementPath,
        {"index": 3},
        "<root>[<missing element #3>]",
    ),
    (lambda: ROOT.map_value("k"), ir.MapValuePath, {"key": "k"}, '<root>["k"]'),
    (lambda: ROOT.map_value(3), ir.MapValuePath, {"key": 3}, "<root>[3]"),
    (lambda: ROOT.missing_map_entry(), ir.MissingMapEntryPath, {}, "<root>[<missing entry>]"),
]


@pytest.mark.parametrize("make, kind, fields, text", STEPS, ids=[step[3] for step in STEPS])
def test_step(make, kind, fields, text):
    path = make()
    assert type(path) is kind and isinstance(path, ObjectPath)
    assert {name: getattr(path, name) for name in fields} == fields
    assert str(path) == repr(path) == text
    if kind is ir.UnknownAttributeAccessPath:
        assert path != path and path.attr("a") != path.attr("a") and not path.is_prefix_of(path)
    else:
        assert path == make() and hash(path) == hash(make())


def test_different_steps_differ_wherever_they_are():
    for a, b in itertools.permutations([step[0]() for step in STEPS], 2):
        assert a != b and a.attr("last") != b.attr("last")


def test_parents_lengths_and_prefixes():
    body = ROOT.attr("body")
    path = body.array_index(2)
    assert (ROOT.parent, len(ROOT), len(path)) == (None, 1, 3) and path.parent is body
    assert [path.get_prefix(n) for n in (1, 2, 3)] == [ROOT, body, path]
    assert [path[:1], path[:3], path[:-1], path[:-2]] == [ROOT, path, body, ROOT]
    assert ROOT.is_prefix_of(path) and path.is_prefix_of(path)
    assert not path.is_prefix_of(body) and not ROOT.attr("other").is_prefix_of(path)
    assert path != str(path)


@pytest.mark.parametrize("length", [0, 3, -2, -5])
def test_prefix_out_of_range(length):
    with pytest.raises(IndexError):
        ROOT.attr("a").get_prefix(length)
    with pytest.raises(IndexError):
        ROOT.attr("a")[:length]


def test_paths_are_immutable():
    with pytest.raises(AttributeError):
        ROOT.attr("a").attr_key = "b"


# Comparison


@pytest.mark.parametrize(
    "a, b, paths",
    [
        (call("add(%x, 1)"), call("add(%x, 2)"), "<root>.output.inputs[2].value"),
        (call("sin(%x)"), call("cos(%x)"), "<root>.output.inputs[0].value"),
        (
            call("sin(%x)"),
            call("cos(%x)", "%x, %y"),
            ("<root>.parameters[<missing element #1>]", "<root>.parameters[1]"),
        ),
        ([1, 3, 4], [1, 2, 3, 4], "<root>[1]"),
        ([1, 2], [1, 2, 3], ("<root>[<missing element #2>]", "<root>[2]")),
        ({"a": 1}, {"a": 1, "c": 5}, ("<root>[<missing entry>]", '<root>["c"]')),
        ({"a": 1, "c": 5}, {"b": 2, "c": 6}, '<root>["c"]'),
        ({1: 0}, {True: 0}, ("<root>[<missing entry>]", "<root>[True]")),
        ((1,), [1], "<root>"),
        ([[1, 2], 3], [[1, 9], 9], "<root>[0][1]"),
        (
            call("subtract(%x, %y)", "%x, %y"),
            call("subtract(%y, %x)", "%x, %y"),
            "<root>.output.inputs[1]",
        ),
        (call("sin(%x) attrs: {k: 1}"), call("sin(%x) attrs: {k: 2}"), '<root>.output.attrs["k"]'),
        (
            call("sin(%x) attrs: {k: 1}"),
            call("cos(%x) attrs: {k: 2}"),
            "<root>.output.inputs[0].value",
        ),
        (call("sin(%x)", "%x: f64"), call("sin(%x)", "%x: f32"), "<root>.parameters[0].type"),
        (call("sin(%x)", "%x: f64[2]"), call("sin(%x)", "%x: f64[3]"), "<root>.parameters[0].type"),
        (call("sin(%x)\n: f64"), call("sin(%x)\n: f32"), "<root>.output.type"),
    ],
)
def test_first_mismatch(a, b, paths):
    assert mismatch(a, b) == paths


def test_names_do_not_matter():
    assert_equal(call("subtract(%x, %y)", "%x, %y"), call("subtract(%y, %x)", "%y, %x"))
    assert_equal(call("sin(%x)", "%x: f64[n]"), call("sin(%x)", "%x: f64[n]"))
    assert_equal({"a": 1, "b": 2}, {"b": 2, "a": 1})


def test_a_shared_node_is_not_two_equal_nodes():
    shared = graph("%0 = sin(%x)", "%1 = add(%0, %0)", "Return(%1)")
    apart = graph("%0 = sin(%x)", "%1 = sin(%x)", "%2 = add(%0, %1)", "Return(%2)")
    assert mismatch(shared, apart) == "<root>.output.inputs[2]"
    assert structural_hash(shared) != structural_hash(apart)


def test_recursive_graphs():
    assert_equal(call("@f(%x)"), call("@f(%x)"))
    assert mismatch(call("@f(%x, 1)"), call("@f(%x, 2)")) == "<root>.output.inputs[2].value"


def test_free_variables():
    f, g = call("add(%x, %y)", "%x, %y"), call("add(%x, %y)", "%x, %y")
    assert mismatch(f.output, g.output) == "<root>.inputs[1]"
    assert_equal(f.output, ir.CNode(f.output.inputs, f))
    assert_equal(f.output, g.output, map_free_vars=True)
    twice = call("add(%x, %x)").output
    assert mismatch(f.output, twice, map_free_vars=True) == "<root>.inputs[2]"


def test_a_captured_call_is_compared_by_what_it_computes():
    outer = ir.parse_ir("""
        subgraph @f() {
          %a = iota(3)
          %b = iota(4)
          Return(@g, @h)
        }
        subgraph @g() {
          Return(%a)
        }
        subgraph @h() {
          Return(%b)
        }""")
    g, h = outer.output.subgraphs
    assert mismatch(g, h) == "<root>.output.inputs[1].value"
    assert_equal(g, g)
    assert_equal(outer, outer.clone())


def test_effects_count_even_before_they_have_tokens():
    def writes(*values):
        lines = (f"%{k} = set(%x, {value}, 0)" for k, value in enumerate(values))
        return graph(*lines, "Return()", parameters="%x: &f64[1]")

    assert_equal(writes(1.0, 2.0), writes(1.0, 2.0))
    assert mismatch(writes(1.0, 2.0), writes(2.0, 1.0)) == "<root>.order[0].inputs[2].value"


def constants():
    other_nan = np.array(0x7FF8000000000001).view("f8").item()
    numbers = [1, 1.0, True, 0.0, -0.0, float("nan"), other_nan, 1 + 0j, np.float32(1), np.int8(1)]
    arrays = [np.array(1, "f4"), np.zeros(2), np.zeros((1, 2)), np.zeros(2, "i8"), -np.zeros(2)]
    return [*numbers, *arrays, "1", b"1", None, (1,), (1.0,), np.dtype("f4"), ops.sin, len]


def test_constants_match_by_type_dtype_shape_and_bits():
    for (i, a), (k, b) in itertools.product(enumerate(constants()), enumerate(constants())):
        assert structural_equal(ir.ValueNode(a), ir.ValueNode(b)) == (i == k), (a, b)
        assert (structural_hash(a) == structural_hash(b)) == (i == k), (a, b)


def test_objects_that_print_alike_are_still_different():
    class Thing:
        pass

    one = Thing()
    assert structural_equal(one, one) and not structural_equal(one, Thing())
    assert not structural_equal(lambda: 1, lambda: 2)
    assert structural_equal(range(3), range(3))


def test_two_compilations_are_equal_at_every_stage():
    scale = 2.0

    def f(x, n=3):
        return sum([np.sin(x[i:]).sum() * scale for i in range(n)])

    first, second = (anfir.grad(f).stages(np.ones(3)) for _ in range(2))
    assert_equal(first, second)


def test_what_does_not_count():
    plain, noted = call("sin(%x)"), call("sin(%x) primal_attrs: {k: 1}")
    node = noted.output
    node.debug_info, node.fullname_with_scope = ir.NodeDebugInfo("other"), "elsewhere"
    node.forward, node.load_flag, node.input_tensor_num = (ir.ValueNode(1.0), 0), False, 0
    assert_equal(plain, noted)


def test_assertion_gives_paths_and_source_lines(load):
    model = load("def f(x):\n    return x + 1\ndef g(x):\n    return x + 2\n")
    f, g = (anfir.compile(fn).stages(1.0)["parse"] for fn in (model.f, model.g))
    ir.assert_structural_equal(f, f.clone())
    with pytest.raises(ValueError) as caught:
        ir.assert_structural_equal(f, g)
    assert str(caught.value).splitlines() == [
        "not structurally equal",
        "  left:  <root>.output.inputs[2].value is 1",
        f"    {model.__file__}:2: return x + 1",
        "  right: <root>.output.inputs[2].value is 2",
        f"    {model.__file__}:4: return x + 2",
    ]


def test_hash_is_the_same_in_every_process(tmp_path):
    script = write_script(
        tmp_path,
        """
        import anfir, numpy as np

        def f(x):
            for i in range(len(x)):
                x[i] = np.sin(x[i])
            return x.sum()

        print([anfir.ir.structural_hash(g) for g in anfir.grad(f).stages(np.ones(3)).values()])
        """,
    )
    assert run_python(script, PYTHONHASHSEED="1") == run_python(script, PYTHONHASHSEED="2")
