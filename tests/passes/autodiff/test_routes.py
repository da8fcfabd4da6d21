"""A differentiated object is one object by whatever route the function reaches it."""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anfir

pytestmark = pytest.mark.usefixtures("users_path")


class Spring:
    def __init__(self, k):
        self.k = k

    def force(self, u):
        return -self.k * u


def pull(spring, u):
    return -spring.k * u


def with_a_lambda(k):
    model = Spring(k)
    model.rhs = lambda u: -model.k * u
    return model


def with_a_default(k):
    model = Spring(k)
    model.rhs = lambda u, spring=model: -spring.k * u
    return model


def with_nested_closures(k):
    model = Spring(k)

    def rate():
        return -model.k

    model.rhs = lambda u: sum(rate() * u / 2 for _ in range(2))
    return model


def holding(make):
    def build(k):
        spring = Spring(k)
        return SimpleNamespace(springs=[Spring(5.0), spring], rhs=make(spring))

    return build


def decay(model):
    u = 1.0
    for _ in range(10):
        u += 0.1 * model.rhs(u)
    return u


def by_k(gradient):
    return gradient.springs[1].k if hasattr(gradient, "springs") else gradient.k


MODELS = {
    "lambda": with_a_lambda,
    "default": with_a_default,
    "nested closures": with_nested_closures,
    "bound method": holding(lambda spring: spring.force),
    "partial": holding(lambda spring: functools.partial(pull, spring)),
    "closure of a part": holding(lambda spring: lambda u: pull(spring, u)),
}
SLOPE, CURVATURE = -(0.9**9), 0.9 * 0.9**8


def through_a_helper(model):
    return anfir.grad(decay)(model)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS.keys())
def test_a_function_that_the_argument_holds(make, jit):
    assert by_k(jit(anfir.grad(decay))(make(1.0))) == pytest.approx(SLOPE)
    assert by_k(jit(lambda m: through_a_helper(m))(make(1.0))) == pytest.approx(SLOPE)
    assert by_k(by_k(jit(anfir.hessian(decay))(make(1.0)))) == pytest.approx(CURVATURE)
    assert by_k(anfir.vjp(jit(decay), make(1.0))[1](1.0)[0]) == pytest.approx(SLOPE)
    anfir.check_grad(jit(decay), make(1.0))


SPRING, PARAMETERS = Spring(3.0), {"k": 3.0}


class Lab:
    spring = SPRING


OTHER_ROUTES = {
    "global": lambda s: s.k * SPRING.k,
    "bound method of a global": lambda s: -s.force(SPRING.force(-1.0)),
    "class attribute": lambda s: s.k * Lab.spring.k,
    "default": lambda s, other=SPRING: s.k * other.k,
    "partial": functools.partial(lambda other, s: s.k * other.k, SPRING),
}


@pytest.mark.parametrize("fn", OTHER_ROUTES.values(), ids=OTHER_ROUTES.keys())
@pytest.mark.parametrize("is_first", [True, False])
def test_a_route_from_outside_counts_only_for_the_same_object(fn, is_first, jit):
    slope = jit(anfir.grad(fn))
    for is_same in (is_first, not is_first, is_first):
        assert slope(SPRING if is_same else Spring(3.0)).k == (6.0 if is_same else 3.0)
    anfir.check_grad(fn, SPRING)
    assert vars(SPRING) == {"k": 3.0}


def test_a_global_object_and_how_to_hold_it_fixed(jit):
    assert jit(anfir.grad(lambda s: s.k * anfir.stop_gradient(SPRING).k))(SPRING).k == 3.0
    assert anfir.jvp(jit(lambda s: SPRING.k**2), (SPRING,), (Spring(1.0),)) == (9, 6)


def test_a_dict_is_a_value_unless_an_object_or_its_own_function_holds_it(jit):
    def scaled(p):
        return p["k"] / PARAMETERS["k"]

    def proximal(old, steps):
        new = old
        for _ in range(steps):
            new = [new[0] - anfir.grad(lambda p: p[0] * old[0])(new)[0]]
        return new

    assert jit(anfir.grad(scaled))(PARAMETERS) == {"k": 1 / 3}
    anfir.check_grad(scaled, PARAMETERS)
    assert jit(proximal)([2.0], 2) == [-2.0]
    model = SimpleNamespace(parameters=PARAMETERS)
    assert jit(anfir.grad(lambda m: scaled(m.parameters)))(model).parameters == {"k": 0.0}
    own = {"k": 1.0, "rhs": lambda u: -own["k"] * u}
    assert jit(anfir.grad(lambda p: p["rhs"](p["k"])))(own)["k"] == -2.0
    anfir.check_grad(lambda p: p["rhs"](p["k"]), own)


def test_an_equal_copy_in_a_field_is_not_taken_for_the_object(jit):
    def step(trainer):
        old = trainer.spring
        trainer.spring = Spring(old.k)
        return anfir.grad(trainer.loss)(old).k

    with pytest.raises(anfir.CompileError, match="cannot tell whether"):
        jit(step)(Trainer())


def test_an_attribute_is_not_taken_for_a_global(jit):
    other = SimpleNamespace(START=np.ones(2))
    layer = Layer(START, lambda x: other.START @ x)
    assert_allclose(jit(anfir.grad(lambda m: m.apply(m.weights * START)))(layer).weights, START)


def test_a_part_of_another_argument(jit):
    spring = Spring(3.0)
    slope = jit(anfir.grad(lambda s, solver: s.k * solver.spring.k))
    assert slope(spring, SimpleNamespace(spring=Spring(3.0))).k == 3.0
    assert slope(spring, SimpleNamespace(spring=spring)).k == 6.0


def test_each_argument_has_its_own_partial_derivative(jit):
    spring = Spring(3.0)
    assert jit(anfir.grad(lambda a, b: a.k**2 * b.k))(spring, spring).k == 18.0
    assert jit(anfir.grad(lambda a, b: a.k**2 * b.k))(spring, b=spring).k == 18.0
    by_a, by_b = jit(anfir.grad(lambda a, b: a.k**2 * b.k, (0, 1)))(spring, spring)
    assert (by_a.k, by_b.k) == (18.0, 9.0)
    anfir.check_grad(lambda a, b: a.k**2 * b.k, spring, spring)
    anfir.check_grad(lambda a, b: a.k**2 * b.k, spring, spring, argnums=(0, 1))


def test_each_place_in_an_argument_has_its_own_share(jit):
    array, spring = np.array([3.0]), Spring(3.0)

    def of_arrays(pair):
        return pair[0][0] ** 2 * pair[1][0]

    def of_objects(pair):
        return pair[0].k ** 2 * pair[1].k

    assert_array_equal(jit(anfir.grad(of_arrays))([array, array]), [[18.0], [9.0]])
    assert [x.k for x in jit(anfir.grad(of_objects))([spring, spring])] == [18.0, 9.0]
    assert anfir.jvp(jit(of_objects), ([spring, spring],), ([None, Spring(1.0)],))[1] == 9.0
    anfir.check_grad(of_arrays, [array, array])
    anfir.check_grad(of_objects, [spring, spring])


def test_an_assignment_is_seen_by_every_route(jit):
    def stiffen(model):
        model.k = model.k**2
        return model.rhs(1.0)

    model = with_a_lambda(3.0)
    assert jit(anfir.grad(stiffen))(model).k == -6.0
    assert model.k == 9.0
    anfir.check_grad(stiffen, model)
    assert model.k == 9.0


class Trainer:
    def __init__(self):
        self.spring = Spring(3.0)

    def loss(self, spring):
        return spring.k * self.spring.k

    def train(self, steps):
        for _ in range(steps):
            self.spring = Spring(self.spring.k - 0.25 * anfir.grad(self.loss)(self.spring).k)
        return self.spring.k


def test_a_field_that_is_replaced_between_gradients(jit):
    assert jit(Trainer.train)(Trainer(), 2) == 0.75


def test_an_identity_that_compiled_code_cannot_know_is_refused(jit):
    def slope(spring, lab):
        return anfir.grad(lambda s: s.k * lab[0].k)(spring).k

    def twice(k):
        spring = Spring(k)
        return slope(spring, (spring,))

    with pytest.raises(anfir.CompileError, match="cannot tell whether"):
        jit(twice)(3.0)


def test_a_model_that_is_updated_in_place_between_gradients(jit):
    def train(model, steps):
        for _ in range(steps):
            model.k -= anfir.grad(lambda m: m.rhs(m.k))(model).k / 4
        return model.k

    assert jit(train)(with_a_lambda(2.0), 2) == 4.5


def test_an_object_that_compiled_code_makes(jit):
    def closed_over(k):
        spring = Spring(k)
        return anfir.grad(lambda s: s.k * spring.k)(spring).k

    def equal_but_distinct(k):
        spring, other = Spring(k), Spring(k)
        return anfir.grad(lambda s: s.k * other.k)(spring).k

    def earlier_ones(k, steps):
        old, new = Spring(k), Spring(k + 1)
        for _ in range(steps):
            slope = anfir.grad(lambda s: s.k * old.k)(new).k
            old, new = new, Spring(new.k + slope)
        return new.k

    assert (jit(closed_over)(3.0), jit(equal_but_distinct)(3.0)) == (6.0, 3.0)
    assert jit(earlier_ones)(1.0, 4) == 13.0


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    apply: object


@pytest.mark.parametrize(
    "capture", [lambda w: lambda x: w @ x, lambda w: functools.partial(np.dot, w)]
)
def test_an_array_that_a_held_function_captures(capture, jit):
    def loss(layer):
        return layer.apply(layer.weights)

    weights = np.arange(3.0)
    assert_allclose(jit(anfir.grad(loss))(Layer(weights, capture(weights))).weights, 2 * weights)
    assert_allclose(jit(anfir.grad(loss))(Layer(weights, capture(+weights))).weights, weights)
    anfir.check_grad(loss, Layer(weights, capture(weights)))
    assert_array_equal(weights, np.arange(3.0))
    with pytest.raises(anfir.CompileError, match="holds a view"):
        jit(anfir.grad(loss))(Layer(weights, capture(weights[::-1])))


START = np.array([1.0, 2.0])


def test_an_array_in_a_global_is_a_constant(jit):
    assert_array_equal(jit(anfir.grad(lambda x: x @ START))(START), START)
    assert_array_equal(jit(anfir.grad(lambda p: p["x"] @ START))({"x": START})["x"], START)


def test_a_global_array_that_a_held_function_names(jit):
    layer = Layer(START, lambda x: START @ x)
    assert_allclose(jit(anfir.grad(lambda m: m.apply(m.weights)))(layer).weights, 2 * START)
    anfir.check_grad(lambda m: m.apply(m.weights), layer)


@pytest.mark.parametrize("note", [np.nan, np.zeros(0)])
def test_an_object_does_not_differ_from_itself(note, jit):
    def descend(k, steps):
        p = Layer(k, note)
        loss, slope = lambda q: q.weights + 3 * p.weights, 0.0
        for _ in range(steps):
            slope = anfir.grad(loss)(p).weights
            p = Layer(p.weights - 0.1 * slope, p.apply)
        return slope

    assert jit(descend)(2.0, 2) == 4.0


def test_check_grad_sees_a_gradient_that_a_closure_loses():
    model = Spring(1.0)
    model.rhs = lambda u: -anfir.stop_gradient(model.k) * u
    with pytest.raises(AssertionError, match=r"argument 0\.k is 0"):
        anfir.check_grad(decay, model)
