"""Programs that live in dicts, sets and heaps: CPU time in CPython and compiled.

    python benchmarks/containers.py [-k dijkstra]

Each compiled result is checked against CPython's.
"""

import argparse
import collections
import heapq
import math
import time

import numpy as np

import anfir


def dijkstra(targets, weights):
    distance, done, heap = {0: 0.0}, set(), [(0.0, 0)]
    while heap:
        so_far, node = heapq.heappop(heap)
        if node in done:
            continue
        done.add(node)
        for k in range(targets.shape[1]):
            target, length = int(targets[node, k]), so_far + float(weights[node, k])
            if length < distance.get(target, math.inf):
                distance[target] = length
                heapq.heappush(heap, (length, target))
    return sum(distance.values())


def grid_search(size):
    steps, queue = {(0, 0): 0}, collections.deque([(0, 0)])
    walls = {(i, j) for i in range(1, size, 4) for j in range(size) if (i + j) % 17}
    while queue:
        i, j = queue.popleft()
        for cell in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)):
            is_inside = 0 <= cell[0] < size and 0 <= cell[1] < size
            if is_inside and cell not in walls and cell not in steps:
                steps[cell] = steps[i, j] + 1
                queue.append(cell)
    return len(steps), max(steps.values())


def k_mers(sequence, k):
    counts = {}
    for i in range(len(sequence) - k + 1):
        word = sequence[i : i + k]
        counts[word] = counts.get(word, 0) + 1
    return len(counts), max(counts.values())


def count_paths(i, j, memo):
    if i == 0 or j == 0:
        return 1
    if (i, j) not in memo:
        memo[i, j] = (count_paths(i - 1, j, memo) + count_paths(i, j - 1, memo)) % 1_000_003
    return memo[i, j]


def memoised(size):
    return count_paths(size, size, {})


def cell_lists(points, cutoff):
    cells = collections.defaultdict(list)
    for k in range(len(points)):
        cells[int(points[k, 0] / cutoff), int(points[k, 1] / cutoff)].append(k)
    pairs = 0
    for (i, j), members in cells.items():
        for di in range(-1, 2):
            for dj in range(-1, 2):
                if (i + di, j + dj) in cells:
                    pairs += len(members) * len(cells[i + di, j + dj])
    return pairs


def recently_used(count, room):
    cache, hits = collections.OrderedDict(), 0
    for k in range(count):
        key = k * k % 4099
        if key in cache:
            cache.move_to_end(key)
            hits += 1
        else:
            cache[key] = k
            if len(cache) > room:
                cache.popitem(last=False)
    return hits


def heap_sort(values):
    heap, total = [], 0.0
    for value in values:
        heapq.heappush(heap, float(value))
    while heap:
        total = 0.5 * total + heapq.heappop(heap)
    return total


def workloads():
    rng = np.random.default_rng(0)
    return {
        dijkstra: (rng.integers(0, 30_000, (30_000, 5)), rng.random((30_000, 5))),
        grid_search: (300,),
        k_mers: ("".join(rng.choice(list("ACGT"), 300_000)), 6),
        memoised: (300,),
        cell_lists: (rng.random((50_000, 2)), 0.01),
        recently_used: (300_000, 1000),
        heap_sort: (rng.random(100_000),),
    }


def cpu_ms(function, args):
    start = time.process_time()
    result = function(*args)
    return 1e3 * (time.process_time() - start), result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", help="only the programs whose names contain this")
    wanted = parser.parse_args().k
    print(f"{'':16}{'CPython, ms':>13}{'anfir, ms':>11}{'first call, ms':>16}")
    for function, args in workloads().items():
        if wanted in function.__name__:
            compiled = anfir.compile(function)
            first, result = cpu_ms(compiled, args)
            assert result == function(*args), function.__name__
            plain, ours = (min(cpu_ms(f, args)[0] for _ in range(3)) for f in (function, compiled))
            print(f"{function.__name__:16}{plain:13.1f}{ours:11.1f}{first:16.0f}")


if __name__ == "__main__":
    main()
