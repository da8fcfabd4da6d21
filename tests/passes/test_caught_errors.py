"""A handler catches the errors of operators and library functions as it does in CPython."""

import math

import numpy as np
from behaviour import behaves_alike, vector
from checks import last_stage, same_with_fallback

import anfir


def test_messages_of_caught_exceptions(backend):
    def f(a, i, z, x):
        try:
            a[i]
        except IndexError as e:
            print(e)
        try:
            1.0 / z
        except ZeroDivisionError as e:
            print(e)
        try:
            x[i + 5]
        except IndexError as e:
            print(e)
        try:
            math.sqrt(z - 1)
        except ValueError as e:
            print(str(e)[:28])  # from 3.14 on the operand follows, which compiled code leaves out

    behaves_alike(f, backend, lambda: [[1.0], 3, 0.0, vector()])


def test_shape_errors_are_caught(backend):
    def f(a, b, i):
        n = 0
        try:
            a + b
        except ValueError:
            n += 1
        try:
            a[i]
        except IndexError:
            n += 10
        try:
            a.reshape(len(b), -1)
        except ValueError:
            n += 100
        try:
            a[a > 9].max()
        except ValueError:
            n += 1000
        try:
            int(a[0] * np.inf)
        except OverflowError:
            n += 10000
        try:
            a[i] = 1.0
        except IndexError:
            n += 100000
        return n

    behaves_alike(f, backend, lambda: [vector(), np.ones(13), np.array([9])])


def test_catches_static_errors(backend):
    def f(v):
        n = 0
        try:
            len(v)
        except TypeError:
            n += 1
        try:
            v.shape
        except AttributeError:
            n += 10
        try:
            float("abc")
        except ValueError:
            n += 100
        try:
            undefined_name
        except NameError:
            n += 1000
        try:
            assert v, "no"
        except AssertionError:
            n += 10000
        return n

    behaves_alike(f, backend, lambda: [None])


def test_overflow_is_caught(backend):
    def f(v):
        n = 0
        try:
            math.exp(v)
        except OverflowError:
            n += 1
        try:
            v**v
        except OverflowError:
            n += 10
        try:
            np.zeros(-int(v))
        except ValueError:
            n += 100
        try:
            np.ones((int(v), 2)) @ np.ones(int(v))
        except ValueError:
            n += 1000
        try:
            np.concatenate([np.ones((2, int(v))), np.ones((2, 3))])
        except ValueError:
            n += 10000
        return n

    behaves_alike(f, backend, lambda: [1000.0])


def test_readonly_write_is_caught(backend):
    def f(a):
        try:
            a[0] = 2
        except ValueError:
            return 1

    behaves_alike(f, backend, lambda: [np.broadcast_to(1.0, (3,))])


def test_parse_number_with_fallback(backend):
    def f(n):
        out = []
        for i in range(n):
            s = f"{i}x" if i % 2 else f"{i}"
            try:
                out.append(int(s))
            except ValueError:
                out.append(None)
        return out

    behaves_alike(f, backend, lambda: [3])


def test_only_an_exception_that_is_looked_at_is_made(backend):
    def root(x):
        if x > 9:
            raise KeyError("large")
        return math.sqrt(x)

    def tally(xs):
        total, messages = 0.0, []
        for x in xs:
            try:
                try:
                    total += 1 / root(x)
                except (ValueError, IndexError):
                    total += 100
                except KeyError as error:
                    messages.append(str(error))
            except ArithmeticError as error:
                messages.append(type(error).__name__)
            if x > 4:
                try:
                    root(-x)
                except ValueError as error:
                    messages.append(str(len(error.args)))
        return total, messages

    def quiet(x):
        try:
            return root(x)
        except (ValueError, LookupError):
            return -1.0

    same_with_fallback(tally, np.array([4.0, -1, 0, 10, 5]), backend=backend)
    compiled = anfir.compile(quiet, backend=backend)
    assert [compiled(x) for x in (4.0, -1.0, 10.0)] == [2, -1, -1]
    assert "raised" not in anfir.ir.dump_ir(last_stage(quiet, 1.0))
