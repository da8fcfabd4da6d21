"""What is decided while compiling: equality, membership, identity, truth and classes."""

import collections
import dataclasses
import decimal
import enum
import fractions
import itertools
import math
import operator
import types
import typing
from unittest import mock

import numpy as np
import pytest
from checks import needs_python

import anfir


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Side(enum.StrEnum):
    CALL = "call"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Grid(enum.Enum):
    COARSE = [1, 2]


class Name(str):
    def upper(self):
        return "mine"


class Row(list):
    pass


Point = collections.namedtuple("Point", "x")


class Lenient(Point):
    __hash__ = Point.__hash__

    def __eq__(self, other):
        return True


class Plain:
    pass


@dataclasses.dataclass(frozen=True)
class Key:
    x: float


def outcome(function, *args):
    try:
        result = function(*args)
    except anfir.CompileError:
        raise
    except Exception as error:
        return type(error)
    return type(result), repr(result)


def agrees(function, jit, *args):
    assert outcome(jit(function), *args) == outcome(function, *args), args


def is_refused(function, jit, *args):
    with pytest.raises(anfir.CompileError):
        jit(function)(*args)


LOOKALIKES = [
    [np.dtype("uint8"), "uint8", np.uint8, np.dtype(float), float, None, "no dtype"],
    ["call", np.str_("call"), Name("call"), Side.CALL, b"call", np.bytes_(b"call"), None],
    [1, 1.0, Level.LOW, fractions.Fraction(1), decimal.Decimal(1), "1", None, ..., [1]],
    [[1], Row([1]), (1,), Point(1), Lenient(2), range(1, 2), collections.deque([1])],
    [{1}, frozenset({1}), {1: 2}.keys(), {1: 2}, collections.OrderedDict({1: 2}), slice(1)],
    [types.SimpleNamespace(n=1), types.SimpleNamespace(n=1.0), types.SimpleNamespace(m=1), 1],
    [np.float64(1), np.int8(2), Level.LOW, Grid.COARSE, "1", None, [1, 2], (1,)],
    [outcome, np.sin, len, Plain, NotImplemented, Access.READ, "outcome", 0.5],
]


@pytest.mark.parametrize("group", LOOKALIKES, ids=lambda group: type(group[0]).__name__)
def test_unlike_objects_compare_as_in_python(group):
    def jit(function):
        return anfir.compile(function, backend="numpy")

    for pair in itertools.product(group, repeat=2):
        agrees(lambda a, b: (a == b, a != b), jit, *pair)


def test_a_dtype_equals_its_name(jit):
    def scaled(image):
        if image.dtype == "uint8":
            return image / 255.0, image.dtype in ("float32", "float64")
        return image * 1.0, image.dtype != "float64"

    agrees(scaled, jit, np.array([0, 51], np.uint8))
    agrees(scaled, jit, np.ones(2))


def test_a_dtype_is_another_key_than_its_name(jit):
    agrees(lambda x: (x.dtype in {"float64": 1}, x.dtype in {np.dtype(float): 1}), jit, np.ones(1))
    agrees(lambda x: {np.float64: 1e-9}.get(x.dtype, 0.1), jit, np.ones(1))
    agrees(lambda x: x.dtype in {"float32", "float64"}, jit, np.ones(1))


def test_a_numpy_string_chooses_the_branch_in_each_call(jit):
    def payoff(kind, spot):
        return max(spot - 100.0, 0.0) if kind == "call" else max(100.0 - spot, 0.0)

    value, slope = jit(payoff), jit(anfir.grad(payoff, 1))
    call, put = np.array(["call", "put"])
    assert (value(call, 120.0), value(put, 120.0), value(put, 90.0)) == (20.0, 0.0, 10.0)
    assert (slope(call, 120.0), slope(put, 90.0)) == (1.0, -1.0)


def test_an_answer_about_a_changing_object_does_not_go_stale(jit):
    row, polynomial = Row(), np.poly1d([1.0, 2.0])
    ask = jit(lambda: (row == [], len(row), 1 in row, len(polynomial), Grid.COARSE.value == [1, 2]))
    assert ask() == (True, 0, False, 1, True)
    row.append(1)
    polynomial[3] = 1.0
    with mock.patch.object(Grid.COARSE, "_value_", [1, 2]):
        assert ask() == (False, 1, True, 3, True)


def test_membership_in_constants(jit):
    agrees(lambda: (b"al" in b"call", 97 in b"call", Level.LOW in Level), jit)
    agrees(lambda: 1 in Level, jit)
    agrees(lambda n: n in range(-100, 200), jit, np.int8(100))
    agrees(lambda a: (Access.READ in a, bool(a & Access.WRITE), len(a), list(a)), jit, ~Access(0))
    agrees(lambda f: (f in (np.tanh, np.sin), f == outcome), jit, np.sin)
    agrees(lambda key: key in {1, 2, 3}, jit, Key(1.0))


def test_two_closures_are_not_taken_for_one(jit):
    first, second = (lambda k=k: k for k in range(2))
    same = jit(lambda f, g: (f is g, f == g, f in {g: 1}))
    assert same(first, second) == (False, False, False)
    assert same(first, first) == (True, True, True)


@pytest.mark.parametrize(
    "search",
    [
        lambda x: math.nan in [x],
        lambda x: [math.nan].count(math.nan),
        lambda x: (math.nan,) == (x,),
        lambda x: len({x, x}),
        lambda x: x in {x: 1},
        lambda x: {x} == {x},
        lambda x: sorted([1.0, math.nan, 0.0]),
    ],
)
def test_a_nan_that_only_its_identity_could_find_is_refused(search, jit):
    is_refused(search, jit, math.nan)


def test_a_nan_is_not_found_among_numbers(jit):
    agrees(lambda x: (x in [1.0], x in {1.0, 2.0}, x in {1.0: 2}, len({x, 1.0})), jit, math.nan)


def test_equal_keys_keep_their_types(jit):
    def keys(d):
        return list(d)

    agrees(lambda: (keys({1: 0}), keys({1.0: 0}), keys({True: 0})), jit)
    agrees(lambda flag: keys({1: 0} if flag else {1.0: 0}), jit, False)
    agrees(lambda: [key.x for key in {Point(1): 2}], jit)
    agrees(lambda d: [(key.x, key == (1,)) for key in d], jit, {Point(1): 2})


def test_a_key_with_a_hash_but_no_equality_is_found_by_identity(backend):
    class Hashed:
        def __hash__(self):
            return 1

    def is_found():
        key = Hashed()
        return key in {key}

    needs_python(is_found, backend=backend)


class Gauge:
    def __init__(self, reading):
        self.reading = reading

    def __bool__(self):
        return self.reading

    def __len__(self):
        return self.reading

    def __float__(self):
        return self.reading

    __contains__ = None


@pytest.mark.parametrize("reading", [True, np.True_, -1, np.int64(3), 2.5, np.float64(2.5)])
def test_what_a_special_method_returns_is_checked(reading, jit):
    for use in (bool, len, float):
        agrees(lambda gauge, use=use: use(gauge), jit, Gauge(reading))


def test_a_special_method_that_is_none_raises(jit):
    agrees(lambda gauge: 1 in gauge, jit, Gauge(1))


def test_formatting_takes_any_object(jit):
    agrees(lambda key: ("%s" % key, "%r" % Level.LOW), jit, Key(1.0))


def test_an_object_that_only_python_can_run_goes_first(jit):
    class Scaled:
        def __rmul__(self, other):
            return "reflected"

    class Greedy(int):
        def __mul__(self, other):
            return "greedy"

    agrees(lambda a, b: a * b, jit, fractions.Fraction(1), Scaled())
    is_refused(lambda a, b: a * b, jit, Greedy(1), Scaled())


def test_a_method_of_a_subclass_is_not_taken_for_that_of_its_base(jit, backend):
    agrees(lambda name: name.lower(), jit, Name("A"))
    needs_python(lambda name: name.upper(), Name("a"), backend=backend)


@pytest.mark.parametrize("value", [1.0, np.ones(2), [1.0], None, Plain(), Point(1)], ids=type)
def test_an_instance_lacks_the_attributes_of_its_metaclass(value, jit):
    def asked(x):
        return hasattr(x, "__call__"), getattr(x, "__name__", None), hasattr(x, "mro")

    agrees(asked, jit, value)


@pytest.mark.usefixtures("fallback")
def test_an_attribute_that_we_cannot_see_is_not_reported_missing(jit, backend):
    labelled = Lenient(1)
    has_label, lenient = (jit(lambda p: hasattr(p, "label"), strict=x) for x in (True, False))
    assert not has_label(labelled) and not lenient(labelled)
    labelled.label = "a"
    assert lenient(labelled)
    with pytest.raises(anfir.CompileError):
        has_label(labelled)
    needs_python(lambda: len(Level.__members__), backend=backend)
    needs_python(lambda: len(Plain.__mro__), backend=backend)


def test_a_descriptor_comes_before_the_dict_of_the_instance(backend):
    class Doubled:
        def __get__(self, instance, owner):
            return 2 * vars(instance)["size"]

        def __set__(self, instance, value):
            vars(instance)["size"] = value

    class Box:
        size = Doubled()

    box = Box()
    box.size = 1.0
    needs_python(lambda box: box.size, box, backend=backend)


def test_protocols_and_metaclasses_look_at_the_object(jit):
    @typing.runtime_checkable
    class HasReading(typing.Protocol):
        reading: float

    class Choosy(type):
        def __instancecheck__(cls, instance):
            return instance > 0

    positive = Choosy("Positive", (), {})
    for value in (Gauge(1.0), Plain(), 1.0):
        agrees(lambda x: (isinstance(x, HasReading), isinstance(x, typing.SupportsInt)), jit, value)
    is_positive = jit(lambda x: isinstance(x, positive))
    assert (is_positive(1.0), is_positive(-1.0)) == (True, False)
    agrees(lambda x: isinstance(x, int | str | None), jit, None)
    agrees(lambda x: np.isscalar(x), jit, Name("a"))


def test_python_says_which_classes_match_themselves(jit):
    def matched(x):
        match x:
            case np.float64(inner):
                return inner
            case Row(inner):
                return len(inner)

    agrees(matched, jit, np.float64(2))
    agrees(matched, jit, Row([1]))


def test_identity_is_right_or_refused(jit):
    def frozen(given):
        made = Key(given.x)
        same = made
        return made is same, made is given, given is given, made is Key(given.x), given is None

    agrees(frozen, jit, Key(1.0))
    agrees(lambda t, x: (t is None, t is x, t is Point(1)), jit, (1,), np.ones(1))
    is_refused(lambda a, b: a is b, jit, (1.0,), (1.0,))
    is_refused(lambda x: x.dtype is np.dtype(float), jit, np.ones(1))


def test_a_frozen_object_that_compares_by_identity_comes_back_as_one(jit):
    @dataclasses.dataclass(frozen=True, eq=False)
    class Token:
        x: float

    first, second = jit(lambda x: (token := Token(x), token))(1.0)
    assert first == second


def test_a_list_in_a_frozen_object_stays_one_list(jit):
    def shared(x):
        key = Key([x])
        pair = key, dataclasses.replace(key)
        pair[0].x.append(2.0)
        return pair

    first, second = jit(shared)(1.0)
    assert first.x is second.x
    assert first.x == [1.0, 2.0]


def test_sets_have_the_order_that_python_gives_them(jit):
    def orders(n):
        walked = [k for k in {8, 0}]
        table = dict.fromkeys([64, 32, 16, 8, 0, 40, 24, 56, 48])
        made = {64, 32, 16, 8, 0}, {n, 0, 16}, set(table), {*table, n}, {(1, 2), (3, 4), (0, -1)}
        return walked, [list(each) for each in made], sum(x for x in {1e16, 1.0, -1e16, 3.0})

    agrees(orders, jit, 8)


def test_arrays_compare_with_members_of_an_int_enum(jit):
    agrees(lambda labels: operator.eq(labels, Level.HIGH), jit, np.arange(3))


def test_a_named_tuple_keeps_its_items_whatever_its_length_says(jit):
    class Batch(typing.NamedTuple):
        x: np.ndarray
        weight: float

        def __len__(self):
            return len(self.x)

    agrees(lambda b: (len(b), b.weight, len(b + (1,)), bool(b)), jit, Batch(np.ones(1), 2.0))
    agrees(lambda b: (len(b), b.weight, bool(b)), jit, Batch(np.ones(5), 2.0))


def test_a_subclass_of_namespace_compares_like_one(jit):
    class Options(types.SimpleNamespace):
        pass

    agrees(lambda n: (Options(a=n) == types.SimpleNamespace(a=1), Options() != Options()), jit, 1)


def test_a_class_that_we_only_imitate_is_not_reported(jit, backend):
    needs_python(lambda: type(reversed([1])).__name__, backend=backend)
    needs_python(lambda: isinstance(operator.itemgetter(0), types.FunctionType), backend=backend)
    agrees(lambda: (callable(get := operator.itemgetter(0)), isinstance(get, str)), jit)


def test_an_array_in_a_frozen_object_stays_one_array(jit):
    first, second = jit(lambda n: (key := Key(np.zeros(n)), key))(2)
    first.x[0] = 1.0
    assert second.x[0] == 1.0
