"""Dicts and sets with computed keys, against CPython. A set's order shows its members' hashes."""

import collections
import enum
import math
import tracemalloc
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal
from exact import agrees

import anfir
from anfir import ops

Point = collections.namedtuple("Point", "x y")


class Level(enum.IntEnum):
    LOW = 1


@dataclass(frozen=True)
class Boxed:
    content: float


def scripts(operations, count=6):
    """Rows of an operation and a key, from ranges that give many and few collisions."""
    rng = np.random.default_rng(0)
    for span, stride in [(12, 8), (40, 1), (90, 32), (400, 3), (7, 64), (150, 1024)][:count]:
        keys = stride * rng.integers(-span // 4, span, 300)
        yield np.stack([rng.choice(operations, 300), keys], 1)


def edit_sets(script):
    a, b, seen = set(), set(), []
    for k in range(len(script)):
        step, key = script[k, 0], int(script[k, 1])
        if step == 0:
            a.add(key)
        elif step == 1:
            b.add(key)
        elif step == 2:
            a.discard(key)
        elif step == 3 and a:
            seen.append(a.pop())
        elif step == 4:
            a |= b
        elif step == 5:
            a -= b
        elif step == 6:
            a ^= b
        elif step == 7:
            a &= b
        elif step == 8:
            b.clear()
        seen.extend(a)
    return seen, a, b


def test_order_of_a_set_that_changes(backend):
    compiled = anfir.compile(edit_sets, backend=backend)
    for script in scripts([0] * 20 + [1] * 14 + [2] * 10 + [3, 3, 4, 5, 6, 7, 8]):
        assert list(map(list, compiled(script))) == list(map(list, edit_sets(script)))


def combine_sets(script, count):
    a, b = set(), set()
    for k in range(count):
        step, key = script[k, 0], int(script[k, 1])
        if step == 0:
            a.add(key)
        elif step == 1:
            b.add(key)
        else:
            a.discard(key)
    combined = a | b, a & b, a - b, b - a, a ^ b, a.copy(), a | a, set(dict.fromkeys(b))
    return *combined, a.intersection(list(b)), [a <= b, a == b, a & b < a, a.isdisjoint(b)]


def test_order_of_combined_sets(backend):
    compiled = anfir.compile(combine_sets, backend=backend)
    for script in scripts([0, 0, 0, 0, 0, 1, 2, 2]):
        for count in (0, 3, 9, 25, 70, 300):
            expected = combine_sets(script, count)
            assert list(map(list, compiled(script, count))) == list(map(list, expected))


def test_a_set_combined_with_itself(jit):
    def f(n):
        a, b, c = ({8 * k for k in range(n)} for _ in range(3))
        a |= a
        b ^= b
        c -= c
        return list(a), list(b), list(c)

    assert jit(f)(4) == f(4)


def test_order_of_a_display_of_constants(jit):
    def f(n):
        numbers, words = {24, 8, 0, 16}, {"a", "b", "c", "d", "e", "f"}
        numbers.add(n)
        return list(numbers), list(words)

    assert jit(f)(32) == f(32)


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, -1, -2, 2**61 - 2, 2**61 - 1, 2**61, -(2**61), 2**63 - 1, -(2**63)]),
        np.array([1, 2**61 - 1, 2**63, 2**64 - 1], np.uint64),
        np.array([-0.0, 0.0, -1.0, -2.0, 0.1, 5e-324, -1e-310, 2.0**61, 1e308, np.inf, -np.inf]),
        normal(40).astype(np.float32),
    ],
    ids=lambda values: values.dtype.name,
)
def test_hashes_are_pythons(backend, values):
    def f(values):
        plain, nested = {x for x in values}, {(x, ("a", None, x), ()) for x in values}
        return list(plain), list(nested)

    agrees(f, backend, values)


def edit_dict(script):
    table, seen = collections.OrderedDict(), []
    for k in range(len(script)):
        step, key = script[k, 0], int(script[k, 1])
        if step == 0:
            table[key] = k
        elif step == 1:
            seen.append(table.pop(key, -1))
        elif step == 2 and table:
            seen.extend(table.popitem(last=k % 2))
        elif step == 3 and key in table:
            table.move_to_end(key, last=k % 2)
        elif step == 4:
            seen.append(table.setdefault(key, k))
        elif step == 5:
            table.clear()
        seen.extend(table.values())
    return seen, list(table.items())


def test_order_of_a_dict_that_changes(backend):
    compiled = anfir.compile(edit_dict, backend=backend)
    for script in scripts([0] * 20 + [1, 2, 3, 4] * 8 + [5]):
        assert compiled(script) == edit_dict(script)


def test_equal_keys_of_different_types_are_one(backend):
    def f(n, x):
        table = {n: 0}
        for key in (
            x,
            n == 1,
            np.float32(x),
            Level.LOW,
            (n, x),
            Point(x, n),
            None,
            "1",
            -0.0 * x,
            0,
        ):
            table[key] = table.get(key, 0) + 1
        return table, 2**53 + n in {2.0**53 * x}, 2**70 in {2.0**70 * x}

    agrees(f, backend, 1, 1.0)
    agrees(f, backend, -1, -2.0)


def test_keys_that_python_hashes_meet_native_ones(backend):
    def f(half, x):
        table = {x: "float", (x, Boxed(x)): "pair"}
        table[complex(x)] = "complex"
        return table[half], (half, Boxed(0.5)) in table, len(table)

    agrees(f, backend, Fraction(1, 2), 0.5)


def test_frozen_dataclasses_as_keys(backend):
    @dataclass(frozen=True)
    class Tagged(Boxed):
        note: int = field(compare=False)

    def f(x):
        keys = [Boxed(v) for v in x] + [Tagged(x[0], k) for k in range(3)] + [(x[0],)]
        return list(set(keys)), Boxed(0.5) in dict.fromkeys(keys)

    agrees(f, backend, np.array([0.5, 2.0, 0.5, -1.0]))


def test_a_key_without_a_hash(backend):
    agrees(lambda n: {n: 1}[n, [n]], backend, 1)


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: (1, x), lambda x: Boxed(x), lambda x: complex(x)]
)
def test_a_second_nan_is_refused(jit, wrap):
    def f(x, y):
        return wrap(y) in {wrap(x), wrap(0.0)}

    compiled = jit(f)
    assert (compiled(math.nan, 0.0), compiled(1.0, math.nan)) == (True, False)
    with pytest.raises(anfir.CompileError, match="looking for NaN"):
        compiled(math.nan, math.nan)


def test_only_a_subscript_calls_the_factory(backend):
    def f(n):
        table = collections.defaultdict(list)
        table[n].append(1)
        table[n].append(2)
        return table, table.get(n + 1), table.pop(n + 1, 0), table.popitem()

    agrees(f, backend, 3)


def test_operands_that_are_only_sometimes_tables(backend):
    def f(n):
        other = {k: k for k in range(n)} if n > 2 else {"a": 1}
        table, members = {n: 0}, {n}
        table.update(other)
        members.update({n + 1} if n > 2 else [7, 8])
        return table, list(other.items()), members.isdisjoint({n} if n > 2 else [1]), members

    agrees(f, backend, 2)
    agrees(f, backend, 3)


def decaying_cache(x):
    cache, total = {}, 0.0
    for k in range(3 * len(x)):
        key = k * k % 5, k % 2
        cache[key] = np.sin(cache.get(key, 1.0) * x[k % len(x)])
        if len(cache) > 3:
            total += cache.pop(next(iter(cache))) ** 2
    return total + sum(k * value for k, value in enumerate(cache.values()))


def test_gradient_through_entries_that_come_and_go(backend):
    gradient_agrees(decaying_cache, normal(7), backend=backend)


def test_gradient_through_keys_and_arrays(backend):
    def f(x):
        table = {x[k]: x[: k + 1] * x[k] for k in range(len(x))}
        del table[x[1]]
        return sum(key * value.sum() for key, value in table.items())

    gradient_agrees(f, normal(4), backend=backend)


def test_deleted_entries_are_freed():
    def f(count):
        queue = {}
        for k in range(count):
            queue[k] = np.zeros(1000)
            if k >= 4:
                del queue[k - 4]
        return len(queue)

    compiled = anfir.compile(f, backend="numpy")
    compiled(10)
    tracemalloc.start()
    try:
        assert compiled(2000) == 4
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


def count_words(sequence, k):
    counts = collections.Counter()
    for i in range(-1, len(sequence)):
        word = sequence[i : i + k] + sequence[i]
        if word != "aa" and sequence[i] not in {"x", "y", "z"}:
            counts[word, len(word)] += ord(sequence[i])
    return counts


def test_slices_of_a_string_as_keys(backend):
    for k in (0, 1, 3):
        agrees(count_words, backend, "abcabxaaé€abc\U0001f600", k)
    agrees(count_words, backend, "", 1)


def test_native_keys_make_no_call_of_python():
    def f(sequence, x):
        return len(count_words(sequence, 2)) + len({(v, None) for v in x} - {Boxed(x[0])})

    calls = calls_of(ops.python, last_stage(f, "abcab", np.ones(3)))
    assert all(isinstance(call.operands[0].value, ops.layouts.Constant) for call in calls)


def test_order_of_a_large_set():
    def f(n):
        members = {k * k * 7919 for k in range(n)}
        return np.array(list(members))

    agrees(f, "native", 90_000)


def test_gradient_by_a_dict_with_a_computed_key(backend):
    def f(weights, sequence):
        return sum(weights[sequence[k]] ** k for k in range(len(sequence)))

    gradient = anfir.compile(anfir.grad(f), backend=backend)
    assert gradient({"a": 2.0, "b": 3.0}, "abba") == {"a": 12.0, "b": 7.0}
    with pytest.raises(KeyError, match="c"):
        gradient({"a": 2.0, "b": 3.0}, "abc")


def test_a_long_table_of_mixed_numbers_is_returned(backend):
    def f(x):
        return {(k, k % 2 == 0): (x[k], np.int8(k), 0.5 * k) for k in range(len(x))}, [
            (1j * k, None if k % 3 else k) for k in range(len(x))
        ]

    agrees(f, backend, normal(40).astype(np.float32))
