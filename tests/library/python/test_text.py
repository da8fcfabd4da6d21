"""Strings, formatting and printing, against CPython."""

from behaviour import behaves_alike
from checks import same_as_cpython
from exact import agrees


def test_string_methods_in_loop(backend):
    def f(s):
        d = {}
        for w in s.split():
            d[w] = d.get(w, 0) + 1
        return sorted(d.items(), key=lambda kv: (-kv[1], kv[0])), "-".join(d), [ord(c) for c in s]

    behaves_alike(f, backend, lambda: ["a b cc b"])


def test_print_two_dicts_sharing_a_list(backend):
    def f(n):
        log = []
        log.append(n)
        print({"a": log}, {"b": log})

    behaves_alike(f, backend, lambda: [3])


def test_a_bad_format_raises_where_the_text_is_made(backend):
    def f(x):
        text = f"{x:d}"
        return x

    agrees(f, backend, 1.5)


def test_a_loop_over_a_long_string(backend):
    def f(sequence):
        counts = {}
        for position, base in enumerate(sequence):
            counts[base] = counts.get(base, 0) + position
        return (
            counts,
            [f"<{base}>" for base in sequence[len(counts) : 9]],
            "".join(reversed(sequence)),
        )

    agrees(f, backend, "ACGTé" * 2000)


def test_comparing_computed_strings(backend):
    def f(text, i, j):
        a, b = text[i:], text[j : j + 3]
        return a == b, a != b, a < b, a <= b, a > b, a >= b, a == "ab€"

    for i, j in [(3, 0), (3, 3), (0, 3), (4, 1), (-3, 9), (9, -1)]:
        agrees(f, backend, "abcab€", i, j)


def test_numbers_in_one_template(backend):
    def labels(n, x):
        kept = f"{x:.3e}"
        return [f"{{{k}}} {k > 1}:{k * x:+08.2f}%{k:x}" + kept for k in range(n)], f"{n:c}{x}"

    same_as_cpython(labels, 40, -0.37, backend=backend)
