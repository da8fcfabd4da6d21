"""A gradient passes beside Python, and is refused where it would have to pass through."""

import dataclasses
import functools
import io
import json
import queue

import numpy as np
import pandas as pd
import pytest
from checks import gradient_agrees, normal
from scipy.interpolate import BarycentricInterpolator, KroghInterpolator
from scipy.spatial import distance
from tqdm import tqdm

import anfir

pytestmark = pytest.mark.filterwarnings("ignore::anfir.FallbackWarning")
TABLE = pd.DataFrame({"id": [1, 1, 2, 2], "t": [0.1, 0.2, 0.3, 0.4], "y": [1.0, 0.8, np.nan, 0.5]})
CURVE = KroghInterpolator(np.arange(4.0), [0.0, 1.0, 0.5, 2.0])


@functools.cache
def weights(n):
    return np.linspace(0, 1, n)


def by_groups(x):
    total = 0.0
    for subject, rows in TABLE.dropna().groupby("id"):
        total += np.sum((x[subject] * rows["t"].to_numpy() - rows["y"].values) ** 2)
    return total


def by_rows(x):
    return sum(x[int(row.id)] ** 2 * row.t for row in TABLE.itertuples())


def with_a_bar(x):
    total, bar = 0.0, tqdm(range(3), file=io.StringIO())
    for i in bar:
        total += np.sin(x[i]) * CURVE(0.5 * i) * TABLE["t"].iloc[i]
        bar.set_postfix(loss=total)
        bar.set_description(f"{total:.2f}")
    return total


def with_settings(x):
    settings = json.loads('{"axis": 0, "scale": 2.5, "kind": "squares"}')
    y = np.stack([x, 2 * x]).sum(axis=settings["axis"]) * settings["scale"]
    return (y @ y if settings["kind"] == "squares" else y.sum()) + weights(len(x)) @ x


def shown_afterwards(x):
    total = np.sum(x**2) * json.loads("1.5")
    queue.SimpleQueue().put(total)
    return total


def untaken(x):
    if x[0] > 100:
        return float(CURVE(x[0]))
    return x @ x


def zipped_with_a_column(x):
    return sum(a * a * b for a, b in zip(x, TABLE["t"], strict=False))


@pytest.mark.parametrize(
    "fn",
    [
        by_groups,
        by_rows,
        with_a_bar,
        with_settings,
        shown_afterwards,
        untaken,
        zipped_with_a_column,
    ],
)
def test_python_beside_the_gradient(fn, backend):
    gradient_agrees(fn, normal(3), backend=backend)


def test_looking_at_a_value_does_not_cost_its_gradient(backend):
    def fn(x):
        is_sorted = np.shares_memory(x, x[:1]) and np.lexsort((x, x))[0] >= 0
        return x @ x * np.quantile(np.arange(4), 0.3, method="hazen") * is_sorted

    gradient_agrees(fn, normal(3), backend=backend)


STORE = queue.SimpleQueue()


def through_a_call(x):
    return CURVE(x).sum()


def through_a_store(x):
    STORE.put(x[0] * 2)
    return STORE.get() * x[1]


def through_a_later_trip(x):
    total, box = 0.0, queue.SimpleQueue()
    box.put(1.0)
    for i in range(3):
        total += box.get()
        box.put(x[i])
    return total + x[0]


def through_text(x):
    return json.loads(f"{x[0]}") * x[1]


def through_an_object(x):
    return BarycentricInterpolator(np.arange(3.0), x)(0.5) + x[0]


def through_a_closure(x):
    return functools.cache(lambda i: x[i] * 2)(1) + x[0]


def through_a_bar(x):
    return sum(v for v in tqdm(x * 2, file=io.StringIO())) + x[0]


def through_a_file(x):
    print(x[0], file=(file := io.StringIO()))
    return float(file.getvalue()) * x[1]


WEIGHTS = np.zeros(2)
PEEK = functools.lru_cache(0)(lambda: WEIGHTS[0] * 2)


def through_a_shared_array(x):
    WEIGHTS[0] = x[0]
    return PEEK() * x[1]


def through_a_callback(x):
    anfir.callback(STORE.put, x[0], like=None)
    return anfir.callback(STORE.get, like=0.0) * x[1]


@pytest.mark.parametrize(
    "fn",
    [
        *(through_a_call, through_a_store, through_a_later_trip, through_text),
        *(through_an_object, through_a_closure, through_a_callback),
        *(through_a_bar, through_a_file, through_a_shared_array),
    ],
)
def test_no_gradient_is_lost(fn):
    with pytest.raises(anfir.CompileError, match="gradient would have to pass through"):
        anfir.compile(anfir.grad(fn), backend="numpy")(normal(3))
    with pytest.raises(anfir.CompileError, match="gradient would have to pass through"):
        anfir.jvp(anfir.compile(fn, backend="numpy"), (normal(3),), (normal(3),))
    while not STORE.empty():
        STORE.get()


@dataclasses.dataclass
class Model:
    rate: float


def test_python_may_not_read_a_differentiated_object_by_another_route():
    model = Model(2.0)

    @functools.cache
    def peek(_):
        return model.rate

    with pytest.raises(anfir.CompileError, match="gradient would have to pass through"):
        anfir.grad(lambda m: m.rate * peek(0))(model)


def test_a_write_by_python_is_refused():
    def direct(x):
        y = x * 2
        functools.cache(lambda: y.fill(1.0))()
        return y[0]

    with pytest.raises(anfir.CompileError, match="Python wrote to an array"):
        anfir.grad(direct)(normal(3))


def test_an_auxiliary_result_may_come_from_python():
    gradient, shown = anfir.grad(lambda x: (x @ x, CURVE(x[0])), has_aux=True)(np.ones(2))
    np.testing.assert_array_equal(gradient, [2, 2])
    assert shown == 1


@pytest.mark.parametrize("params", [{"w": 1.0}, Model(1.0)], ids=["dict", "object"])
def test_training_with_parameters_that_python_shares(params, jit):
    is_dict, saved = isinstance(params, dict), []
    params = dict(params) if is_dict else dataclasses.replace(params)

    def rate(p):
        return p["w"] if isinstance(p, dict) else p.rate

    def train(p):
        for _ in range(3):
            slope = rate(anfir.grad(lambda q: rate(q) ** 2)(p))
            if isinstance(p, dict):
                p["w"] -= 0.25 * slope
            else:
                p.rate -= 0.25 * slope
            anfir.callback(lambda q: saved.append(rate(q)), p, like=None)

    jit(train)(params)
    assert saved == [0.5, 0.25, 0.125] and rate(params) == 0.125


def test_the_other_transforms(backend):
    def pure(x):
        return np.sin(x) * TABLE["t"].to_numpy()[:3] * json.loads("1")

    x, t = normal(3), TABLE["t"].to_numpy()[:3]
    compiled = anfir.compile(pure, backend=backend)
    np.testing.assert_allclose(anfir.jacobian(compiled)(x), np.diag(np.cos(x) * t))
    np.testing.assert_allclose(anfir.vjp(compiled, x)[1](np.ones(3))[0], np.cos(x) * t)
    np.testing.assert_allclose(anfir.vmap(compiled)(np.stack([x, x]))[1], pure(x))
    second = anfir.compile(
        anfir.hessian(lambda x: anfir.checkpoint(pure)(x).sum()), backend=backend
    )
    np.testing.assert_allclose(second(x), np.diag(-np.sin(x) * t))


def test_a_result_that_python_holds_is_no_constant():
    with pytest.raises(anfir.CompileError):
        anfir.jvp(lambda x: json.loads(f"[{x}]"), (1.0,), (1.0,))


def test_scipys_own_python_is_compiled_for_a_gradient(backend):
    gradient_agrees(
        lambda x: distance.mahalanobis(x, x[::-1], np.eye(3)), normal(3), backend=backend
    )
