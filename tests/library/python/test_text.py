"""Strings, formatting and printing, against CPython."""

from behaviour import behaves_alike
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
