"""Whole programs from different fields, and each kind of fault that they have shown."""

import copy
import dataclasses
import functools
import logging
import sys
import types
import warnings
from collections import OrderedDict

import numpy as np
import pytest
from checks import normal, same_as_cpython
from exact import agrees
from scipy import stats

import anfir
from programs import epidemic, rates, truss


@pytest.mark.parametrize("program", [epidemic, rates, truss], ids=lambda each: each.__name__)
def test_value_and_gradient(program, unverified):
    x, step = program.start(), 1e-6 * normal(len(program.start()))
    value, gradient = anfir.value_and_grad(program.loss)(x)
    assert value == pytest.approx(program.loss(x), rel=1e-11)
    change = program.loss(x + step) - program.loss(x - step)
    assert 2 * gradient @ step == pytest.approx(change, rel=1e-6)


def refusal(function, *args):
    with pytest.raises(anfir.CompileError) as caught:
        anfir.compile(function, backend="numpy")(*args)
    return str(caught.value)


def test_walking_flat_sees_writes_and_is_in_c_order(backend):
    def f(a):
        seen = []
        for k, x in enumerate(a.flat):
            a.flat[(k + 1) % len(a.flat)] += x
            seen.append(x)
        return seen, sum(a.T.flat), [x * y for x, y in zip(a.flat, seen)]

    agrees(f, backend, normal(3, 2).T)


def test_a_kept_flat_can_be_indexed_but_not_walked():
    def indexed(a):
        cells = a.flat
        return cells[0] + cells[3]

    def twice(a):
        cells = a.flat
        return sum(cells) + sum(cells)

    def held(a):
        box = [a.flat]
        return sum(box[0]) + sum(box[0])

    agrees(indexed, "numpy", normal(2, 2))
    for function in (twice, held):
        assert "using it more than once" in refusal(function, normal(2, 2))


@pytest.mark.parametrize("dtype", [float, complex])
def test_like_another_with_a_shape_or_an_order(dtype):
    def f(a):
        other_rank, same_rank = np.ones_like(a, shape=(2, 3, 4)), np.zeros_like(a, shape=(4, 5))
        return other_rank, same_rank, np.full_like(a, 2, order="C"), np.size(a, 0)

    agrees(f, "numpy", np.ones((2, 3), dtype, "F"))


def test_choose():
    def f(index, a):
        return np.choose(index, (a, 2)), index.choose([1, a], mode="clip"), np.choose(1, [a[0], 5])

    for index in ([[1], [0]], [[2], [0]], [[0], [-1]], [[True], [False]]):
        agrees(f, "numpy", np.array(index), normal(3).astype(np.float32))


def test_an_extent_of_one_survives_a_choice_of_types(backend):
    def f(a, b):
        v = np.zeros(2)
        if b[0] > 0:
            v = b
        return np.reshape(v[0], (1, 1, 1)) + a.transpose(1, 2, 0)

    for sign in (1, -1):
        agrees(f, backend, np.ones((2, 2, 2), np.float32), np.full(2, sign, np.float32))


def test_ufuncs_with_two_outputs_keep_the_order():
    def f(a):
        return np.frexp(a), np.modf(a)

    for a in (normal(3, 2).T, normal(2, 3, 4).transpose(1, 2, 0), normal(3, 1, 2).T):
        agrees(f, "numpy", a)


@dataclasses.dataclass(frozen=True)
class Disc:
    radius: float

    @functools.cached_property
    def area(self):
        print("computed")
        return np.pi * self.radius**2


def test_a_cached_property_is_computed_once(jit, capsys):
    disc, twice = Disc(2.0), jit(lambda disc: disc.area + disc.area)
    assert twice(disc) == twice(disc) == 2 * disc.area == 8 * np.pi
    assert capsys.readouterr().out == "computed\n"


def test_copies(backend):
    def f(state):
        deep, shallow = copy.deepcopy(state), copy.copy(state["disc"])
        deep["history"].append(1.0)
        deep["pair"][0][:] = 0
        return deep, shallow.radius

    state = {"history": [0.5], "pair": (normal(2), normal(3)), "disc": Disc(1.0)}
    same_as_cpython(f, state, backend=backend)
    assert "share memory" in refusal(lambda x: copy.deepcopy(x), [normal(2)] * 2)


def test_ordered_dict():
    def f(x):
        entries = OrderedDict([("a", x)], b=2.0)
        entries["c"] = entries.pop("a") + entries.get("z", 1)
        return entries, list(entries.items()), dict(entries)

    agrees(f, "numpy", 1.0)
    assert "comparing" in refusal(lambda: {"a": 1} == OrderedDict(a=1))


def test_logs_and_warnings_happen_once_under_a_gradient(caplog):
    log = logging.getLogger("model")

    def f(x):
        log.info("at %.1f", x)
        log.debug("unseen")
        logging.getLogger("model").error("worse")
        logging.warning("root")
        warnings.warn(f"large: {x}", RuntimeWarning)
        return x * x

    with caplog.at_level(logging.INFO), pytest.warns(RuntimeWarning, match="large: 3.0"):
        assert anfir.grad(f)(3.0) == 6.0
    assert caplog.messages == ["at 3.0", "worse", "root"]


def test_frozen_distributions():
    def f(given, x):
        made = stats.gamma(2.0, scale=x)
        return given.logpdf(x), given.ppf(0.3), made.cdf(1.0), made.mean(), given

    for given in (stats.norm(1, scale=2.0), stats.norm(3, scale=1.0), stats.t(3)):
        *found, same = anfir.compile(f, backend="numpy")(given, 0.7)
        assert same is given and found == pytest.approx(f(given, 0.7)[:-1])
    assert "`scipy.stats.norm.rvs` is not" in refusal(lambda: stats.norm(0, 1).rvs())


@pytest.mark.parametrize(
    "name", "t cauchy laplace uniform expon gamma chi2 lognorm beta poisson binom nbinom".split()
)
@pytest.mark.filterwarnings("ignore")
def test_densities_at_their_edges(name):
    family = getattr(stats, name)
    method = family.logpmf if hasattr(family, "pmf") else family.logpdf
    x = np.array([-np.inf, -1, 0, 0.4, 1, 3, np.nan])
    shapes = np.array([-1, 0, 0.5, 1, 4, np.nan])
    args = [x, shapes[:, None], shapes[:, None, None]][: 1 + family.numargs]
    found = anfir.compile(lambda *args: method(*args), backend="numpy")(*args)
    np.testing.assert_allclose(found, method(*args), rtol=1e-12, atol=1e-14)


def test_refusals_say_what_to_do():
    def grow(items):
        items.append(1.0)
        return items[0]

    assert "anfir.callback" in refusal(lambda: np.load("x.npy"))
    assert "this transform cannot" in refusal(anfir.vmap(grow), [normal(2)])


def test_a_function_that_was_defined_under_the_time_magic(monkeypatch):
    old, new = (f"def f(x):\n    return x**{power}\n" for power in (2, 3))
    cells = [f"%%time\n{old}", "y = 1", f"%%time\n{new}", "%time g = lambda x: 5 * x"]
    history = types.SimpleNamespace(input_hist_raw=cells)
    shell = types.SimpleNamespace(history_manager=history, transform_cell=str)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    for text, name, slope in ((old, "f", 4), (new, "f", 12), ("g = lambda x: 5 * x", "g", 5)):
        exec(compile(text, "<timed exec>", "exec"), namespace := {})
        assert anfir.grad(namespace[name])(2.0) == slope
