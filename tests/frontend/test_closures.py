"""Closures and globals see the latest binding of each variable."""

import sys

from behaviour import behaves_alike
from checks import always_refused, needs_python, normal

import anfir


def test_lambdas_in_comprehension(backend):
    def f(n):
        gs = [lambda: i for i in range(n)]
        hs = list(lambda: i for i in range(n))
        return [g() for g in gs], [h() for h in hs]

    behaves_alike(f, backend, lambda: [3])


def test_a_def_in_a_loop_that_calls_a_later_binding_of_its_name_needs_python(backend):
    def f():
        made = []
        for i in (10, 20):

            def g(n, c=i):
                return c if n == 0 else g(n - 1)

            made.append(g)
        return made[0](1)

    needs_python(f, backend=backend, match="function that can hold one of its own kind")


def test_a_function_with_a_builtins_name_may_keep_what_it_is_given(jit, backend):
    def reduce(kept):
        return kept

    def keeps_a_lambda(x):
        a = 1.0
        g = reduce(lambda: a * x)
        a = 2.0
        return g()

    def keeps_a_generator(x):
        a = 1.0
        items = reduce(a * k for k in (x, x))
        a = 2.0
        return sum(items)

    def names_it_first(x):
        a = 1.0
        f = lambda: a * x
        g = reduce(f)
        a = 2.0
        return g()

    for fn in (keeps_a_lambda, keeps_a_generator):
        always_refused(fn, 1.0, backend=backend, match="variables change afterwards")
    assert jit(names_it_first)(1.0) == 2.0


THIS_MODULE = sys.modules[__name__]
scratch = 0.0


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


def test_lambda_kept_by_an_eager_looking_call_sees_later_assignments(jit):
    def f(x):
        k = 1.0
        table = dict(scale=lambda v: v * k)
        k = 2.0
        return table["scale"](x)

    assert jit(f)(3.0) == 6.0


def test_constant_lambdas_on_one_line_are_told_apart(jit):
    def through_python(x):
        a, b = lambda y: 2.0, lambda y: 3.0
        return anfir.callback(a, x, like=x), anfir.callback(b, x, like=x)

    functions = lambda x: 2.0, lambda x: None, lambda x: (1, 2), lambda x: x, lambda x: 5
    assert [jit(f)(1.0) for f in functions] == [f(1.0) for f in functions]
    assert jit(through_python)(1.0) == (2.0, 3.0)


def test_a_variable_that_is_settled_before_its_capture_stays_a_constant(backend):
    def f(x):
        axis = x.ndim - 1

        def total():
            return x.sum(axis=axis)

        return total() + axis

    behaves_alike(f, backend, lambda: [normal(2, 3)])


def test_a_captured_variable_that_only_one_branch_binds(backend):
    def f(n):
        if n > 0:
            scale = n + 1

        def read(is_wanted):
            return scale if is_wanted else 0

        return read(False), read(n != 0)

    for n in (1, 0, -1):
        behaves_alike(f, backend, lambda: [n])
