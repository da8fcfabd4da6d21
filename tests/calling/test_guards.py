"""Whatever changes between two calls is seen by the second."""

import functools
import pickle

import numpy as np
import pytest
from conformance.compare import assert_same
from numpy.testing import assert_array_equal

import anfir

MODEL = """
    import numpy as np

    SCALE = 2.0
    TABLE = np.ones(3)

    def shift(x):
        return x + 1

    def f(x):
        return SCALE * shift(x) + TABLE[0] + abs(x)
"""


def test_global_data_changes_without_a_compilation(jit, load):
    model = load(MODEL)
    f = jit(model.f)
    assert f(1.0) == 6.0
    model.SCALE = 5.0
    assert f(1.0) == 12.0
    model.TABLE[0] = 10.0
    assert f(1.0) == 21.0
    model.TABLE = np.zeros(3)
    assert f(1.0) == 11.0
    assert f.compilations == 1


def test_global_changes_type_or_goes(jit, load):
    model = load(MODEL)
    f = jit(model.f)
    assert f(1.0) == 6.0
    model.SCALE = np.array([1.0, 2.0])
    assert_array_equal(f(1.0), [4.0, 6.0])
    del model.SCALE
    with pytest.raises(NameError, match="name 'SCALE' is not defined"):
        f(1.0)
    model.SCALE = 3.0
    assert f(1.0) == 8.0


def test_callee_is_rebound_or_given_new_code(jit, load):
    model = load(MODEL)
    f, slope = jit(model.f), jit(anfir.grad(model.f))
    assert (f(1.0), slope(1.0)) == (6.0, 3.0)
    model.shift = lambda x: x * 10
    assert (f(1.0), slope(1.0)) == (22.0, 21.0)
    model.shift.__code__ = (lambda x: x * 100).__code__
    assert (f(1.0), slope(1.0)) == (202.0, 201.0)


def test_builtin_is_shadowed_later(jit, load):
    model = load(MODEL)
    f = jit(model.f)
    assert f(1.0) == 6.0
    model.abs = lambda x: 100.0
    assert f(1.0) == 105.0


def test_module_attribute_is_rebound(jit, load):
    model = load(MODEL)
    f = jit(lambda x: model.shift(x) * model.SCALE)
    assert f(1.0) == 4.0
    model.SCALE, model.shift = 3.0, np.negative
    assert f(1.0) == -3.0


def test_closure_cells(jit):
    scale, act = 2.0, np.square
    f = jit(lambda x: scale * act(x))
    assert f(3.0) == 18.0
    scale = 3.0
    assert (f(3.0), f.compilations) == (27.0, 1)
    act = np.negative
    assert f(3.0) == -9.0


def test_closures_of_one_function_share_a_compilation(jit):
    def times(k):
        return lambda x: k * x

    apply = jit(lambda fn, x: fn(x))
    assert [apply(times(k), 2.0) for k in (1.0, 2.0, 3.0)] == [2.0, 4.0, 6.0]
    assert apply.compilations == 1


def test_captured_list_grows(jit):
    weights = [1.0, 2.0]
    f = jit(lambda x: x * weights[-1] + len(weights))
    assert f(10.0) == 22.0
    weights.append(5.0)
    assert f(10.0) == 53.0


def test_defaults(jit):
    def plain(x, a=1.0, *, b=10.0):
        return x + a + b

    f = jit(plain)
    assert f(0.0) == 11.0
    plain.__defaults__ = (2.0,)
    assert f(0.0) == 12.0
    plain.__kwdefaults__["b"] = 20.0
    assert f(0.0) == 22.0
    plain.__defaults__ = None
    with pytest.raises(TypeError, match="missing"):
        f(0.0)


def test_keywords(jit):
    f = jit(lambda a, b=2, *, c=3: 100 * a + 10 * b + c)
    for _ in range(2):
        assert f(1) == 123
        assert f(1, 5) == 153
        assert f(1, c=5) == 125
        assert f(b=4, a=7) == 743
        assert f(a=4, b=7) == 473
        assert f(1, **{"".join(["c"]): 9}) == 129
    with pytest.raises(TypeError, match="unexpected keyword argument 'd'"):
        f(1, d=0)
    with pytest.raises(TypeError, match="multiple values for argument 'a'"):
        f(1, a=1)


def test_partial(jit):
    bound = functools.partial(lambda a, x, k: a * x + k, 2.0, k=1.0)
    f = jit(bound)
    assert f(3.0) == 7.0
    bound.keywords["k"] = 5.0
    assert f(3.0) == 11.0


def test_each_kind_of_argument_gets_its_own_program(jit):
    def twice(x):
        return x + x

    f = jit(twice)
    arguments = [1, 1.5, True, np.float32(2), np.int8(3), np.ones(2), np.ones((2, 2), "i4"), (1,)]
    for x in arguments * 2:
        assert_same(f(x), twice(x))
        assert type(f(x)) is type(twice(x))
    assert f.compilations == len(arguments)


def test_strings_and_none(jit):
    f = jit(lambda x, how: x if how is None else x + 1 if how == "up" else x - 1)
    assert [f(0, how) for how in (None, "up", "down", "".join("up"))] == [0, 1, -1, 1]
    assert f.compilations == 3


def test_lengths_that_were_equal_differ(jit):
    f = jit(lambda a, b: a + b)
    assert_array_equal(f(np.ones(20), np.ones(20)), np.full(20, 2.0))
    assert_array_equal(f(np.ones(20), np.ones(1)), np.full(20, 2.0))
    with pytest.raises(ValueError, match="could not be broadcast"):
        f(np.ones(20), np.ones(30))


def test_memory_order_follows_the_argument(jit):
    f, a = jit(lambda a: a * 2), np.arange(200.0).reshape(10, 20)
    for x in (a, a.T, a[::2, ::-1], a):
        assert_array_equal(f(x), x * 2)
        assert f(x).strides == (x * 2).strides


def test_arguments_overlap_after_a_call_where_they_did_not(jit):
    def plain(a, b):
        before = b[1]
        a[:] = b * 2
        for i in range(len(a)):
            a[i] += b[i]
        return before, b[1], b.sum()

    f = jit(plain)
    apart, same = (np.s_[:12], np.s_[12:]), (np.s_[:12], np.s_[:12])
    for first, second in (apart, same, (np.s_[1:13], np.s_[:12]), (np.s_[:12], np.s_[11::-1])):
        ours, theirs = np.arange(24.0), np.arange(24.0)
        assert f(ours[first], ours[second]) == plain(theirs[first], theirs[second])
        assert_array_equal(ours, theirs)


def test_argument_overlaps_a_captured_array(jit):
    table = np.zeros(12)

    @jit
    def f(a):
        before = table[0]
        a[0] = 7.0
        return before, table[0]

    assert f(np.zeros(12)) == (0.0, 0.0)
    assert f(table) == (0.0, 7.0)


def test_one_array_passed_twice_has_two_gradients(jit):
    x = np.arange(12.0)
    by_a, by_b = jit(anfir.grad(lambda a, b: np.sum(a * a * b), (0, 1)))(x, x)
    assert_array_equal(by_a, 2 * x * x)
    assert_array_equal(by_b, x * x)


def test_array_becomes_read_only(jit):
    @jit
    def bump(a):
        a[0] += 1.0

    a = np.zeros(3)
    bump(a)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        bump(a)
    assert_array_equal(a, [1.0, 0.0, 0.0])


def test_view_of_a_read_only_array_is_read_only(jit):
    f, a = jit(lambda a: a[1:]), np.zeros(3)
    assert f(a).flags.writeable
    a.flags.writeable = False
    assert not f(a).flags.writeable


def test_unpickled_dtype_is_the_same_signature(jit):
    f, a = jit(lambda a: a.sum()), np.arange(12.0)
    twin = pickle.loads(pickle.dumps(a))
    assert twin.dtype is not a.dtype
    assert (f(a), f(twin), f.compilations) == (66.0, 66.0, 1)


@pytest.mark.usefixtures("fallback")
def test_other_byte_order_is_not_taken_for_ours(jit):
    f, lenient = (jit(lambda a: a.sum(), strict=strict) for strict in (True, False))
    a = np.arange(12.0)
    assert f(a) == lenient(a) == 66.0
    assert lenient(a.astype(a.dtype.newbyteorder())) == 66.0
    with pytest.raises(anfir.CompileError, match=r"the dtype [<>]f8 is not supported"):
        f(a.astype(a.dtype.newbyteorder()))


def test_int_beyond_64_bits_is_not_truncated(jit):
    f = jit(lambda n: n > 5)
    assert (f(1), f(2**64 + 1)) == (False, True)


def test_keys_that_are_equal_but_not_alike(backend):
    keys = anfir.compile(lambda table: list(table), backend=backend)
    for key in ((1, 2), (1.0, 2.0), (True, 2), ((1,), 2), ((1.0,), 2), 0.0, -0.0, (0.0,), (-0.0,)):
        assert repr(keys({key: 1})) == repr([key])
