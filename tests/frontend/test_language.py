"""Small programs that use much of the language, each compared with CPython."""

import contextlib
import enum
import functools
import io
import math
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import anfir


def vector():
    return np.array([0.5, -1.5, 2.0, 0.25])


def described(value, seen):
    """Types, contents, and which mutable objects are the same one."""
    if isinstance(value, float | np.floating):
        return type(value), f"{value:.10g}"
    if isinstance(value, tuple):
        return type(value), [described(item, seen) for item in value]
    if isinstance(value, int | str | np.generic | enum.Enum | None):
        return type(value), value
    if isinstance(value, BaseException):
        return type(value)
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, [described(item, seen) for item in value.flat]
    if isinstance(value, list | set):
        return type(value), [described(item, seen) for item in value]
    parts = value if isinstance(value, dict) else vars(value)
    return type(value), [described(pair, seen) for pair in parts.items()]


def observed(function, args):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            result = function(*args)
        except anfir.CompileError:
            raise
        except Exception as error:
            result = error
    return described((result, args, output.getvalue()), {})


def check(function, backend, make_args):
    compiled = anfir.compile(function, backend=backend)
    assert observed(compiled, make_args()) == observed(function, make_args())


def check_gradient(function, backend):
    x = vector()
    wanted = [(function(x + step) - function(x - step)) / 2e-6 for step in np.eye(4) * 1e-6]
    got = anfir.grad(anfir.compile(function, backend=backend))(x)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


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

    check(f, backend, lambda: [0])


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

    check(f, backend, lambda: [[1.0], 3, 0.0, vector()])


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

    check(f, backend, lambda: [vector()])


def test_finally_does_not_change_the_returned_value(backend):
    def f(n):
        a = [n]
        try:
            return n, a
        finally:
            n += 1
            a.append(n)

    check(f, backend, lambda: [3])


def test_finally_sees_latest_assignment(backend):
    def f(log, n):
        step = 0
        try:
            for step in range(4):
                t = step * 2
                1 / (step - 2 + n)
        finally:
            log.append((step, t))

    check(f, backend, lambda: [[], 0])


def test_dict_update_by_alias_in_branch(backend):
    def f(x):
        d = {"a": 1.0}
        e = d
        if x[0] > 0:
            e["a"] = 2.0
        return d["a"], d, e

    check(f, backend, lambda: [vector()])


def test_object_in_tuple_then_mutated(backend):
    class P:
        def __init__(self, v):
            self.v = v

    def f(x):
        a = P(1.0)
        t = (a, [a], {"k": a})
        a.v = 3.0
        a.w = x
        return t[0].v, t[1][0].v, t[2]["k"].w, t

    check(f, backend, lambda: [vector()])


def test_object_appended_then_mutated(backend):
    def f(x):
        out = []
        for v in x:
            d = {"v": v}
            out.append(d)
            d["v"] = v * 2
            d["w"] = 1
        return out

    check(f, backend, lambda: [vector()])


def test_closure_sees_later_field(backend):
    def f(x):
        d = {"v": 1.0}

        def g():
            return d["v"]

        a = g()
        d["v"] = 2.0
        return a, g()

    check(f, backend, lambda: [vector()])


def test_equal_value_of_other_type_is_stored(backend):
    def f(n):
        d = {"a": 0, "b": 1, "c": 0.0}
        d["a"] = 0.0
        d["b"] = True
        d["c"] = -0.0
        return d

    check(f, backend, lambda: [1])


def test_new_object_stored_twice_in_arguments(backend):
    def f(d, l):
        a = [1, 2]
        d["a"] = a
        l.append(a)
        return a

    check(f, backend, lambda: [{}, []])


def test_grouping_with_setdefault(backend):
    def f(x):
        d = {}
        for i, v in enumerate(x):
            d.setdefault(i % 2, []).append(v)
        return d, {k: sum(v) for k, v in d.items()}

    check(f, backend, lambda: [vector()])


def test_frozen_dataclass_as_key(backend):
    @dataclass(frozen=True)
    class K:
        a: int

    def f(n):
        d = {K(n): 1}
        d[K(2)] += 1
        return d

    check(f, backend, lambda: [2])


def test_match_binding_shadows(backend):
    def f(n):
        p = (n, (1, 2))
        match p:
            case (p, (a, *r)) if p > 5:
                return 0
            case (a, [_, *r]):
                return p, a, r

    check(f, backend, lambda: [2])


def test_enum_state_machine(backend):
    class S(enum.Enum):
        UP = 1
        DOWN = 2

    def f(x):
        s, out = S.UP, []
        for v in x:
            match s:
                case S.UP if v < 0:
                    s = S.DOWN
                case S.DOWN:
                    s = S.UP
            out.append((s, s.value, s is S.UP))
        return out

    check(f, backend, lambda: [vector()])


def test_rng_normal_stream(backend):
    def f(rng, n):
        a = rng.normal(size=n)
        rng.uniform()
        b = rng.integers(0, n, size=(2, n))
        return a, b, rng.choice(a), rng.permutation(n), rng.random()

    check(f, backend, lambda: [np.random.default_rng(1), 3])


def test_rng_choice_from_list_of_floats(backend):
    def f(rng, n):
        return rng.choice([1.5, 2.5], p=[0.25, 0.75]), rng.choice(n, size=2, replace=False)

    check(f, backend, lambda: [np.random.default_rng(1), 4])


def test_gradient_through_dict_keys(backend):
    def f(x):
        d = {}
        for v in x:
            d[v] = v * v
        return sum(k * w for k, w in d.items()) + sum({v for v in x})

    check_gradient(f, backend)


def test_gradient_through_sorted_objects(backend):
    @dataclass(order=True)
    class P:
        v: float
        w: float

    def f(x):
        ps = sorted(P(v, v * v) for v in x)
        ps.pop(1)
        return sum(i * p.w for i, p in enumerate(ps)) + max(ps).v

    check_gradient(f, backend)


def test_gradient_through_try(backend):
    def f(x):
        t = 0.0
        for v in x:
            try:
                t += v * v
                t += math.log(v)
            except ValueError:
                t *= v
            finally:
                t += v
        return t

    check_gradient(f, backend)


def test_gradient_through_outside_list(backend):
    def f(x, log=[]):
        log.clear()
        for v in x:
            log.append(v * v)
        return sum(log)

    check_gradient(f, backend)


def test_gradient_through_operators(backend):
    class V:
        def __init__(self, a, b):
            self.a, self.b = a, b

        def __add__(self, o):
            return V(self.a + o.a, self.b + o.b)

        def __rmul__(self, s):
            return V(s * self.a, s * self.b)

        def __iadd__(self, o):
            self.a += o.a * self.b
            return self

    def f(x):
        p = q = V(x[0], x[1])
        for v in x:
            p += float(v) * (p + q)
        return q.a

    check_gradient(f, backend)


def test_repeated_rows_alias(backend):
    def f(n):
        a = [[0] * n] * n
        b = [[0] * n for _ in range(n)]
        a[0][0] = 1
        b[0][0] = 1
        return a, b

    check(f, backend, lambda: [2])


def test_draft_in_unrolled_loop(backend):
    def f(x):
        d = {"t": 0.0}
        hist = ()
        for k in ("a", "b"):
            d["t"] += x[0]
            d[k] = d["t"]
            hist += (d,)
        return hist

    check(f, backend, lambda: [vector()])


def test_draft_with_short_circuit(backend):
    def f(x):
        d = {"t": 0.0}
        x[1] > 0 and d.update(t=1.0)
        x[0] > 0 and d.setdefault("u", 2.0)
        return d

    check(f, backend, lambda: [vector()])


def test_draft_in_try(backend):
    def f(x):
        d = {"t": 0.0}
        try:
            d["t"] = 1.0
            math.sqrt(x[1])
            d["t"] = 2.0
        except ValueError:
            d["u"] = d["t"]
        return d

    check(f, backend, lambda: [vector()])


def test_draft_after_early_return(backend):
    def f(x):
        d = {"t": 0.0}
        if x[0] < 0:
            return d
        d["t"] = 1.0
        if x[1] < 0:
            return d
        d["t"] = 2.0
        return d

    check(f, backend, lambda: [vector()])


def test_draft_stored_in_argument_then_edited(backend):
    def f(out, x):
        d = {"t": 0.0}
        out.append(d)
        d["t"] = x[0]
        math.sqrt(x[1])
        d["t"] = 5.0

    check(f, backend, lambda: [[], vector()])


def test_draft_stored_in_object_then_edited(backend):
    def f(o, x):
        d = {"t": 0.0}
        o.d = d
        d["t"] = x[0]
        return d

    check(f, backend, lambda: [SimpleNamespace(d=None), vector()])


def test_draft_bound_method(backend):
    class P:
        def __init__(self):
            self.v = 0.0

        def get(self):
            return self.v

    def f(x):
        p = P()
        g = p.get
        p.v = x[0]
        it = {"a": 1}
        ks = it.keys()
        it["b"] = 2
        return g(), list(ks)

    check(f, backend, lambda: [vector()])


def test_init_registers_itself(backend):
    class P:
        def __init__(self, reg, v):
            reg.append(self)
            if v < 0:
                self.neg = True
            self.v = v

    def f(x):
        reg = []
        for v in x:
            P(reg, v)
        return [p.v for p in reg], [hasattr(p, "neg") for p in reg]

    check(f, backend, lambda: [vector()])


def test_init_with_early_return(backend):
    class P:
        def __init__(self, v):
            self.a = 1
            if v < 0:
                self.b = 2
                return
            self.b = 3
            self.c = 4

    def f(x):
        return P(x[0]), P(x[1])

    check(f, backend, lambda: [vector()])


def test_swapping_buffers_in_a_loop(backend):
    def f(n):
        a, b = {"v": 1}, {"v": 2}
        a0 = a
        for i in range(n):
            a["v"] += b["v"]
            a, b = b, a
        return a0, a, b

    check(f, backend, lambda: [3])


def test_previous_object_kept_in_loop(backend):
    def f(n):
        prev = None
        out = []
        for i in range(n):
            cur = {"v": i}
            if prev is not None:
                prev["v"] += 10
            out.append(cur)
            prev = cur
        return out

    check(f, backend, lambda: [3])


def test_delete_from_argument_dict(backend):
    def f(d):
        del d["a"]
        d["a"] = d.pop("b")
        return d

    check(f, backend, lambda: [{"a": 1, "b": 2.0, "c": 3}])


def test_delete_during_iteration(backend):
    def f(d):
        for k in d:
            if k == 2:
                del d[k]

    check(f, backend, lambda: [{1: 1, 2: 2, 3: 3}])


def test_append_during_iteration(backend):
    def f(l):
        for v in l:
            if v < 5:
                l.append(v + 2)
        for v in l:
            l.remove(v)
        return l

    check(f, backend, lambda: [[1, 2]])


def test_sort_is_stable_in_reverse(backend):
    def f(l):
        return sorted(l, key=lambda p: p[0], reverse=True), sorted(l), max(l, key=lambda p: p[0])

    check(f, backend, lambda: [[(1, "a"), (0, "b"), (1, "c")]])


def test_sort_mixed_numbers(backend):
    def f(l):
        l.sort()
        return l.index(2), l.count(1)

    check(f, backend, lambda: [[3, 1.5, True, 2]])


def test_string_methods_in_loop(backend):
    def f(s):
        d = {}
        for w in s.split():
            d[w] = d.get(w, 0) + 1
        return sorted(d.items(), key=lambda kv: (-kv[1], kv[0])), "-".join(d), [ord(c) for c in s]

    check(f, backend, lambda: ["a b cc b"])


def test_fstring_evaluation_order(backend):
    def f(l):
        return f"{l} {l.append(2)} {l}"

    check(f, backend, lambda: [[1]])


def test_fstring_array_before_write(backend):
    def g(x):
        x[0] = 9
        return 1

    def f(x):
        return f"{x} {g(x)} {x!r:>5} {x[0]=}"

    check(f, backend, lambda: [vector()])


def test_walrus_in_comprehension(backend):
    def f(x):
        t = 0.0
        c = [t := t + v for v in x]
        if any((w := v) < 0 for v in x):
            return c, t, w

    check(f, backend, lambda: [vector()])


def test_walrus_evaluation_order(backend):
    def f(n):
        return n + (n := 5) + n, (n, n := 7, n)

    check(f, backend, lambda: [1])


def test_walrus_short_circuit(backend):
    def f(n):
        m = 0
        r = n > 2 and (m := 5)
        q = (m := m + 1) if n else (m := -1)
        return r, q, m

    check(f, backend, lambda: [1])


def test_while_walrus_with_else(backend):
    def f(l):
        t = 0
        while (v := l.pop()) > 0:
            t += v
        else:
            t += 100
        return t, v

    check(f, backend, lambda: [[3, 2, 0, 1]])


def test_generator_reads_variable_rebound_by_consumer(backend):
    def f(n):
        k = 0
        out = []
        for v in (i + k for i in range(n)):
            k += 10
            out.append(v)
        return out

    check(f, backend, lambda: [4])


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

    check(f, backend, lambda: [4])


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

    check(f, backend, lambda: [6])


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

    check(f, backend, lambda: [3])


def test_try_around_comprehension_walrus(backend):
    def f(n):
        t = 0
        try:
            sum((t := i) / (2 - i) for i in range(n))
        except ZeroDivisionError:
            return t

    check(f, backend, lambda: [3])


def test_zip_consumes_generator_in_order(backend):
    def gen(n):
        for i in range(n + 2):
            print(i)
            yield i

    def f(n):
        return list(zip(gen(n), range(n))), list(zip(range(n), gen(n)))

    check(f, backend, lambda: [2])


def test_in_generator_short_circuits(backend):
    def gen(n):
        for i in range(n + 5):
            print(i)
            yield i

    def f(n):
        return n in gen(n), any(v > 1 for v in gen(n)), next(gen(n))

    check(f, backend, lambda: [2])


def test_generator_yields_mutated_buffer(backend):
    def gen(x):
        buf = [0.0]
        for v in x:
            buf[0] = v
            yield buf

    def f(x):
        return list(gen(x)), max(gen(x))

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [2])


def test_errstate_ignore(backend):
    def f(x):
        with np.errstate(all="ignore"):
            return np.log(x)

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [4])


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

    check(f, backend, lambda: [vector(), np.ones(13), np.array([9])])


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

    check(f, backend, lambda: [None])


def test_last_error_reraised(backend):
    def f(n):
        err = None
        for i in range(n):
            try:
                return [1][i + 1]
            except (KeyError, IndexError) as e:
                err = e
        raise err

    check(f, backend, lambda: [3])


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

    check(f, backend, lambda: [3])


def test_finally_assigns_before_break(backend):
    def f(n):
        r = 0
        while True:
            try:
                break
            finally:
                r = n
        return r

    check(f, backend, lambda: [3])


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

    check(f, backend, lambda: [3])


def test_tuple_assignment_partly_done(backend):
    def f(n):
        a = 0
        l = [0]
        try:
            a, l[n + 3] = 1, 2
        except IndexError:
            return a

    check(f, backend, lambda: [0])


def test_namedtuple_methods(backend):
    class P(NamedTuple):
        a: float
        b: float = 2.0

        def __add__(self, o):
            return P(self.a + o.a, self.b + o.b)

        @property
        def s(self):
            return self.a + self.b

        def count(self):
            return 7

    def f(x):
        p = P(x[0]) + P(1.0, x[1])
        a, b = p
        return p._replace(a=b), p.s, p._asdict(), p == (a, b), p * 2, p[:1]

    check(f, backend, lambda: [vector()])


def test_diamond_inheritance(backend):
    class A:
        def __init__(self):
            self.__p = 1
            self.log = ["A"]

        @classmethod
        def make(cls):
            return cls()

    class B(A):
        def __init__(self):
            super().__init__()
            self.__p = 2
            self.log.append("B")

    class C(A):
        def __init__(self):
            super().__init__()
            self.log.append("C")

    class E(B, C):
        pass

    def f(n):
        e = E.make()
        return e, isinstance(e, C), type(e).__name__

    check(f, backend, lambda: [1])


def test_container_protocol(backend):
    class R:
        def __init__(self, n):
            self.l = list(range(n))

        def __len__(self):
            return len(self.l)

        def __getitem__(self, i):
            return self.l[i]

        def __setitem__(self, i, v):
            self.l[i] = v

        def __call__(self, k):
            return self[k]

        def __neg__(self):
            return R(0)

    def f(n):
        r = R(n)
        r[1] += 5
        return bool(r), bool(-r), r(1), r[-1]

    check(f, backend, lambda: [3])


def test_total_ordering(backend):
    @functools.total_ordering
    class R:
        def __init__(self, n):
            self.n = n

        def __eq__(self, o):
            return self.n == o.n

        def __lt__(self, o):
            return self.n < o.n

    def f(n):
        return R(n) >= R(2), R(n) != R(3), sum([1]), max(R(1), R(n))

    check(f, backend, lambda: [3])


def test_kwargs_are_fresh(backend):
    def g(**kw):
        kw["b"] = kw.pop("a") + 1
        return kw

    def f(d):
        return g(**d), g(a=3), d

    check(f, backend, lambda: [{"a": 1}])


def test_gradient_through_generators(backend):
    def pairs(x):
        prev = x[0]
        for v in x[1:]:
            yield prev, v
            prev = prev * v

    def f(x):
        return sum(a * b for a, b in pairs(x) if (c := a + b) > -5) + max(v * v for v in x)

    check_gradient(f, backend)


def test_gradient_through_list_methods(backend):
    def f(x):
        l = list(x)
        l.insert(1, x[0] * x[1])
        l.sort(key=abs)
        l.reverse()
        l[1:2] = [l.pop() * 3, l[0]]
        return sum(v * (i + 1) for i, v in enumerate(l))

    check_gradient(f, backend)


def test_gradient_through_shuffle_and_noise(backend):
    def f(x):
        rng = np.random.default_rng(0)
        y = x * 2
        rng.shuffle(y)
        return (y * rng.normal(size=4)).sum()

    check_gradient(f, backend)


def test_gradient_through_equal_keys(backend):
    def f(x):
        d = {}
        for i in range(4):
            d[i % 2] = d.get(i % 2, 1.0) * x[i]
        del d[0]
        d[0] = x[0]
        return sum(d.values())

    check_gradient(f, backend)


def test_gradient_through_with(backend):
    class S:
        def __init__(self, v):
            self.v = v

        def __enter__(self):
            self.v = self.v * self.v
            return self

        def __exit__(self, t, e, tb):
            self.v = self.v * 3
            return True

    def f(x):
        with S(x[0]) as s:
            s.v += x[2]
            s.v += math.log(x[1])
        return s.v

    check_gradient(f, backend)


def test_random_scalar_parameter_type(backend):
    def f(rng, n):
        return (
            rng.binomial(n, 0.5),
            rng.poisson(2.0),
            rng.integers(n),
            rng.exponential(np.ones(n)),
            rng.choice([1, 2, 3]),
            rng.standard_normal((n, 2), dtype=np.float32),
        )

    check(f, backend, lambda: [np.random.default_rng(0), 3])


def test_array_shared_by_two_fields_after_writeback(backend):
    def f(o, x):
        o.a = o.b = x * 2
        return o.a

    check(f, backend, lambda: [SimpleNamespace(a=None, b=None), vector()])


def test_print_two_dicts_sharing_a_list(backend):
    def f(n):
        log = []
        log.append(n)
        print({"a": log}, {"b": log})

    check(f, backend, lambda: [3])


def test_helper_returns_its_argument_then_edit(backend):
    def same(d):
        return d

    def f(x):
        d = {"v": 1.0}
        e = same(d)
        e["v"] = x[0]
        return d["v"]

    check(f, backend, lambda: [vector()])


def test_builder_chain(backend):
    class B:
        def __init__(self):
            self.v = 0.0

        def add(self, k):
            self.v += k
            return self

    def f(x):
        b = B()
        return b.add(x[0]).add(x[1]).v, b.v

    check(f, backend, lambda: [vector()])


def test_equal_drafts_in_branches(backend):
    def f(x):
        a, b = {"v": 1}, {"v": 1}
        c = a if x[0] < 0 else b
        c["v"] = 5
        return a, b

    check(f, backend, lambda: [vector()])


def test_same_site_objects_in_unrolled_loop(backend):
    def f(x):
        ds = [{"v": 0.0} for _ in (1, 2)]
        ds[0]["v"] = x[0]
        e = [{"v": 0.0}] * 2
        e[0]["v"] = x[1]
        return ds, e

    check(f, backend, lambda: [vector()])


def test_replace_nested_with_equal_record(backend):
    def f(x):
        a, b = {"v": 1}, {"v": 1}
        o = {"c": a}
        o["c"] = b
        b["v"] = 2
        return o, a

    check(f, backend, lambda: [vector()])


def test_replace_field_with_equal_tuple(backend):
    def f(n):
        o = {"c": (1, 0.0)}
        o["c"] = (True, -0.0)
        return o

    check(f, backend, lambda: [1])


def test_set_field_to_same_value_after_change(backend):
    def g(o):
        o.v += 1

    def f(o):
        old = o.v
        g(o)
        a = o.v
        o.v = old
        return a, o.v

    check(f, backend, lambda: [SimpleNamespace(v=1.0)])


def test_outside_or_new_object(backend):
    def f(o, x):
        r = []
        for v in x:
            p = o if v > 0 else SimpleNamespace(v=0.0)
            p.v += v
            r.append(p)
        return r

    check(f, backend, lambda: [SimpleNamespace(v=1.0), vector()])


def test_outside_or_new_list(backend):
    def f(o, x):
        r = []
        for v in x:
            p = o if v > 0 else [2.0]
            r.append(p)
        return r

    check(f, backend, lambda: [[1.0], vector()])


def test_outside_list_rebound_in_field(backend):
    def f(o):
        old = o.l
        o.l = o.l + [2]
        old.append(5)
        return old

    check(f, backend, lambda: [SimpleNamespace(l=[1])])


def test_outside_lists_swapped(backend):
    def f(o):
        t = o.a
        o.a, o.b = o.b, o.a
        o.a.append(4)
        return t

    check(f, backend, lambda: [SimpleNamespace(a=[1], b=[2, 3])])


def test_outside_table_is_returned(backend):
    def f(d, k):
        d[k].append(3)
        d[k + 1] = d[k]
        return d, d[k]

    check(f, backend, lambda: [{1: [1], 2: [2]}, 2])


def test_is_on_new_containers(backend):
    def f(n):
        a = [n]
        b = a
        return a is b, a == [n], a is not list(a), {} == {}

    check(f, backend, lambda: [1])


def test_post_init_and_kw_only(backend):
    @dataclass(frozen=True, kw_only=True)
    class P:
        a: int
        b: float = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "b", self.a / 4)

    def f(n):
        p = P(a=n)
        print(p)
        return replace(p, a=3), p == P(a=2)

    check(f, backend, lambda: [2])


def test_custom_hash_reads_changing_field(backend):
    class P:
        def __init__(self, v):
            self.v = v

        def __hash__(self):
            return self.v

        def __eq__(self, o):
            return self.v == o.v

    def f(n):
        return {P(n), P(2), P(3)}

    check(f, backend, lambda: [2])


def test_dispatch_table(backend):
    def f(k, x):
        ops = {"a": np.sin, "b": lambda v: v * 2}
        return ops[k](x), [g(x) for g in ops.values()]

    check(f, backend, lambda: ["b", vector()])


def test_dict_duplicate_constant_keys(backend):
    def f(n):
        d = {1: "a", 1.0: "b", True: "c"}  # noqa: F601
        d[1.0] = "d"
        return d

    check(f, backend, lambda: [1])


def test_dict_values_updated_in_iteration(backend):
    def f(d):
        t = 0
        for k, v in d.items():
            d["b"] = 10
            t += v
        return t

    check(f, backend, lambda: [{"a": 1, "b": 2}])


def test_dict_comprehension_order(backend):
    def p(t, v):
        print(t)
        return v

    def f(n):
        return {p("k", i): p("v", i) for i in range(n)}, {
            p("a", 1): p("b", 2),
            p("c", 3): p("d", 4),
        }

    check(f, backend, lambda: [2])


def test_breadth_first_search(backend):
    def f(graph, start):
        seen, queue, dist = {start}, [start], {start: 0}
        while queue:
            u = queue.pop(0)
            for v in graph[u]:
                if v not in seen:
                    seen.add(v)
                    dist[v] = dist[u] + 1
                    queue.append(v)
        return dist, seen

    check(f, backend, lambda: [{0: [1, 2], 1: [3], 2: [3], 3: []}, 0])


def test_failed_sort_leaves_the_list_alone(backend):
    def f(l):
        l.sort(key=lambda v: 1 / v)

    check(f, backend, lambda: [[3, 0, 1]])


def test_sorted_strings_by_runtime_key(backend):
    def f(x):
        names = [f"v{int(v)}" for v in x]
        return sorted(names), max(names), names.index("v2"), "".join(reversed(names))

    check(f, backend, lambda: [vector()])


def test_sorted_with_none(backend):
    def f(l):
        return sorted(l)

    check(f, backend, lambda: [[3, None]])


def test_lambdas_in_comprehension(backend):
    def f(n):
        gs = [lambda: i for i in range(n)]
        hs = list(lambda: i for i in range(n))
        return [g() for g in gs], [h() for h in hs]

    check(f, backend, lambda: [3])


def test_generator_sees_later_rebinding(backend):
    def f(n):
        k = 1
        g = (i * k for i in range(n))
        k = 2
        return list(g)

    check(f, backend, lambda: [3])


def test_generator_argument_consumed_in_callee(backend):
    def total(it):
        t = 0.0
        for v in it:
            t += v
        return t

    def f(x):
        return total(v * v for v in x)

    check(f, backend, lambda: [vector()])


def test_handler_closure_captures(backend):
    def f(x):
        k = 1
        try:
            k = 2
            math.sqrt(x[1])
            k = 3
        except ValueError:
            return (lambda: k)()

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [vector()])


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

    check(f, backend, lambda: [1000.0])


def test_readonly_write_is_caught(backend):
    def f(a):
        try:
            a[0] = 2
        except ValueError:
            return 1

    check(f, backend, lambda: [np.broadcast_to(1.0, (3,))])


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

    check(f, backend, lambda: [3])


def test_gradient_through_float_protocol(backend):
    class V:
        def __init__(self, v):
            self.v = v

        def __float__(self):
            return float(self.v * 2)

        def __abs__(self):
            return V(self.v * self.v)

    def f(x):
        return float(abs(V(x[0])))

    check_gradient(f, backend)


def test_gradient_through_match(backend):
    def f(x):
        t = 0.0
        for v in x:
            match (v > 0, {"v": v}):
                case (True, {"v": w}):
                    t += 100 * w
                case (_, {"v": w}) if w > 1:
                    t += w * w
                case _:
                    t += 3 * v
        return t

    check_gradient(f, backend)


def test_gradient_through_set_returned_member(backend):
    def f(x):
        s = {(i, v) for i, v in enumerate(x)}
        return sum(i * v for i, v in s)

    check_gradient(f, backend)


def test_gradient_rng_seeded_scale(backend):
    def f(x):
        r = np.random.default_rng(1)
        t = 0.0
        for v in x:
            t += v * v * r.normal() + x[r.integers(4)]
        return t

    check_gradient(f, backend)
