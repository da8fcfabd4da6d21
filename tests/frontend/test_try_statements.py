"""`try`, `except`, `else` and `finally`, against CPython."""

import math
import traceback

import pytest
from behaviour import behaves_alike, vector

import anfir


def test_try_else_skipped_after_continue(backend):
    def f(x):
        out = []
        for v in x:
            try:
                if v < 0:
                    continue
                r = math.log(v - 0.3)
            except ValueError:
                out.append(-1.0)
            else:
                out.append(r)
            finally:
                out.append(0.0)
        return out

    behaves_alike(f, backend, lambda: [vector()])


def test_finally_does_not_change_the_returned_value(backend):
    def f(n):
        a = [n]
        try:
            return n, a
        finally:
            n += 1
            a.append(n)

    behaves_alike(f, backend, lambda: [3])


def test_finally_sees_latest_assignment(backend):
    def f(log, n):
        step = 0
        try:
            for step in range(4):
                t = step * 2
                1 / (step - 2 + n)
        finally:
            log.append((step, t))

    behaves_alike(f, backend, lambda: [[], 0])


def test_last_error_reraised(backend):
    def f(n):
        err = None
        for i in range(n):
            try:
                return [1][i + 1]
            except (KeyError, IndexError) as e:
                err = e
        raise err

    behaves_alike(f, backend, lambda: [3])


def test_nested_finally_liveness(backend):
    def f(n):
        a = b = 0
        for i in range(n):
            try:
                try:
                    a = i
                    if i == 1:
                        continue
                    b = 10 // (2 - i)
                finally:
                    a += 100
            except ZeroDivisionError:
                b += a
            finally:
                print(a, b)
        return a, b

    behaves_alike(f, backend, lambda: [3])


def test_finally_assigns_before_break(backend):
    def f(n):
        r = 0
        while True:
            try:
                break
            finally:
                r = n
        return r

    behaves_alike(f, backend, lambda: [3])


def test_finally_with_loop_and_break(backend):
    def f(n):
        for j in range(n):
            try:
                if j == 1:
                    return j
            finally:
                for i in range(n):
                    if i:
                        break
                    print(i)
        return -1

    behaves_alike(f, backend, lambda: [3])


def test_tuple_assignment_partly_done(backend):
    def f(n):
        a = 0
        l = [0]
        try:
            a, l[n + 3] = 1, 2
        except IndexError:
            return a

    behaves_alike(f, backend, lambda: [0])


def test_handler_closure_captures(backend):
    def f(x):
        k = 1
        try:
            k = 2
            math.sqrt(x[1])
            k = 3
        except ValueError:
            return (lambda: k)()

    behaves_alike(f, backend, lambda: [vector()])


def test_handler_sees_loop_variable_and_del(backend):
    def f(x):
        try:
            for i, v in enumerate(x):
                t = i
                del t
                math.sqrt(v)
        except ValueError:
            print(i, v)
            return t  # noqa: F821

    behaves_alike(f, backend, lambda: [vector()])


def test_handler_sees_nested_def_and_import(backend):
    def f(x):
        g = None
        try:

            def g():
                return 1

            import math as m

            (w := 4) + m.sqrt(x[1])
        except ValueError:
            return g(), m.pi, w

    behaves_alike(f, backend, lambda: [vector()])


def test_array_write_before_failure_in_try(backend):
    def f(x):
        y = x * 2
        try:
            y[0] = 7
            y += 1
            y[len(x)] = 0
            y[1] = 7
        except IndexError:
            return y

    behaves_alike(f, backend, lambda: [vector()])


def test_traceback_through_finally_shows_the_line_that_raised(backend):
    def f(x):
        try:
            return 1 / x
        finally:
            print("done")

    with pytest.raises(ZeroDivisionError) as caught:
        anfir.compile(f, backend=backend)(0.0)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "return 1 / x"


def test_try_inside_finally(jit):
    def f(n):
        try:
            n = 4 // n
        finally:
            try:
                n = 4 // (n - 2)
            except ZeroDivisionError:
                n = -1
        return n

    assert jit(f)(2) == -1


def test_bare_raise_in_finally_is_refused(jit):
    def f(n):
        try:
            return 1 / n
        except ZeroDivisionError:
            try:
                return [1][n + 4]
            finally:
                raise

    with pytest.raises(anfir.CompileError, match="bare"):
        jit(f)(0)


def test_name_of_a_handler_is_unbound_after_break(jit):
    def f(n):
        for _ in range(3):
            try:
                n = 1 // n
            except ZeroDivisionError as error:
                break
        return error  # noqa: F821

    with pytest.raises(UnboundLocalError):
        jit(f)(0)
