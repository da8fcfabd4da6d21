"""What a call into Python from a compiled loop costs, beside the same loop in CPython."""

import functools
import random
import threading
import time

import numpy as np

import anfir

TRIPS = 100_000


@functools.lru_cache
def half(k):
    return 0.5 * k


def a_function(trips):
    total = 0.0
    for i in range(trips):
        total += half(i & 7)
    return total


def a_method(trips, stop):
    i = 0
    while i < trips and not stop.is_set():
        i += 1
    return i


def a_draw(trips, generator):
    total = 0.0
    for _ in range(trips):
        total += generator.random()
    return total


def with_an_array(trips, x):
    total = 0
    for _ in range(trips):
        total += np.shares_memory(x, x)
    return total


class Particle:
    def __init__(self, x):
        self.x, self.v = x, 1.0


def live_objects(trips, particles):
    for particle in particles:
        particle.x += 0.1 * particle.v


def microseconds(function, args):
    start = time.process_time()
    function(TRIPS, *args)
    return 1e6 * (time.process_time() - start) / TRIPS


def main():
    workloads = {
        a_function: (),
        a_method: (threading.Event(),),
        a_draw: (random.Random(0),),
        with_an_array: (np.ones(100),),
        live_objects: ([Particle(float(k)) for k in range(TRIPS)],),
    }
    print(f"{'microseconds a trip':22}{'CPython':>9}{'anfir':>9}")
    for function, args in workloads.items():
        both = function, anfir.compile(function)
        plain, ours = (min(microseconds(f, args) for _ in range(5)) for f in both)
        print(f"{function.__name__:22}{plain:9.3f}{ours:9.3f}")


if __name__ == "__main__":
    main()
