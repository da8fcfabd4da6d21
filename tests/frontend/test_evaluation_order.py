"""Assignment expressions, and the order in which the parts of an expression are evaluated."""

from behaviour import behaves_alike, vector


def test_fstring_evaluation_order(backend):
    def f(l):
        return f"{l} {l.append(2)} {l}"

    behaves_alike(f, backend, lambda: [[1]])


def test_fstring_array_before_write(backend):
    def g(x):
        x[0] = 9
        return 1

    def f(x):
        return f"{x} {g(x)} {x!r:>5} {x[0]=}"

    behaves_alike(f, backend, lambda: [vector()])


def test_walrus_in_comprehension(backend):
    def f(x):
        t = 0.0
        c = [t := t + v for v in x]
        if any((w := v) < 0 for v in x):
            return c, t, w

    behaves_alike(f, backend, lambda: [vector()])


def test_walrus_evaluation_order(backend):
    def f(n):
        return n + (n := 5) + n, (n, n := 7, n)

    behaves_alike(f, backend, lambda: [1])


def test_walrus_short_circuit(backend):
    def f(n):
        m = 0
        r = n > 2 and (m := 5)
        q = (m := m + 1) if n else (m := -1)
        return r, q, m

    behaves_alike(f, backend, lambda: [1])


def test_while_walrus_with_else(backend):
    def f(l):
        t = 0
        while (v := l.pop()) > 0:
            t += v
        else:
            t += 100
        return t, v

    behaves_alike(f, backend, lambda: [[3, 2, 0, 1]])


def test_dict_comprehension_order(backend):
    def p(t, v):
        print(t)
        return v

    def f(n):
        return {p("k", i): p("v", i) for i in range(n)}, {
            p("a", 1): p("b", 2),
            p("c", 3): p("d", 4),
        }

    behaves_alike(f, backend, lambda: [2])
