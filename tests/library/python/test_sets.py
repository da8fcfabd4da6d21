"""Sets and their members, against CPython."""

from behaviour import behaves_alike
from checks import needs_python
from exact import agrees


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

    behaves_alike(f, backend, lambda: [2])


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

    behaves_alike(f, backend, lambda: [{0: [1, 2], 1: [3], 2: [3], 3: []}, 0])


def test_new_object_as_a_set_member_needs_python(backend):
    class Node:
        pass

    def f():
        node = Node()
        return len({node, node}), node in {node}

    needs_python(f, backend=backend, match="member of a set")


def test_changing_object_of_the_caller_as_a_set_member(jit):
    class Node:
        def __init__(self):
            self.visits = 0

    def f(nodes):
        seen = set()
        for node in nodes:
            if node not in seen:
                seen.add(node)
                node.visits += 1

    node = Node()
    jit(f)([node, node])
    assert node.visits == 1


def test_order_of_a_copied_set(jit):
    def f(n):
        members = {8, 0, 16, n, 32, 40, 1, 9}
        members.discard(0)
        return list(set(members))

    assert jit(f)(6) == f(6)


NAMES = frozenset({"fast", "exact"})
SIZES = {2, 4.5}


def test_a_frozen_set_of_names_chooses_a_branch(backend):
    def scaled(x, method):
        return x * len([name for name in NAMES if name]) if method in NAMES else open

    agrees(scaled, backend, 1.5, "fast")


def test_a_global_set_is_read_at_each_call(backend, monkeypatch):
    def is_stocked(size):
        return size in SIZES, size not in NAMES

    for size in (2.0, 3.0):
        agrees(is_stocked, backend, size)
    monkeypatch.setitem(globals(), "SIZES", {3})
    agrees(is_stocked, backend, 3.0)
