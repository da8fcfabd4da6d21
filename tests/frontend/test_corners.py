"""Corners of control flow, closures, views and compile time."""

import collections
import importlib.util
import subprocess
import sys
import traceback

import numpy as np
import pytest
from checks import last_stage, same_as_cpython

import anfir
from anfir import ir


def outcome(function, args):
    try:
        with np.errstate(all="ignore"):
            return function(*(a.copy("K") if isinstance(a, np.ndarray) else a for a in args))
    except anfir.CompileError:
        raise
    except Exception as error:
        return type(error)


def agrees(function, backend, *args):
    wanted = outcome(function, args)
    found = outcome(anfir.compile(function, backend=backend), args)
    assert type(found) is type(wanted)
    np.testing.assert_equal(found, wanted)
    if isinstance(wanted, np.ndarray) and wanted.size:
        assert (found.dtype, found.strides) == (wanted.dtype, wanted.strides)


def load(directory, source):
    path = directory / f"generated_{len(list(directory.iterdir()))}.py"
    path.write_text("import numpy as np\n" + source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def test_deep_recursion_in_a_thread_with_a_small_stack_does_not_crash(tmp_path):
    script = tmp_path / "deep.py"
    script.write_text(
        "import sys, threading, anfir\n"
        "def depth(n): return 0 if n == 0 else 1 + depth(n - 1)\n"
        "compiled = anfir.compile(depth)\n"
        "compiled(1)\n"
        "def work():\n"
        "    try: print(compiled(100_000))\n"
        "    except RecursionError: print('too deep')\n"
        "sys.setrecursionlimit(10**6)\n"
        "threading.stack_size(512 << 10)\n"
        "thread = threading.Thread(target=work)\n"
        "thread.start(); thread.join()\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0
    assert done.stdout.strip() in ("100000", "too deep")


def test_recursion_may_go_as_deep_as_the_recursion_limit():
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**6)
    try:
        agrees(depth, "native", 100_000)
    finally:
        sys.setrecursionlimit(limit)


def test_a_def_in_a_loop_that_would_call_a_later_binding_of_its_name_is_refused(backend):
    def f():
        made = []
        for i in (10, 20):

            def g(n, c=i):
                return c if n == 0 else g(n - 1)

            made.append(g)
        return made[0](1)

    with pytest.raises(anfir.CompileError, match="function that can hold one of its own kind"):
        anfir.compile(f, backend=backend)()


def test_reversed_takes_the_length_of_a_list_when_it_is_called(backend):
    def f(k):
        items = [1, 2]
        backwards = reversed(items)
        items.append(k)
        return list(backwards)

    agrees(f, backend, 3)


def test_in_place_update_of_an_array_that_overlaps_itself():
    def f(x):
        x += 1

    def windows(function):
        base = np.zeros(5)
        function(np.lib.stride_tricks.sliding_window_view(base, 3, writeable=True))
        return base

    np.testing.assert_equal(windows(anfir.compile(f)), windows(f))


def test_a_view_of_a_whole_argument_is_not_the_argument_itself(backend):
    x = np.ones(4)
    view = anfir.compile(lambda a: a[:], backend=backend)(x)
    view.flags.writeable = False
    assert x.flags.writeable


def test_gradient_through_a_reshape_of_a_strided_argument(backend):
    def f(x):
        return np.sum(x[::-1].ravel() * np.arange(6.0))

    found = anfir.grad(anfir.compile(f, backend=backend))(np.ones((2, 3))[::-1])
    np.testing.assert_equal(found, np.arange(6.0).reshape(2, 3)[::-1])


def test_gradient_by_interleaved_views_that_share_no_element(backend):
    def f(a, b):
        a *= b
        return np.sum(a)

    y = np.arange(1.0, 5.0)
    found = anfir.grad(anfir.compile(f, backend=backend))(y[0::2], y[1::2])
    np.testing.assert_equal(found, [2.0, 4.0])


def test_recursion_on_a_number_that_may_be_a_constant(backend):
    def halve(t, n):
        return t if n == 0 else halve(0.5 * t, n - 1)

    agrees(lambda x, n: halve(max(x[0], 0.1), n), backend, np.ones(2), 3)


def test_recursion_with_a_list_as_accumulator(backend):
    def collect(n, found):
        return found if n == 0 else collect(n - 1, found + [n])

    agrees(lambda n: collect(n, []), backend, 3)


def test_a_local_lambda_may_call_itself(backend):
    def f(n):
        factorial = lambda k: 1 if k == 0 else k * factorial(k - 1)
        return factorial(n)

    agrees(f, backend, 4)


def test_many_growing_lists_in_one_program(tmp_path):
    body = "".join(f"    a{k} = []\n    a{k}.append(x)\n" for k in range(32))
    agrees(load(tmp_path, f"def f(x):\n{body}    return a0\n"), "numpy", 1.5)


def test_lists_from_two_calls_of_one_helper_are_typed_apart(backend):
    def new():
        return []

    def f():
        inner, outer = new(), new()
        inner.append(1)
        outer.append(inner)
        return outer

    agrees(f, backend)


def size_of_program(function, *args):
    return len(anfir.ir.dump_ir(anfir.compile(function).stages(*args)["specialize"]))


def test_constant_arguments_do_not_clone_functions_exponentially(tmp_path):
    def size(depth):
        lines = ["def g0(x, c): return np.sin(x) + c"]
        lines += [
            f"def g{k}(x, c): return g{k - 1}(x, 2 * c) + g{k - 1}(x, 2 * c + 1)"
            for k in range(1, depth + 1)
        ]
        lines += [f"def f(x): return g{depth}(x, 0)\n"]
        return size_of_program(load(tmp_path, "\n".join(lines)), 0.5)

    assert size(10) < 12 * size(5)


def test_nested_loops_over_tuples_of_like_items_stay_rolled(tmp_path):
    def size(depth):
        loops = "".join(f"{'    ' * k}for i{k} in {(*range(10),)}:\n" for k in range(1, depth + 1))
        body = "    " * (depth + 1) + f"s += x[i{depth}]\n"
        source = f"def f(x):\n    s = 0.0\n{loops}{body}    return s\n"
        return size_of_program(load(tmp_path, source), np.ones(10))

    assert size(3) < 20 * size(1)


def test_a_bad_format_raises_where_the_text_is_made(backend):
    def f(x):
        text = f"{x:d}"
        return x

    agrees(f, backend, 1.5)


def test_matmul_operator_on_scalars_is_a_type_error(backend):
    agrees(lambda a, b: a @ b, backend, np.float64(2), 3)


def test_round_takes_no_array(backend):
    agrees(lambda a: round(a), backend, np.array(7))


def test_choosing_an_array_in_a_loop_costs_its_gradient_no_array_work():
    def f(x):
        a, b = x * 2, x * 3
        best = a
        for i in range(len(x)):
            best = a if x[i] > 0 else b
        return np.sum(best)

    x = np.sin(np.arange(20.0))
    np.testing.assert_equal(anfir.grad(f)(x), np.full(20, 2.0))
    loops = [n for n in ir.statements(last_stage(anfir.grad(f), x)) if n.prim is anfir.ops.loop]
    inside = [node.prim for loop in loops for node in ir.statements(loop.subgraphs[0])]
    assert loops and anfir.ops.fused not in inside


def test_lists_of_numbers_of_any_length_share_a_compilation(backend):
    def f(values, more):
        if more:
            values.append(values[0] * 2)
        return sum(v * v for v in values), values

    compiled = anfir.compile(f, backend=backend)
    for length in [*range(1, 40), 5000]:
        ours, theirs = [0.5 * k for k in range(length)], [0.5 * k for k in range(length)]
        total, same = compiled(ours, length % 2 == 0)
        assert (total, ours) == f(theirs, length % 2 == 0)
        assert same is ours
    assert compiled.compilations == 2


def test_gradient_by_a_long_list(backend):
    gradient = anfir.grad(anfir.compile(lambda v: sum(x * x for x in v), backend=backend))
    assert gradient([1.0 * k for k in range(100)]) == [2.0 * k for k in range(100)]


def test_try_around_a_recursive_call(backend):
    def depth(n):
        try:
            return 1 / n if n < 2 else depth(n - 2) + 1
        except ZeroDivisionError:
            return -10.0

    for n in (4, 5):
        agrees(depth, backend, n)


def test_traceback_through_finally_shows_the_line_that_raised(backend):
    def f(x):
        try:
            return 1 / x
        finally:
            print("done")

    with pytest.raises(ZeroDivisionError) as caught:
        anfir.compile(f, backend=backend)(0.0)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "return 1 / x"


@pytest.mark.parametrize("flag", [True, False])
def test_iterators_over_a_value_of_several_types(flag, backend):
    def fn(x, flag):
        items = x if flag else (1, 2.5)
        total = 0.0
        for k, (a, b) in enumerate(zip(items, reversed(items)), 1 if flag else np.int64(2)):
            total += k * a - b
        return total, list(enumerate(items)), sum(a * b for a, b in zip(items, x))

    same_as_cpython(fn, np.arange(3.0), flag, backend=backend)


def test_a_loop_may_stop_a_generator_inside_a_handler(backend):
    def items(x):
        try:
            y = 1 / x
        except ZeroDivisionError:
            if x == 0:
                yield 1.0
        else:
            y = y + 1
        yield 2.0

    def fn(x):
        total = 0.0
        for item in items(x):
            total += item
            break
        return total

    same_as_cpython(fn, 0.0, backend=backend)


def test_a_function_with_a_builtins_name_may_keep_what_it_is_given(jit):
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
        with pytest.raises(anfir.CompileError, match="variables change afterwards"):
            jit(fn)(1.0)
    assert jit(names_it_first)(1.0) == 2.0


def test_a_function_with_a_builtins_name_may_consume_a_generator(backend):
    def update(items):
        return sum(items)

    def fn(x):
        total = 0.0
        for i in range(3):
            total += update(i * k for k in x)
        return total

    same_as_cpython(fn, np.arange(3.0), backend=backend)


def test_sequence_patterns(backend):
    def kind(subject):
        match subject:
            case [a, *rest, b]:
                return a, rest, b
        return None

    def fn(x):
        subjects = collections.deque([x, 2.0, 3.0]), (x, 1), range(4), "abc", np.ones(2), {1: x}
        return [kind(subject) for subject in subjects]

    same_as_cpython(fn, 1.0, backend=backend)


def test_an_empty_flat_iterator_is_false(backend):
    same_as_cpython(lambda x: (bool(x[:0].flat), bool(x.flat)), np.ones(2), backend=backend)


def test_a_dict_display_takes_no_pairs(jit):
    with pytest.raises(TypeError, match="not a mapping"):
        jit(lambda x: {**[(1, x)]})(1.0)


def test_a_callback_keeps_its_defaults(backend):
    def fn(x):
        def inner(a, b=3.0, *, c=x):
            return a + b * c

        return anfir.callback(inner, x, like=1.0)

    same_as_cpython(fn, 2.0, backend=backend)


class Slotted:
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = w


class Model(Slotted):
    __slots__ = ()

    def __call__(self, x):
        return self.w * x


def test_check_grad_looks_into_slots():
    wrong = anfir.custom_vjp(lambda x: x * x)
    wrong.defvjp(lambda x: (x * x, x), lambda x, g: (100 * g,))
    anfir.check_grad(lambda model: model.w * model.w, Model(2.0))
    with pytest.raises(AssertionError, match=r"argument 0\.w is 100"):
        anfir.check_grad(lambda model: wrong(model.w), Model(2.0))


def test_debug_nans_looks_into_a_callable_with_inherited_slots(jit):
    with anfir.debug_nans(), pytest.raises(FloatingPointError):
        jit(lambda x: Model(np.log(x)))(-1.0)


@pytest.mark.parametrize("flag", [True, False])
def test_an_iterator_over_a_number_fails_at_once(flag, backend):
    def fn(x, flag):
        try:
            pairs = zip(x if flag else 3, x)
        except TypeError:
            return -1.0
        x[0] = 9.0
        return 1.0

    same_as_cpython(fn, np.ones(2), flag, backend=backend)


@pytest.mark.parametrize("shape", [(6, 6), (5, 7), (6, 10), (3, 2, 6)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tiny_result_stored_in_fortran_order(shape, dtype):
    def fn(a):
        a[...] = np.exp(a)

    a = np.linspace(0, 1, np.prod(shape), dtype=dtype).reshape(shape).copy("F")
    same_as_cpython(fn, a, backend="native", rtol=1e-5)


def test_a_tangent_through_a_variable_that_changes_rank(jit):
    def fn(a, b):
        for x in a:
            if x:
                return b.max()
            else:
                b = a
        return 0.0

    slope = jit(lambda a, b: anfir.jvp(fn, (a, b), (a, 2 * b)))
    assert slope(np.ones(2), np.arange(12.0).reshape(3, 2, 2)) == (11.0, 22.0)
