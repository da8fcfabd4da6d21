"""Which keys a dict holds, and what its iterators notice."""

import pytest
from exact import agrees


def test_key_from_a_branch_not_taken(backend):
    def f(x):
        table = {}
        if x > 0:
            table[1] = 1
        table[1.0] = 2
        return list(table)

    agrees(f, backend, 1)
    agrees(f, backend, -1)


@pytest.mark.parametrize("begin", [iter, enumerate, zip])
@pytest.mark.parametrize("part", [lambda table: table, lambda table: table.items()])
def test_dict_that_grows_after_its_iterator_is_made(backend, begin, part):
    def f(table, grows):
        items = begin(part(table))
        if grows:
            table["b"] = 2
        return list(items)

    agrees(f, backend, {"a": 1}, True)
    agrees(f, backend, {"a": 1}, False)


def test_set_that_grows_after_its_iterator_is_made(backend):
    def f(n):
        members = {1}
        items = iter(members)
        members.add(n)
        return sum(items)

    agrees(f, backend, 1)
    agrees(f, backend, 2)
