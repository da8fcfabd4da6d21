"""Layouts are classes in memory, and tuples in IR text and in the cache's key."""

import pickle

import pytest

from anfir import ir, ops
from anfir.cache.fingerprint import Fingerprint
from anfir.ir.types import OBJECT
from anfir.ops import layouts
from anfir.passes.wrappers import function_of

LEAF = ("leaf",)
WRITTEN = [
    ("constant", ("leaf",)),
    LEAF,
    ("python",),
    ("view",),
    ("read_only", True),
    ("stretched",),
    ("complex_array", LEAF),
    ("tuple", LEAF, ("list",)),
    ("list", LEAF),
    ("dict", ("a", 1), LEAF, LEAF),
    ("object", ValueError, ("x",), LEAF),
    ("rows", LEAF),
    ("cell", LEAF),
    ("union", 1, ((), ("constant", None)), ((0,), LEAF)),
    ("shared", 0, 1, LEAF),
    ("outside", 1, ("list", LEAF), LEAF, False),
    ("changes", ("list", 1, ("rows", LEAF))),
    ("call", repr, LEAF),
    ("invoke", str, ("tuple",)),
    ("attempt", LEAF),
    ("journalled", LEAF),
    ("raised", ("f.py", 1, 2, 3, 4, "f", None), LEAF),
    ("then", LEAF, ("view",)),
]


def building(layout):
    return function_of([], lambda: [ops.python(layout, OBJECT)])


def layout_in(graph):
    return next(filter(None, map(ops.PythonCall.of, ir.statements(graph)))).layout


def test_the_samples_cover_every_kind():
    kinds = [kind for kind in vars(layouts).values() if isinstance(kind, type)]
    assert {x.form for x in kinds if hasattr(x, "form")} == {written[0] for written in WRITTEN}


@pytest.mark.parametrize("written", WRITTEN, ids=lambda written: written[0])
def test_a_layout_pickles_and_is_a_tuple_in_text(written):
    layout = layouts.from_tuple(written)
    assert layout.form == written[0]
    assert pickle.loads(pickle.dumps(layout)).as_tuple() == written
    graph = building(layout)
    copy = ir.parse_ir(text := ir.dump_ir(graph))
    assert f"python(({written[0]!r}," in text
    assert type(layout_in(copy)) is type(layout)
    assert layout_in(copy).as_tuple() == written


def test_a_plugin_may_give_the_tuple():
    assert isinstance(layout_in(building(("call", repr, LEAF))), layouts.Call)


@pytest.mark.parametrize("wrong", ["('lief',)", "('rows',)", "('union', 1, 2)", "3"])
def test_a_malformed_layout_is_a_parse_error(wrong):
    text = ir.dump_ir(building(layouts.LEAF)).replace("('leaf',)", wrong)
    with pytest.raises(ir.ParseError):
        ir.parse_ir(text)


def test_equality_and_the_cache_look_at_what_a_layout_holds():
    def holding(value):
        return building(layouts.Tuple([layouts.Call(repr, [layouts.Constant(value)])]))

    zero, same, other = holding(0.0), holding(0.0), holding(-0.0)
    assert Fingerprint(zero).text == Fingerprint(same).text != Fingerprint(other).text
    assert Fingerprint(zero).objects == [repr]
    assert ir.structural_hash(zero) == ir.structural_hash(same) != ir.structural_hash(other)
    ir.assert_structural_equal(zero, same)
    with pytest.raises(ValueError, match=r"value\[1\]\[2\]\[1\] is -0\.0"):
        ir.assert_structural_equal(zero, other)
