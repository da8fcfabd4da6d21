"""`ndarray.flat`."""

import numpy as np
from checks import normal, refusal_message, same_as_cpython
from exact import agrees


def test_an_empty_flat_iterator_is_false(backend):
    same_as_cpython(lambda x: (bool(x[:0].flat), bool(x.flat)), np.ones(2), backend=backend)


def test_walking_flat_sees_writes_and_is_in_c_order(backend):
    def f(a):
        seen = []
        for k, x in enumerate(a.flat):
            a.flat[(k + 1) % len(a.flat)] += x
            seen.append(x)
        return seen, sum(a.T.flat), [x * y for x, y in zip(a.flat, seen)]

    agrees(f, backend, normal(3, 2).T)


def test_a_kept_flat_can_be_indexed_but_not_walked():
    def indexed(a):
        cells = a.flat
        return cells[0] + cells[3]

    def twice(a):
        cells = a.flat
        return sum(cells) + sum(cells)

    def held(a):
        box = [a.flat]
        return sum(box[0]) + sum(box[0])

    agrees(indexed, "numpy", normal(2, 2))
    for function in (twice, held):
        assert "using it more than once" in refusal_message(function, normal(2, 2))
