"""Large arrays of zeros leave their pages untouched, also in memory that has been used."""

import numpy as np

import anfir


def test_used_memory_gives_zeros_again():
    @anfir.compile
    def ends(n, mark):
        out = np.zeros(n)
        out[::509] += mark
        out[-1] = mark
        return out

    for n in 5_000_003, 5_000_001, 7:
        for mark in 1.0, 0.0:
            assert np.count_nonzero(ends(n, mark)) == mark * (len(range(0, n - 1, 509)) + 1)
