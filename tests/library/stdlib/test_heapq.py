"""`heapq` against CPython, down to the order in which the list is left."""

import heapq

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython
from exact import agrees

TIES = np.array([2.0, 0.0, 1.0, -0.0, 2.0, 1.0, 0.0, 3.0, -0.0, 1.0, -1.0])


class Job:
    """Jobs of one cost are neither less nor equal."""

    def __init__(self, cost, name):
        self.cost, self.name = cost, name

    def __lt__(self, other):
        return self.cost < other.cost


def churned(heap, extra):
    heapq.heapify(heap)
    log = list(heap)
    for item in extra:
        heapq.heappush(heap, item)
        log.append(heapq.heappushpop(heap, item))
        log.append(heapq.heapreplace(heap, item))
    log.append(heapq.heappop(heap))
    return log + heap


def test_floats_with_ties_and_nan(backend):
    def f(x):
        return np.array(churned(list(x), x[::2]))

    for x in (TIES, np.append(TIES, [np.nan, 0.5]), normal(40), TIES[:1]):
        agrees(f, backend, x)


def test_objects_that_tie(backend):
    def f(x):
        jobs = [Job(cost, k) for k, cost in enumerate(x)]
        return [job.name for job in churned(jobs, jobs[::2])]

    same_as_cpython(f, TIES, backend=backend)


def test_a_list_of_the_callers(backend):
    def f(heap, item):
        heapq.heappush(heap, item)
        return heapq.heappop(heap)

    same_as_cpython(f, [(1.0, 4), (1.0, 5), (2.0, 0)], (1.0, 3), backend=backend)


def shortest_paths(lengths):
    best, queue = np.full(len(lengths), np.inf), [(0.0, 0)]
    while queue:
        distance, node = heapq.heappop(queue)
        if distance < best[node]:
            best[node] = distance
            for other in range(len(lengths)):
                heapq.heappush(queue, (distance + lengths[node, other], other))
    return best.sum()


def merging_cost(weights):
    heap, cost = list(weights), 0.0
    heapq.heapify(heap)
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, merged)
        cost += merged
    return cost + heapq.nlargest(2, weights)[1]


def test_gradients_through_the_items(backend):
    gradient_agrees(shortest_paths, normal(5, 5) ** 2, backend=backend)
    gradient_agrees(merging_cost, normal(7) ** 2, backend=backend)


@pytest.mark.parametrize("select", [heapq.nsmallest, heapq.nlargest])
def test_the_best_few(select, backend):
    def f(x, n):
        return select(n, range(len(x)), key=lambda k: x[k]), select(n, (2 * v for v in x))

    for n in (-1, 0, 1, 4, 11, 20):
        agrees(f, backend, TIES, n)


def test_errors(backend):
    agrees(lambda x: heapq.heappop(list(x)), backend, TIES[:0])
    agrees(lambda x: heapq.heapreplace(list(x), 1.0), backend, TIES[:0])
    agrees(lambda x: heapq.heappushpop(list(x), 1.0), backend, TIES[:0])
    agrees(lambda x: heapq.heapify(x), backend, TIES)
