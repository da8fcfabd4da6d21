"""No failure is swallowed, and none passes a handler while it looks like Python's."""

import abc
import contextlib
import sys

import numpy as np
import pytest
from checks import always_refused, needs_python, same_as_cpython

import anfir


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        chain = error, error.__cause__, error.__context__
        return [type(link) for link in chain]


def same_outcome(jit, function, *args):
    assert outcome(jit(function), *args) == outcome(function, *args)


def forever(value):
    while True:
        yield value


def noting(log, count):
    for k in range(count):
        log.append(k)
        yield k


def test_unpacking_takes_one_item_too_many_and_no_more(backend):
    def f(log, count):
        try:
            a, b = noting(log, count)
        except ValueError:
            return -1
        return a + b

    for count in (1, 2, 9):
        same_as_cpython(f, [0], count, backend=backend)


def test_unpacking_an_endless_generator_raises(jit):
    def f(n):
        a, b = forever(n)
        return a + b

    with pytest.raises(ValueError, match="too many values"):
        jit(f)(4)


def test_an_endless_loop_is_not_dropped_as_dead_code(jit):
    def f(n):
        if n > 0:
            list(forever(n))
        while n < 0:
            pass
        return 1

    compiled = jit(f)
    assert compiled(0) == 1
    for n in (1, -1):
        with pytest.raises(anfir.CompileError, match="never ends"):
            compiled(n)


def first_above(limit, count):
    return next(k for k in range(count) if k > limit)


def firsts(count):
    for limit in range(3):
        yield first_above(limit, count)


def careful_firsts(count):
    for limit in range(3):
        try:
            found = first_above(limit, count)
        except StopIteration:
            return
        yield found


def stopping(count):
    yield 1
    if count < 3:
        raise StopIteration


@pytest.mark.parametrize("generator", [firsts, careful_firsts, stopping])
def test_stop_iteration_leaves_a_generator_as_runtime_error(jit, generator):
    def f(count):
        first_above(0, 2)
        try:
            return sum(generator(count))
        except StopIteration:
            return -1

    compiled = jit(f)
    for count in (2, 9):
        assert outcome(compiled, count) == outcome(f, count)


def test_stop_iteration_of_the_consumer_stays_itself(jit):
    def f(count):
        return [first_above(limit + 2, count) for limit in firsts(count)]

    same_outcome(jit, f, 5)


def test_stop_iteration_that_would_end_map_is_refused(jit):
    def f(count):
        try:
            return sum(map(lambda limit: first_above(limit, count), range(3)))
        except Exception:
            return -1

    compiled = jit(f)
    assert compiled(9) == f(9)
    with pytest.raises(anfir.CompileError, match="StopIteration"):
        compiled(2)


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


def allocate(n):
    return len(np.cumsum(np.ones(n)).nonzero()[0])


@pytest.mark.parametrize(("fail", "error"), [(depth, RecursionError), (allocate, MemoryError)])
def test_a_lack_of_resources_does_not_skip_handlers_unnoticed(jit, fail, error):
    def named(n):
        try:
            return fail(n)
        except error:
            return -1

    def covered(n):
        try:
            return fail(n)
        except ValueError:
            return -2
        except:  # noqa: E722
            return -1

    def cleaned(n):
        try:
            return fail(n)
        finally:
            state[0] = n

    def unrelated(n):
        try:
            with np.errstate(all="ignore"):
                return fail(n)
        except ValueError:
            return -1

    state = np.zeros(1)
    for compiled in map(jit, (named, covered, cleaned)):
        assert compiled(3) == 3
        with pytest.raises(anfir.CompileError, match=error.__name__):
            compiled(2**50)
    with pytest.raises(error):
        jit(unrelated)(2**50)


def test_system_exit_of_a_callback_runs_finally(jit):
    def f(state):
        try:
            anfir.callback(lambda: sys.exit(3), like=None)
        finally:
            state[0] = 1.0

    with pytest.raises(SystemExit):
        jit(f)(state := np.zeros(1))
    assert state[0] == 1.0


def test_our_overflow_is_not_caught_behind_a_callback(jit):
    square = jit(lambda n: n * n)

    def in_python(n):
        return square(n) % 7

    def f(n):
        try:
            return anfir.callback(in_python, n, like=0)
        except ArithmeticError:
            return -1

    with pytest.raises(OverflowError, match="64 bits"):
        jit(f)(2**40)


def test_a_callback_of_another_type_is_not_the_programs_error(jit):
    def f(n):
        try:
            return anfir.callback(np.ones, n, like=0.0)
        except TypeError:
            return -1

    with pytest.raises(TypeError, match="`like` has"):
        jit(f)(2)


class Steps:
    @staticmethod
    def up(x):
        return x + 1

    by_name = (up,)


def test_a_static_method_can_be_called_unbound(backend):
    same_as_cpython(lambda x: Steps.by_name[0](x), 1, backend=backend)


def test_a_raise_in_a_handler_has_a_context(jit):
    def f(x, how):
        try:
            return 1 / x
        except ZeroDivisionError as error:
            if how == 0:
                raise KeyError(x)
            if how == 1:
                raise ValueError from None
            raise error

    compiled = jit(f)
    for how in range(3):
        assert outcome(compiled, 0, how) == outcome(f, 0, how)


class Virtual(Exception, metaclass=abc.ABCMeta):
    pass


Virtual.register(ZeroDivisionError)


@pytest.mark.parametrize("classes", [Virtual, float, (KeyError, (ZeroDivisionError,))])
def test_except_takes_only_real_bases(jit, classes):
    def f(x):
        try:
            return 1 / x
        except classes:
            return -1

    assert outcome(jit(f), 0)[0] is outcome(f, 0)[0]


class Loud(Exception):
    def __init__(self, number):
        print("made", number)


def test_an_exception_that_is_kept_is_made_at_once(jit, capsys):
    def f(n):
        error = Loud(n)
        print("between")
        raise error

    with contextlib.suppress(Loud):
        jit(f)(1)
    assert capsys.readouterr().out == "made 1\nbetween\n"


def give_up(history):
    history.append(2)
    raise ValueError(history)


def test_an_exception_is_not_used_after_its_list_has_changed(jit):
    def shown_late(history):
        try:
            give_up(history)
        except ValueError as error:
            history.append(3)
            return str(error)

    def cleaned(history):
        try:
            give_up(history)
        finally:
            history.clear()

    def shown_first(history):
        try:
            give_up(history)
        except ValueError as error:
            text = str(error)
            history.append(3)
            return text

    assert jit(shown_first)([1]) == shown_first([1])
    for f in (shown_late, cleaned):
        with pytest.raises(anfir.CompileError, match="that the exception holds"):
            jit(f)([1])


class NoExit:
    def __enter__(self):
        pass


@pytest.mark.parametrize("manager", [NoExit(), 1.5])
def test_with_needs_both_methods_before_it_starts(jit, manager):
    def f(state):
        with manager:
            state[0] = 1.0

    with pytest.raises(TypeError, match="context manager"):
        jit(f)(state := np.zeros(1))
    assert state[0] == 0.0


def test_a_kept_exception_does_not_go_stale(jit, backend):
    def kept(x, grows):
        items = [x]
        items.append(x)
        try:
            raise ValueError(items)
        except ValueError as error:
            last = error
        if grows:
            items.append(2.0)
        return str(last)

    def kept_in_a_loop(x):
        items, errors = [], []
        for _ in range(int(x)):
            items.append(x)
            try:
                raise ValueError(items)
            except ValueError as error:
                errors.append(error)
        return str(errors[0])

    assert jit(lambda x: kept(x, False))(1.0) == "[1.0, 1.0]"
    words = "that the exception holds"
    needs_python(lambda x: kept(x, True), 2.0, backend=backend, match=words)
    always_refused(kept_in_a_loop, 2.0, backend=backend, match=words)


def test_a_constructor_may_not_change_the_copy_that_it_gets(jit):
    class Noted(Exception):
        def __init__(self, notes, adds):
            if adds:
                notes.append(1.0)

    def count(x, adds):
        notes = [x]
        try:
            raise Noted(notes, adds)
        except Noted:
            return len(notes)

    assert jit(count)(1.0, False) == 1
    with pytest.raises(anfir.CompileError, match="changed an argument"):
        jit(count)(1.0, True)


def test_stop_iteration_from_a_callback_in_a_generator(jit):
    def take(n):
        if n > 1:
            raise StopIteration
        return 1.0

    def items(kind):
        for n in range(4):
            try:
                item = anfir.callback(take, n, like=1.0)
            except kind:
                return
            yield item

    def step(n):
        return anfir.grad(lambda x: x * np.ones(2)[n % 2])(anfir.callback(take, n, like=1.0))

    assert jit(lambda: sum(items(StopIteration)))() == 2.0
    with pytest.raises(RuntimeError, match="generator raised StopIteration"):
        jit(lambda: sum(items(KeyError)))()
    total = jit(lambda count: sum(step(n) for n in range(count)))
    assert total(2) == 2.0
    with pytest.raises(anfir.CompileError, match="StopIteration from a callback"):
        total(3)


@pytest.mark.usefixtures("fallback")
def test_next_of_the_callers_iterator_is_no_type_error(jit):
    with pytest.raises(anfir.CompileError, match="`next` of"):
        jit(lambda items: next(items), strict=True)(iter([1.0]))
    items = iter([1.0, 2.0])
    assert (jit(lambda items: next(items))(items), *items) == (1.0, 2.0)
    with pytest.raises(TypeError):
        jit(lambda items: next(items), strict=True)([1.0])
