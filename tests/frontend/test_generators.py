"""Generator functions and expressions run in the order that CPython runs them."""

import numpy as np
from behaviour import behaves_alike, vector
from checks import same_as_cpython


def test_generator_reads_variable_rebound_by_consumer(backend):
    def f(n):
        k = 0
        out = []
        for v in (i + k for i in range(n)):
            k += 10
            out.append(v)
        return out

    behaves_alike(f, backend, lambda: [4])


def test_generator_with_nonlocal_consumer(backend):
    def f(n):
        k = 0

        def gen():
            for i in range(n):
                yield i + k

        t = 0
        for v in gen():
            k += 10
            t += v
        return t

    behaves_alike(f, backend, lambda: [4])


def test_generator_early_return_and_else(backend):
    def gen(n):
        for i in range(n):
            print("g", i)
            yield i
            if i == 4:
                return
        print("end")

    def f(n):
        for v in gen(n):
            if v == 9:
                break
        else:
            print("else", v)
        for v in gen(n):
            for w in gen(v):
                if w == 2:
                    return v, w

    behaves_alike(f, backend, lambda: [6])


def test_try_around_generator_loop(backend):
    def gen(n):
        for i in range(n):
            yield 1 / (2 - i)

    def f(n):
        t = 0.0
        k = 0
        try:
            for v in gen(n):
                t += v
                k += 1
        except ZeroDivisionError:
            return t, k, v

    behaves_alike(f, backend, lambda: [3])


def test_try_around_comprehension_walrus(backend):
    def f(n):
        t = 0
        try:
            sum((t := i) / (2 - i) for i in range(n))
        except ZeroDivisionError:
            return t

    behaves_alike(f, backend, lambda: [3])


def test_zip_consumes_generator_in_order(backend):
    def gen(n):
        for i in range(n + 2):
            print(i)
            yield i

    def f(n):
        return list(zip(gen(n), range(n))), list(zip(range(n), gen(n)))

    behaves_alike(f, backend, lambda: [2])


def test_in_generator_short_circuits(backend):
    def gen(n):
        for i in range(n + 5):
            print(i)
            yield i

    def f(n):
        return n in gen(n), any(v > 1 for v in gen(n)), next(gen(n))

    behaves_alike(f, backend, lambda: [2])


def test_generator_yields_mutated_buffer(backend):
    def gen(x):
        buf = [0.0]
        for v in x:
            buf[0] = v
            yield buf

    def f(x):
        return list(gen(x)), max(gen(x))

    behaves_alike(f, backend, lambda: [vector()])


def test_max_key_and_generator_interleave(backend):
    def gen(n):
        for i in range(n):
            print("g", i)
            yield i

    def key(i):
        print("k", i)
        return -i

    def f(n):
        return max(gen(n), key=key), sorted(gen(n), key=key), list(map(key, filter(key, gen(n))))

    behaves_alike(f, backend, lambda: [2])


def test_generator_sees_later_rebinding(backend):
    def f(n):
        k = 1
        g = (i * k for i in range(n))
        k = 2
        return list(g)

    behaves_alike(f, backend, lambda: [3])


def test_generator_argument_consumed_in_callee(backend):
    def total(it):
        t = 0.0
        for v in it:
            t += v
        return t

    def f(x):
        return total(v * v for v in x)

    behaves_alike(f, backend, lambda: [vector()])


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


def test_a_function_with_a_builtins_name_may_consume_a_generator(backend):
    def update(items):
        return sum(items)

    def fn(x):
        total = 0.0
        for i in range(3):
            total += update(i * k for k in x)
        return total

    same_as_cpython(fn, np.arange(3.0), backend=backend)
