"""Containers, classes, generators and exceptions, where compiled code must agree with CPython."""

import copy
import enum
import sys
import time
from dataclasses import dataclass, field
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import anfir

THIS_MODULE = sys.modules[__name__]
scratch = 0.0


def run(function, backend, *args):
    return anfir.compile(function, backend=backend)(*args)


def test_dicts_that_share_a_list_stay_distinct(backend):
    def f(n):
        log = []
        log.append(n)
        return {"id": 1, "log": log}, {"id": 2, "log": log}

    assert run(f, backend, 5) == ({"id": 1, "log": [5]}, {"id": 2, "log": [5]})


def test_sibling_closures_share_their_variable(backend):
    def make():
        value = 0.0

        def put(new):
            nonlocal value
            value = new

        def get():
            return value

        return put, get

    put, get = make()

    def f(x):
        put(2 * x)
        return get()

    assert anfir.value_and_grad(anfir.compile(f, backend=backend))(3.0) == (6.0, 2.0)


def test_two_closures_that_are_one_in_a_later_call(backend):
    def make():
        count = 0

        def increment():
            nonlocal count
            count += 1
            return count

        return increment

    def f(a, b):
        return a(), b()

    compiled, one = anfir.compile(f, backend=backend), make()
    assert compiled(make(), make()) == (1, 1)
    assert compiled(one, one) == (1, 2)


def test_assigned_global_is_seen_through_its_module(backend):
    def f(x):
        global scratch
        scratch = 2 * x
        return THIS_MODULE.scratch

    assert anfir.value_and_grad(anfir.compile(f, backend=backend))(3.0) == (6.0, 2.0)


def test_gradient_by_a_container_reached_by_two_attributes(backend):
    def f(model):
        return model.first["w"] ** 2

    layer = {"w": 3.0}
    model = SimpleNamespace(layers=[layer], first=layer)
    slopes = anfir.grad(anfir.compile(f, backend=backend))(model)
    assert (slopes.layers[0]["w"], slopes.first["w"]) == (0.0, 6.0)


def test_gradient_by_a_part_used_through_its_bound_method(backend):
    class Layer:
        def __init__(self):
            self.w = 3.0

        def square(self):
            return self.w**2

    def f(model):
        return model.forward()

    layer = Layer()
    model = SimpleNamespace(layer=layer, forward=layer.square)
    assert anfir.grad(anfir.compile(f, backend=backend))(model).layer.w == 6.0


def test_new_object_as_a_set_member_is_refused(backend):
    class Node:
        pass

    def f():
        node = Node()
        return len({node, node}), node in {node}

    with pytest.raises(anfir.CompileError, match="member of a set"):
        run(f, backend)


def test_changing_object_of_the_caller_as_a_set_member(backend):
    class Node:
        def __init__(self):
            self.visits = 0

    def f(nodes):
        seen = set()
        for node in nodes:
            if node not in seen:
                seen.add(node)
                node.visits += 1

    node = Node()
    run(f, backend, [node, node])
    assert node.visits == 1


def test_other_descriptors_are_refused(backend):
    class Four:
        def __get__(self, instance, owner):
            return 4

    class Square:
        area = Four()

    def f():
        return Square().area

    with pytest.raises(anfir.CompileError, match="descriptor"):
        run(f, backend)


def test_try_inside_finally(backend):
    def f(n):
        try:
            n = 4 // n
        finally:
            try:
                n = 4 // (n - 2)
            except ZeroDivisionError:
                n = -1
        return n

    assert run(f, backend, 2) == -1


def test_recursive_call_inside_try(backend):
    def f(n):
        if n == 0:
            raise KeyError(n)
        try:
            return f(n - 1) + 1
        except KeyError:
            return 100

    assert run(f, backend, 2) == 101


def test_lambda_kept_by_an_eager_looking_call_sees_later_assignments(backend):
    def f(x):
        k = 1.0
        table = dict(scale=lambda v: v * k)
        k = 2.0
        return table["scale"](x)

    assert run(f, backend, 3.0) == 6.0


def test_extend_appends_each_item_as_it_comes(backend):
    def f(n):
        out = []
        out.extend(v % 3 for v in range(n) if v % 3 not in out)
        return out

    assert run(f, backend, 5) == [0, 1, 2]


def test_iterator_in_a_field_is_refused(backend):
    def f(x):
        holder = {"items": map(abs, x)}
        return sum(holder["items"]), sum(holder["items"])

    with pytest.raises(anfir.CompileError, match="iterator"):
        run(f, backend, np.array([1.0, -2.0]))


def test_numpy_scalar_reaches_rmul_as_a_python_float(backend):
    class Vector:
        def __rmul__(self, scale):
            return scale

    def f(x):
        return x[0] * Vector()

    assert type(run(f, backend, np.ones(2))) is float


def test_order_of_a_copied_set(backend):
    def f(n):
        members = {8, 0, 16, n, 32, 40, 1, 9}
        members.discard(0)
        return list(set(members))

    assert run(f, backend, 6) == f(6)


def test_replacing_a_key_during_iteration_is_refused(backend):
    def f(table):
        seen = []
        for key in table:
            seen.append(key)
            if key == 1:
                del table[2]
                table[7] = 0
        return seen

    with pytest.raises(anfir.CompileError, match="changed during the loop"):
        run(f, backend, {1: 1, 2: 2, 3: 3})


def test_getattr_default_covers_an_empty_slot(backend):
    class Point:
        __slots__ = ("x",)

    def f():
        return getattr(Point(), "x", 7)

    assert run(f, backend) == 7


def test_getattr_with_a_default_runs_a_property_once(backend, capsys):
    class Point:
        @property
        def x(self):
            print("read")
            return 1

    def f():
        return getattr(Point(), "x", 7)

    run(f, backend)
    assert capsys.readouterr().out == "read\n"


def test_slots_dataclass_sets_a_default_that_is_not_a_parameter(backend):
    @dataclass(slots=True)
    class State:
        step: int = field(init=False, default=4)

    def f():
        return State().step

    assert run(f, backend) == 4


def test_inherited_dataclass_equality_compares_the_fields_of_its_owner(backend):
    @dataclass
    class Base:
        a: int

    @dataclass(eq=False)
    class Derived(Base):
        b: int

    def f(n):
        return Derived(n, 1) == Derived(n, 2)

    assert run(f, backend, 1) is True


def test_post_init_of_a_plain_subclass_is_not_called(backend):
    @dataclass
    class Base:
        a: int

    class Derived(Base):
        def __post_init__(self):
            self.a = 9

    def f(n):
        return Derived(n).a

    assert run(f, backend, 2) == 2


def test_named_tuple_may_override_count(backend):
    class Row(NamedTuple):
        a: float

        def count(self, value):
            return 7

    def f(x):
        return Row(x).count(x)

    assert run(f, backend, 1.0) == 7


def test_initialiser_added_between_calls(backend):
    class Thing:
        pass

    def initialise(self):
        self.v = 1

    def f():
        return Thing()

    compiled = anfir.compile(f, backend=backend)
    compiled()
    Thing.__init__ = initialise
    assert vars(compiled()) == {"v": 1}


def test_property_added_between_calls(backend):
    class Thing:
        def __init__(self):
            self.v = 1

    def f(thing):
        return thing.v

    compiled, thing = anfir.compile(f, backend=backend), Thing()
    compiled(thing)
    Thing.v = property(lambda self: 2)
    assert compiled(thing) == 2


def test_attribute_of_an_enum_member_is_not_stale(backend):
    class Planet(enum.Enum):
        EARTH = 1

    def f():
        return Planet.EARTH.mass

    compiled, Planet.EARTH.mass = anfir.compile(f, backend=backend), 1.0
    compiled()
    Planet.EARTH.mass = 5.0
    assert compiled() == 5.0


def test_instance_beside_its_dict_is_refused(backend):
    def f(thing, attributes):
        thing.v = 2
        return attributes["v"]

    thing = SimpleNamespace(v=1)
    with pytest.raises(anfir.CompileError, match="__dict__"):
        run(f, backend, thing, vars(thing))


def test_bare_raise_in_finally_is_refused(backend):
    def f(n):
        try:
            return 1 / n
        except ZeroDivisionError:
            try:
                return [1][n + 4]
            finally:
                raise

    with pytest.raises(anfir.CompileError, match="bare"):
        run(f, backend, 0)


def test_name_of_a_handler_is_unbound_after_break(backend):
    def f(n):
        for _ in range(3):
            try:
                n = 1 // n
            except ZeroDivisionError as error:
                break
        return error  # noqa: F821

    with pytest.raises(UnboundLocalError):
        run(f, backend, 0)


def test_exit_runs_when_the_target_of_with_cannot_be_unpacked(backend, capsys):
    class Manager:
        def __enter__(self):
            return 1, 2, 3

        def __exit__(self, *details):
            print("exit")

    def f():
        with Manager() as (a, b):
            return a + b

    with pytest.raises(ValueError, match="unpack"):
        run(f, backend)
    assert capsys.readouterr().out == "exit\n"


def test_exit_is_given_a_traceback(backend):
    class Manager:
        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            return traceback is not None

    def f(n):
        with Manager():
            return 1 / n
        return -1

    assert run(f, backend, 0) == -1


def test_mapping_pattern_never_skips_a_foreign_mapping(backend):
    def f(subject):
        match subject:
            case {"a": a}:
                return a
        return 0

    with pytest.raises(anfir.CompileError):
        run(f, backend, MappingProxyType({"a": 1}))


def test_dict_of_an_object_with_keys(backend):
    class Mapping:
        def keys(self):
            return ["ab"]

        def __getitem__(self, key):
            return 1

        def __iter__(self):
            yield "ab"

    def f():
        return dict(Mapping())

    assert run(f, backend) == {"ab": 1}


def test_initialiser_that_returns_a_value_is_a_type_error(backend):
    class Thing:
        def __init__(self):
            return 1  # noqa: PLE0101

    def f():
        return Thing()

    with pytest.raises(TypeError):
        run(f, backend)


def test_shuffle_with_a_keyword(backend):
    def f(rng, values):
        rng.shuffle(x=values)

    got, wanted = np.arange(5.0), np.arange(5.0)
    f(np.random.default_rng(1), wanted)
    run(f, backend, np.random.default_rng(1), got)
    assert list(got) == list(wanted)


def test_shuffle_along_an_axis_is_refused(backend):
    def f(rng, values):
        rng.shuffle(values, axis=1)

    with pytest.raises(anfir.CompileError, match="axis"):
        run(f, backend, np.random.default_rng(3), np.ones((4, 6)))


def test_class_with_next_is_refused(backend):
    class Countdown:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            return self

        def __next__(self):
            if self.n == 0:
                raise StopIteration
            self.n -= 1
            return self.n

    def f(n):
        return list(Countdown(n))

    with pytest.raises(anfir.CompileError, match="__next__"):
        run(f, backend, 3)


def test_training_loop_updates_the_fields_that_it_differentiates(backend):
    def loss(p):
        return (p["a"] - 3.0) ** 2 + np.sum(p["w"] ** 2)

    def train(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for key in p:
                p[key] = p[key] - 0.25 * g[key]

    p = {"a": 11.0, "w": np.array([8.0, 16.0])}
    run(train, backend, p)
    assert (p["a"], list(p["w"])) == (4.0, [1.0, 2.0])


def test_changing_a_differentiated_dict_by_another_name_is_refused(backend):
    p = {"a": 1.0}

    def loss(q):
        p["a"] = 5.0
        return q["a"] ** 2

    with pytest.raises(anfir.CompileError, match="container that changes"):
        run(anfir.grad(loss), backend, p)


@pytest.mark.parametrize("in_place", [False, True])
def test_training_loop_updates_the_list_that_it_differentiates(backend, in_place):
    def loss(p):
        return np.sum(p[0] ** 2) + np.sum((p[1] - 3.0) ** 2)

    def replace(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for k in range(2):
                p[k] = p[k] - 0.25 * g[k]

    def update(p):
        for _ in range(3):
            g = anfir.grad(loss)(p)
            for k in range(2):
                p[k] -= 0.25 * g[k]

    p = [np.array([8.0, 16.0]), np.array([11.0])]
    run(update if in_place else replace, backend, p)
    assert [list(x) for x in p] == [[1.0, 2.0], [4.0]]


def test_gradient_by_a_list_that_has_grown_is_refused(backend):
    def f(n):
        p = [1.0]
        for _ in range(n):
            p.append(2.0)
        return anfir.grad(lambda q: q[0] * q[-1])(p)

    assert run(f, backend, 0) == [2.0]
    with pytest.raises(anfir.CompileError, match="length has changed"):
        run(f, backend, 1)


def test_merging_dicts(backend):
    def f(x):
        first = dict.fromkeys("ab", x)
        alias = first
        alias |= {"c": 1}
        return first, first | {"a": 2.0, "d": 3.0}

    assert run(f, backend, 5.0) == f(5.0)


def test_int_enum_is_an_int(backend):
    class Axis(enum.IntEnum):
        X = 0
        Y = 1

    def f(x, n):
        return Axis.X < Axis.Y, Axis.Y + n, n == Axis.Y, x[Axis.Y]

    assert run(f, backend, np.array([3.0, 4.0]), 1) == (True, 2, True, 4.0)


def test_seeding_the_global_generator(backend):
    def f(seed):
        np.random.seed(seed)
        return np.random.rand()

    assert run(f, backend, 4) == f(4)


def test_copies_are_shallow_or_deep(backend):
    def f(x):
        shallow, deep = copy.copy([x]), copy.deepcopy(x)
        x[0] = 7.0
        return shallow[0][0], deep[0]

    assert run(f, backend, np.ones(2)) == (7.0, 1.0)


def test_clock_is_read_on_each_call(backend):
    def f():
        return time.perf_counter()

    compiled = anfir.compile(f, backend=backend)
    assert compiled() < f() < compiled()


def test_differentiated_object_may_count_its_calls(backend):
    def f(model):
        model.calls += 1
        return model.w**2

    model = SimpleNamespace(w=3.0, calls=0)
    gradient = run(anfir.grad(f), backend, model)
    assert (gradient.w, gradient.calls, model.calls) == (6.0, None, 1)


def test_differentiated_object_may_keep_its_last_input(backend):
    def f(model, x):
        model.last = 2 * x
        model.w *= 2
        return np.sum(model.w * model.last)

    model, gradient = SimpleNamespace(w=3.0), anfir.compile(anfir.grad(f, (0, 1)), backend=backend)
    by_model, by_x = gradient(model, np.array([1.0, 2.0]))
    assert (vars(by_model), list(by_x)) == ({"w": 12.0}, [12.0, 12.0])
    assert (model.w, list(model.last)) == (6.0, [2.0, 4.0])
    by_model, by_x = gradient(model, np.array([5.0, 0.0]))
    assert (by_model.w, list(by_model.last), list(by_x)) == (20.0, [0.0, 0.0], [24.0, 24.0])
    assert (model.w, list(model.last)) == (12.0, [10.0, 0.0])


def test_gradient_by_a_dict_that_is_read_with_computed_keys(backend):
    def f(p, n):
        return sum(p[f"w{k}"] ** 2 for k in range(n))

    gradient = anfir.compile(anfir.grad(f), backend=backend)
    assert gradient({"w0": 1.0, "w1": 2.0}, 1) == {"w0": 2.0, "w1": 0.0}
    with pytest.raises(KeyError, match="w2"):
        gradient({"w0": 1.0, "w1": 2.0}, 3)
