"""The Python language: statements, expressions, containers, functions and objects."""

import functools
import itertools
import math
import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from conformance.spec import case, scenario

# Control flow


@case(lambda r: (-2.0,), lambda r: (0.4,), lambda r: (1.5,), lambda r: (7.0,), wrt=(0,))
def elif_ladder_with_early_returns(x):
    if x < -1:
        return 2.0
    elif x < 1:
        y = x**3
    elif x < 5:
        return math.log(x)
    else:
        y = 1 / (x + 1)
    return y * x


@case(lambda r: (r.normal(size=12), 1.0), lambda r: (r.normal(size=12), 99.0), wrt=(0,))
def break_and_continue(x, limit):
    total = 0.0
    for v in x:
        if v < 0:
            continue
        total = total * 1.1 + v
        if total > limit:
            break
    return total**2


@case(lambda r: (r.normal(size=(4, 5)), 1.0), lambda r: (r.normal(size=(4, 5)), 9.0), wrt=(0,))
def return_from_nested_loops(a, level):
    seen = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > level:
                return seen * a[i, j]
            seen += a[i, j] ** 2
    return -seen


@case(lambda r: (30,), lambda r: (2,))
def for_else_runs_unless_broken(n):
    primes = []
    for candidate in range(2, n):
        for p in primes:
            if candidate % p == 0:
                break
        else:
            primes.append(candidate)
    return primes


@case(lambda r: (0.5, 200), lambda r: (0.5, 3), lambda r: (0.5, 0))
def while_else_reports_no_convergence(x, budget):
    while budget > 0:
        x, last = math.cos(x), x
        budget -= 1
        if abs(x - last) < 1e-8:
            break
    else:
        return x, "gave up"
    return x, "converged"


@case(lambda r: (0.7,), lambda r: (-3.0,), wrt=(0,))
def while_true_with_a_break(x):
    term, total, k = 1.0, 0.0, 0
    while True:
        total += term
        k += 1
        term *= x / k
        if abs(term) < 1e-17:
            break
    return total


@case(lambda r: (1, 8, 3), lambda r: (9, -4, -5), lambda r: (5, 5, 1), lambda r: (0, 3, -1))
def loop_variable_after_the_loop(start, stop, step):
    i, trips = -100, 0
    for i in range(start, stop, step):
        trips += 1
    return i, trips


@case(lambda r: (4,))
def assigning_to_the_loop_variable_or_bound_changes_nothing(n):
    total = 0
    for i in range(n):
        i *= 10
        n += 1
        total += i
    return total, i, n


@case(lambda r: (np.arange(3.0),), lambda r: (np.zeros(0),), raises=True)
def unbound_after_a_loop_of_no_trips(x):
    for v in x:
        last = v * 2
    return last


@case(lambda r: (2.0,), lambda r: (-2.0,), lambda r: (0.0,), raises=True, wrt=(0,))
def unbound_when_no_branch_assigns(x):
    if x > 0:
        y = x * x
    elif x < 0:
        y = -x
    return y


@case(lambda r: (0.3, 0.8, 4), lambda r: (0.3, 0.8, 5), lambda r: (0.3, 0.8, 0), wrt=(0, 1))
def loop_rotates_its_variables(a, b, n):
    c = a * b
    for _ in range(n):
        a, b, c = b, c, a
    return a + 10 * b * b + 100 * c**3


@case(lambda r: (0, 1.5), lambda r: (2, 1.5), lambda r: (7, 1.5), lambda r: (-7, 1.5), wrt=(1,))
def match_on_literals_with_a_guard(kind, x):
    match kind:
        case 0:
            return x
        case 1 | 2:
            return x * x
        case k if k > 2:
            return x / k
        case _:
            return -x


@case(lambda r: ((),), lambda r: ((2.0,),), lambda r: ((2.0, 3.0, 4.0),), lambda r: ({"r": 2.0},))
def match_on_structure(shape):
    match shape:
        case (side,):
            return side * side
        case (first, *others):
            return first * sum(others)
        case {"r": radius}:
            return math.pi * radius**2
    return None


@case(lambda r: (4.0,), lambda r: (-1.0,), lambda r: (1e9,), raises=True, wrt=(0,))
def assert_and_raise(x):
    assert x < 1e6, "too large"
    if x < 0:
        raise ValueError(f"negative: {x}")
    return math.sqrt(x)


@case(lambda r: (1.0, 4.0), lambda r: (1.0, 0.0))
def try_except_finally(a, b):
    try:
        q = a / b
    except ZeroDivisionError:
        q = math.inf
    finally:
        print("tried")
    return q


@case(lambda r: (np.array([2.0, 0.0, -1.0]),))
def with_errstate_around_a_division(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        y = np.log(x) / x
    return y


# Expressions


@case(lambda r: (np.array([3.0, 1.0, -2.0]),), lambda r: (np.ones(4),), lambda r: (np.ones(0),))
def short_circuit_guards_an_index(x):
    i = 0
    while i < len(x) and x[i] > 0:
        i += 1
    return i, len(x) == 0 or x[0] > 2


@case(lambda r: (0.0, 2.5, 0), lambda r: (1.5, 0.0, 3), lambda r: (math.nan, 2.0, -1))
def and_or_give_an_operand(a, b, n):
    return a or b, a and b, n or 7, n and 7, not a, not n


def noisy(label, value):
    print(label)
    return value


@case(lambda r: (1, 2, 3), lambda r: (2, 1, 3), lambda r: (1, 3, 3))
def chained_comparison_evaluates_each_part_at_most_once(a, b, c):
    inside = noisy("a", a) < noisy("b", b) < noisy("c", c)
    return inside, a != b != c, a < b == c


@case(lambda r: (np.zeros(3), 2.0))
def operands_are_evaluated_in_source_order(x, v):
    x[noisy("target", 1)] = noisy("value", v)
    x[noisy("once", 2)] += noisy("left", v) - noisy("right", 1.0)
    return max(noisy("first", v), noisy("second", 0.0))


@case(lambda r: (3.0, 2.0), lambda r: (3.0, 0.0), wrt=(0,))
def conditional_expression_skips_the_other_side(a, b):
    ratio = a / b if b != 0 else a * a
    return ratio + (1.0 if ratio > 100 else a if ratio > 5 else -a)


@case(lambda r: (r.normal(size=6),), wrt=(0,))
def walrus_in_a_loop_test_and_a_comprehension(x):
    while (size := np.abs(x).sum()) > 1:
        x = x / 2
    kept = [y for v in x if (y := v * size) > 0]
    return sum(kept) + y


@case(lambda r: (r.normal(size=5), ((1.0, 2.0), 3.0)), wrt=(0, 1))
def starred_nested_and_chained_assignment(x, nested):
    head, *middle, tail = x
    (a, b), c = nested
    low = high = a * head
    high += b * tail
    scale: float = c * len(middle)
    del a, b
    return low * high + scale * middle[1]


@case(lambda r: (np.ones(2),), lambda r: (np.ones(3),), lambda r: (np.ones(1),), raises=True)
def unpacking_checks_the_length(point):
    x, y = point
    return x + y


@case(lambda r: (45, 3), lambda r: (-45, 2))
def every_augmented_and_bitwise_operator(n, k):
    n <<= k
    n ^= 0b1010
    n |= 1
    n //= k
    n >>= 1
    n **= 2
    n %= 1000
    n &= ~k
    return n, -n, +n, n.bit_length(), True + True, (n > 3) * 2.5


@case(lambda r: (np.arange(3.0), None), lambda r: (np.arange(3.0), r.random(3)), wrt=(0,))
def none_stands_for_a_missing_argument(x, weights):
    if weights is None:
        weights = np.ones_like(x)
    return np.sum(weights * x**2) / weights.sum()


@case(lambda r: (r.normal(size=7), 0.0), lambda r: (r.normal(size=7), 9.0))
def none_until_something_is_found(x, floor):
    best = None
    for v in x:
        if v > floor and (best is None or v < best):
            best = v
    return best


@case(lambda r: (2.0, "sum"), lambda r: ([1.0, 2.0], "mean"), lambda r: (np.ones((2, 3)), "mean"))
def dispatch_on_isinstance_and_a_string(x, how):
    if isinstance(x, (int, float)):
        x = [x]
    if not isinstance(x, np.ndarray):
        x = np.array(x)
    if how in ("mean", "average"):
        return x.mean(axis=0)
    return x.sum()


@case(lambda r: (3, 0.1, np.array([1.5, -2.0])))
def f_strings_and_print_options(n, x, a):
    for i in range(n):
        print(f"step {i:>3d}/{n}: {x * i:.3f} {x * i:9.2e} {x * i}", i > 0, sep=" | ", end=";\n")
    print(a, a[0], a.shape, None, f"{n=}", "%d of %.1f" % (n, x), f"{n:+}")
    return "done in " + str(n)


# Containers


@case(lambda r: (0.4, 6), lambda r: (0.4, 0), wrt=(0,))
def list_grows_in_a_loop(x, n):
    path = [x]
    for _ in range(n):
        path.append(3.2 * path[-1] * (1 - path[-1]))
    return np.sum(np.array(path) ** 2)


@case(lambda r: (5,), lambda r: (2,))
def list_methods_and_slices(n):
    items = list(range(n)) + [7] * 2
    items.insert(1, items.pop())
    items.extend([9, -3])
    items[:2] = items[1:3]
    del items[2]
    items.reverse()
    return items, items[::-2], sorted(items), items.index(7), items.count(7), 4 in items


@case(lambda r: (r.normal(size=(3, 4)), 0.0), lambda r: (r.normal(size=(3, 4)), 9.0), wrt=(0,))
def comprehensions_nest_filter_and_keep_their_variable(a, cut):
    v = a[0, 0]
    large = [v * v for row in a for v in row if v > cut]
    table = [[a[i, j] * j for j in range(i + 1)] for i in range(len(a))]
    return v + sum(large) + table[2][1]


@case(lambda r: (r.normal(size=5), r.normal(size=7)), wrt=(0, 1))
def generator_expressions_with_zip_enumerate_reversed(x, y):
    dot = sum(a * b for a, b in zip(x, y))
    peak = max(i * v for i, v in enumerate(reversed(y), start=1))
    return dot * peak + math.prod(1 + v * v for v in x)


@case(lambda r: (np.array([1.0, -1.0, 2.0]),), lambda r: (np.zeros(0),))
def any_all_and_next_stop_early(x):
    found = any(noisy("any", v) < 0 for v in x)
    every = all(noisy("all", v) > 0 for v in x)
    return found, every, next((i for i, v in enumerate(x) if v > 1), -1)


@case(lambda r: ({"w": r.normal(size=3), "b": 0.5}, r.normal(size=3)), wrt=(0, 1))
def dict_of_parameters(params, x):
    halved = {name: value / 2 for name, value in params.items()}
    merged = {"gain": 3.0, **halved}
    penalty = sum(np.sum(v**2) for v in params.values())
    return merged["gain"] * np.tanh(merged["w"] @ x + merged.get("b", 0.0)) + penalty


@case(lambda r: (r.integers(0, 6, 20), 3), lambda r: (r.integers(0, 6, 20), 8), raises=True)
def dict_and_set_with_keys_from_the_data(labels, wanted):
    counts, repeated = {}, set()
    for label in labels:
        if label in counts:
            repeated.add(int(label))
        counts[int(label)] = counts.get(label, 0) + 1
    return counts, sorted(repeated), counts[wanted]


@case(lambda r: ((2.0, 3.0, 5.0), 1), lambda r: ((2.0, 3.0, 5.0), -1), wrt=(0,))
def tuples_index_join_and_compare(t, i):
    longer = (*t[1:], t[i] ** 2) + t[:1]
    smaller = min((t[1], 0), (t[0], 1))
    return longer[i] * longer[2] + smaller[0] * len(longer)


@case(lambda r: (r.normal(size=6),), wrt=(0,))
def key_functions_map_and_filter(x):
    by_size = sorted(x, key=abs, reverse=True)
    nearest = min(range(len(x)), key=lambda i: abs(x[i] - 0.5))
    squares = list(map(lambda v: v * v, filter(lambda v: v > 0, x)))
    return by_size[0] - 2 * by_size[1] + x[nearest] * sum(squares)


@case(lambda r: (r.normal(size=4), 0.7), wrt=(0, 1))
def functools_itertools_and_operator(x, k):
    scaled = functools.partial(operator.mul, k)
    pairs = sum(x[i] * x[j] for i, j in itertools.combinations(range(len(x)), 2))
    grid = sum(a - b * b for a, b in itertools.product(x, x))
    return functools.reduce(lambda acc, v: scaled(acc) + v, x, pairs) + grid


def halvings(x):
    while x > 1:
        yield x
        x /= 2


@case(lambda r: (20.0,), lambda r: (0.5,), wrt=(0,))
def generator_function(x):
    total = 0.0
    for v in halvings(x):
        total += v * v
    return total


# Functions


def blend(a, /, b=2.0, *rest, gain=1.0, shift, **extra):
    return gain * (a * b + sum(rest)) + shift + extra.get("bonus", 0.0)


@case(lambda r: (0.3, 1.7), wrt=(0, 1))
def every_way_to_pass_an_argument(x, y):
    more, options = (x, y, x * y), {"gain": y, "bonus": x}
    return blend(x, shift=y) * blend(y, *more, shift=0.0, **options) + blend(x, shift=1.0, b=y)


@scenario()
def called_with_keywords_defaults_and_stars(jit):
    @jit
    def f(x, scale=2.0, *more, offset=0.0, **named):
        return x * scale + offset + sum(more) + 100 * len(named)

    return f(1.0), f(1.0, 3.0), f(scale=5.0, x=2.0), f(1.0, 2.0, 3.0, 4.0, offset=0.5, extra=1)


@case(lambda r: (1.5,), wrt=(0,))
def closures_bind_late_and_defaults_early(x):
    late = [lambda: x**k for k in range(3)]
    early = [lambda k=k, x=x: x**k for k in range(3)]
    x = x + 1
    return sum(f() for f in late) + 100 * sum(f() for f in early)


@case(lambda r: (r.normal(size=5),), wrt=(0,))
def nonlocal_is_shared_with_the_enclosing_function(x):
    level = 0.0

    def feed(v):
        nonlocal level
        level = 0.5 * level + math.sin(v + level)

    for v in x:
        feed(v)
        level *= 1.5
    return level


@case(lambda r: (0.6, 2.0), lambda r: (-0.6, 2.0), wrt=(0, 1))
def function_chosen_at_run_time(x, a):
    f = math.sin if x > 0 else lambda v: a * v * v
    steps = (f, math.exp, lambda v: v / a)
    for step in steps:
        x = step(x)
    return x


def ping(x, n):
    return x if n == 0 else pong(math.sin(x) + 0.5, n - 1)


def pong(x, n):
    return -x if n == 0 else ping(x * 1.01, n - 1)


@case(lambda r: (0.4, 5), lambda r: (0.4, 600), wrt=(0,))
def mutual_recursion_hundreds_deep(x, n):
    return x * ping(x, n)


@case(lambda r: (r.normal(size=11), 0.9), lambda r: (r.normal(size=1), 0.9), wrt=(0, 1))
def recursive_closure_over_shrinking_slices(x, w):
    def fold(part):
        if len(part) == 1:
            return part[0]
        middle = len(part) // 2
        return np.tanh(w * fold(part[:middle]) + fold(part[middle:]))

    return fold(x)


@case(lambda r: (10,), lambda r: (-1,), raises=True)
def runaway_recursion_raises(n):
    if n == 0:
        return 0
    return 1 + runaway_recursion_raises(n - 1)


def doubled(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return 2 * fn(*args, **kwargs)

    return wrapper


@case(lambda r: (0.8,), wrt=(0,))
@doubled
def the_wrapper_of_a_decorator_is_what_runs(x):
    return math.cos(x) * x


@scenario()
def lambdas_on_one_line_are_told_apart(jit):
    up, down, outer = lambda x: x + 1.0, lambda x: x - 1.0, lambda x: (lambda x: x * 3.0)(x) + x
    return jit(down)(5.0), jit(up)(5.0), jit(outer)(5.0)


@case(lambda r: (np.array([1.0, -4.0]),), wrt=(0,))
def locals_shadow_builtins_and_modules(x):
    from math import exp as abs

    sum, math = x.sum(), x[0]
    return abs(sum) * math


# Objects


class Spring(NamedTuple):
    stiffness: float
    rest: np.ndarray

    def energy(self, x):
        return 0.5 * self.stiffness * np.sum((x - self.rest) ** 2)


@case(lambda r: (Spring(2.0, r.normal(size=3)), r.normal(size=3)), wrt=(0, 1))
def namedtuple_fields_and_methods(spring, x):
    k, rest = spring
    softer = spring._replace(stiffness=k / 3)
    return spring.energy(x) + softer.energy(-x) + Spring(rest=x, stiffness=spring[0]).energy(rest)


@dataclass(frozen=True)
class Vec:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y)

    @property
    def length(self):
        return math.hypot(self.x, self.y)


@case(lambda r: (Vec(1.0, 2.0), Vec(0.5, -1.0), 4), wrt=(0, 1))
def dataclass_with_operators_carried_through_a_loop(position, velocity, steps):
    for _ in range(steps):
        position = position + 0.1 * velocity
        velocity = replace(velocity, y=velocity.y - position.length)
    return (position + Vec(1.0)).length


@case(lambda r: (1.0, r.normal(size=2)))
def returns_nested_containers_and_objects(a, x):
    report = {"point": Vec(a, 2 * a), "springs": [Spring(a, x + 1)], "ok": a > 0, "note": None}
    return report, (), "label"


class Layer:
    gain = 1.5

    def __init__(self, w):
        self.w = w

    def __call__(self, x):
        return self.gain * self.squash(self.w @ x)

    @staticmethod
    def squash(v):
        return np.tanh(v)


class Residual(Layer):
    gain = 0.5

    def __call__(self, x):
        return x + super().__call__(x)


@case(
    lambda r: ([Layer(r.normal(size=(3, 3))), Residual(r.normal(size=(3, 3)))], r.normal(size=3)),
    lambda r: ([Residual(r.normal(size=(3, 3)))], r.normal(size=3)),
    wrt=(0, 1),
)
def plain_objects_with_inheritance(layers, x):
    for layer in layers:
        x = layer(x)
    return Layer(x)(x)
