"""`with` statements and their context managers, against CPython."""

import numpy as np
import pytest
from behaviour import behaves_alike, vector


def test_exit_sees_the_type_of_the_exception(backend):
    class M:
        def __enter__(self):
            return self

        def __exit__(self, t, e, tb):
            return t is ZeroDivisionError

    def f(n):
        with M():
            return 1 / n
        return -1

    behaves_alike(f, backend, lambda: [0])


def test_errstate_ignore(backend):
    def f(x):
        with np.errstate(all="ignore"):
            return np.log(x)

    behaves_alike(f, backend, lambda: [vector()])


def test_with_break_continue_return(backend):
    class M:
        def __init__(self, log):
            self.log = log

        def __enter__(self):
            self.log.append("in")
            return len(self.log)

        def __exit__(self, *a):
            self.log.append("out")

    def f(n):
        log = []
        for i in range(n):
            with M(log) as a, M(log) as b:
                if i == 0:
                    continue
                if i == 2:
                    break
        with M(log):
            return log, a, b

    behaves_alike(f, backend, lambda: [4])


def test_exit_runs_when_the_target_of_with_cannot_be_unpacked(jit, capsys):
    class Manager:
        def __enter__(self):
            return 1, 2, 3

        def __exit__(self, *details):
            print("exit")

    def f():
        with Manager() as (a, b):
            return a + b

    with pytest.raises(ValueError, match="unpack"):
        jit(f)()
    assert capsys.readouterr().out == "exit\n"


def test_exit_is_given_a_traceback(jit):
    class Manager:
        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            return traceback is not None

    def f(n):
        with Manager():
            return 1 / n
        return -1

    assert jit(f)(0) == -1
