"""What has no native form runs in Python, with CPython's values and with each effect once."""

import collections
import contextlib
import copy
import dataclasses
import functools
import io
import itertools
import json
import math
import os
import pathlib
import queue
import random
import re
import statistics
import tempfile
import textwrap
import traceback
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from checks import normal
from conformance.compare import assert_same

import anfir

pytestmark = pytest.mark.filterwarnings("ignore::anfir.FallbackWarning")
CASES = {}


def case(*args):
    def register(fn):
        CASES[fn.__name__] = fn, args
        return fn

    return register


def observed(fn, args):
    args = copy.deepcopy(args)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = fn(*args)
    return result, args, printed.getvalue()


@functools.lru_cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case(normal(4), 10)
def a_cached_function(x, n):
    return sum(x[i % 4] * fibonacci(i) for i in range(n))


@case("a=1.5; b=2; c=-3e2")
def regular_expressions(text):
    total = 0.0
    for name, number in re.findall(r"(\w)=([^;]+)", text):
        print(name)
        total += float(number)
    return total


@case(3)
def fractions(n):
    total = Fraction(0)
    for k in range(1, n + 1):
        total += Fraction(1, k)
    return float(total), total.denominator, total > 1


@case(normal(5))
def results_change_their_type(x):
    total = 0
    for item in json.loads('[1, 2.5, null, "3", [4, 5], true, 1e30, {"a": 1}]'):
        print(type(item).__name__)
        if isinstance(item, int | float):
            total = total + item * x[0]
        elif item is not None:
            total = total + len(item)
    return total


@case(normal(3))
def writes_before_a_miss_happen_once(x):
    x += 1.0
    print(x[0])
    x *= json.loads("2.5")
    x[0] += json.loads("[1]")[0]
    return x.sum()


@case([1.0], {"calls": 0})
def changes_to_containers_before_a_miss_happen_once(log, state):
    log.append(2.0)
    state["calls"] += 1
    log.append(json.loads("2.5") * 2)
    state["calls"] += json.loads("10")


@case(np.random.default_rng(3))
def draws_before_a_miss_happen_once(rng):
    first = rng.normal(size=2)
    return first * json.loads("2.5") + rng.random(), rng.integers(10)


@case(5)
def the_standard_random_module(seed):
    generator = random.Random(seed)
    items = list(range(6))
    generator.shuffle(items)
    return [generator.gauss(0, 1) * item for item in items], generator.choice("abc")


@case(normal(6))
def python_writes_to_an_array(x):
    y = x * 2
    before = y[0]
    random.Random(1).shuffle(y)
    random.Random(2).shuffle(x)
    return before, y[0] * json.loads("2.0"), y, x + json.loads("1")


@case(normal(6))
def a_view_from_python_is_the_same_memory(x):
    y = x + 1
    windows = np.lib.stride_tricks.as_strided(y, (3, 2), (16, 8))
    windows[1, 0] = 7.0
    y[0] = json.loads("9.0")
    return y, windows[0, 0], windows.sum()


@case(normal(3))
def python_keeps_an_array(x):
    y, box = x * 2, queue.SimpleQueue()
    box.put(y)
    y += json.loads("1.0")
    box.get()[1] = json.loads("5.0")
    return y, y.sum()


@case(normal(3))
def python_keeps_a_list(x):
    items, box = [x[0]], queue.SimpleQueue()
    items.append(json.loads("1.5") * x[1])
    box.put(items)
    items.append(x[2])
    box.get().append(4.0)
    return items, len(items), sum(items)


@dataclasses.dataclass
class Settings:
    rate: float
    steps: int
    name: str = "run"

    def scaled(self, x):
        return self.rate * x

    @property
    def total(self):
        return self.rate * self.steps


@case(normal(3))
def an_object_is_handed_to_python(x):
    settings = Settings(x[0], 3)
    settings.steps += 1
    shown = dataclasses.asdict(settings)
    settings.rate *= 2
    return shown, settings.scaled(x), settings.total, settings


@case(Settings(0.5, 2))
def the_callers_object_is_changed_by_python(settings):
    before = settings.rate
    vars(settings).update(rate=3.0)
    return before, settings.rate * settings.steps


@case(normal(4))
def closures_are_handed_to_python(x):
    calls, seen = 0, []

    def key(i):
        nonlocal calls
        calls += 1
        seen.append(i)
        return x[i] * scale

    scale = -1.0
    best = next(itertools.dropwhile(lambda i: key(i) > 10, queue.deque(range(4), 9)))
    ranked = [k for k, _ in itertools.groupby(range(4), functools.cache(key))]
    return best, ranked, calls, seen


@case(6)
def a_recursive_closure_is_cached(n):
    @functools.cache
    def paths(a, b):
        return 1 if not a or not b else paths(a - 1, b) + paths(a, b - 1)

    return paths(n, n) * 1.5


def squares(n):
    for i in range(n):
        print("making", i)
        yield i * i


@case(4)
def a_generator_is_kept(n):
    stream = squares(n)
    first = next(stream)
    return first, next(stream) + 0.5, list(stream)


@case(normal(3))
def a_generator_expression_is_handed_over(x):
    return statistics.median(v * 2 for v in x), textwrap.fill(" ".join(f"{v:.1f}" for v in x), 5)


@case(normal(3))
def files(x):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "x.txt"
        with path.open("a") as file:
            for v in x:
                file.write(f"{v}\n")
        np.save(os.path.join(folder, "y.npy"), x * 2)
        json.dump({"n": len(x)}, open(os.path.join(folder, "n.json"), "w"))
        count = json.loads((path.parent / "n.json").read_text())["n"]
        return np.loadtxt(path) + np.load(path.parent / "y.npy") * count, path.read_text()


@case("nonsense")
def python_raises(text):
    try:
        return json.loads(text) + 1
    except ValueError as error:
        print("caught")
        return json.loads("2") * len(str(error))
    finally:
        print("done")


@case({5}, collections.deque([1.0]), collections.Counter("aab"), collections.defaultdict(list))
def the_callers_other_containers(seen, recent, counts, groups):
    for i in range(3):
        seen.add(i)
        recent.appendleft(recent[0] * 2)
        counts["b"] += i
        groups[i % 2].append(i)
    return len(seen), sum(recent), counts.most_common(1)


@case(np.array([(1, 2.0), (3, 4.0)], [("a", "i4"), ("b", "f8")]), np.array(["x", "y"]))
def arrays_with_no_native_form(records, names):
    records["b"] *= 2
    return records["a"] @ records["b"], names[1] + "z", (names == "x").sum()


@case(np.ma.array([1.0, 2.0, 4.0], mask=[0, 1, 0]), normal(3))
def a_masked_array(data, x):
    return (data * x).mean(), np.mean(data), np.sum(x + data), data.filled(0.0) @ x


@case(np.frombuffer(b"\0" + normal(9).tobytes(), offset=1), np.ones(3, np.float16))
def unaligned_and_half_precision(x, halves):
    return x @ x, halves.sum() * 2


@case([(1, 2.0), (3, 4.0), (5, 6.0)], 2)
def any_number_of_arguments(pairs, n):
    chosen = [pair for pair in pairs if pair[0] >= n]
    firsts, seconds = zip(*chosen, strict=True)
    print(*range(n), sep="-")
    return np.dot(firsts, seconds), dict(**json.loads('{"a": 1}'), b=2)


def affine(x, slope=1.0, offset=0.0):
    return slope * x + offset


@case(normal(3))
def keywords_from_python(x):
    return affine(x, **json.loads('{"slope": 2.0, "offset": 1}'))


def grown(x, n):
    for _ in range(n):
        x = np.stack([x, x])
    return x


@case(normal(2), 2)
def a_helper_runs_in_python(x, n):
    return grown(x + 1, n).sum(axis=0) * 2


def strictly_divided(a, b):
    try:
        with np.errstate(divide="raise"):
            return a / b
    except FloatingPointError:
        return -a


@case(normal(2))
def a_helper_changes_how_numpy_behaves(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return strictly_divided(x, np.zeros(2)) + strictly_divided(x, x)


@case(normal(2), 3)
def a_refusal_waits_for_its_branch(x, n):
    if n > 5:
        return locals()
    return x * n


class Tree:
    def __init__(self, value):
        self.value, self.children = value, []

    def total(self):
        return self.value + sum(child.total() for child in self.children)


@case(5)
def objects_hold_their_own_kind(n):
    nodes = [Tree(0.5)]
    for i in range(1, n):
        nodes.append(Tree(i * 1.5))
        nodes[i // 2].children.append(nodes[i])
    return nodes[0].total()


@case(normal(3))
def keywords_that_we_lack(x):
    padded = np.pad(x, 1, mode="linear_ramp")
    return padded * 2, np.quantile(x, 0.3, method="hazen"), x.tobytes()[:3], math.comb(70, 35) % 7


@case()
def a_nameless_result_is_used_twice():
    series = pd.Series([1.0, 2.0, 3.0, 4.0])
    series[series > 2] += series.mean() * 2
    return series.tolist()


@case([0])
def a_list_is_changed_by_python_and_then_by_us(items):
    items += json.loads("[1]")
    items.append(json.loads("2") * 2)
    return len(items) * json.loads("1.5")


@case(normal(3))
def a_table_keeps_an_array_that_we_write(x):
    u = x * 1.0
    series = pd.Series(u, copy=False)
    u += json.loads("1")
    u[0] = 5.0
    return series.iloc[0] * 2, {"u": u}


@case(np.zeros(2))
def python_is_asked_about_a_held_index(x):
    np.add.at(x, pd.Series([0, 0, 1]), 1.0)
    x[pd.Series([1.0, 3.0]) > 2] *= 2


@case()
def the_handled_exception_is_current():
    try:
        json.loads("{")
    except ValueError:
        return traceback.format_exc().splitlines()[-1]


@case(3)
def an_object_array_holds_our_dicts(n):
    rows = [{"n": n}, {"n": 0}]
    np.roll(rows, 1)[1]["n"] *= 2
    return rows


@case([1.0, 2.0])
def a_strict_zip_of_iterators(values):
    words = (found[0] for found in re.finditer(r"\w", "a b"))
    counted = zip(enumerate(values), values, strict=True)
    return dict(zip(words, values, strict=True)), list(
        zip(io.StringIO("a\nb"), counted, strict=True)
    )


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_cpython(name, jit):
    fn, args = CASES[name]
    compiled, wanted = jit(fn), observed(fn, args)
    for _ in range(2):
        found = observed(compiled, args)
        assert_same(found[::2], wanted[::2], 1e-12)
        assert repr(found[1]).count("0x") or repr(found[1]) == repr(wanted[1])


def test_gradient_with_the_fields_of_a_packed_table():
    table = np.array([("a", 1.0), ("b", 2.0), ("a", 4.0)], [("site", "U1"), ("level", float)])

    def loss(gain, table):
        return np.sum((table["level"] * gain)[table["site"] == "a"] ** 2)

    assert not table["level"].flags.aligned
    assert anfir.value_and_grad(loss)(3.0, table) == (153.0, 102.0)
