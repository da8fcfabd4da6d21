"""Arguments that are views, overlap themselves, or vary in length."""

import numpy as np

import anfir


def test_in_place_update_of_an_array_that_overlaps_itself():
    def f(x):
        x += 1

    def windows(function):
        base = np.zeros(5)
        function(np.lib.stride_tricks.sliding_window_view(base, 3, writeable=True))
        return base

    np.testing.assert_equal(windows(anfir.compile(f)), windows(f))


def test_a_view_of_a_whole_argument_is_not_the_argument_itself(backend):
    x = np.ones(4)
    view = anfir.compile(lambda a: a[:], backend=backend)(x)
    view.flags.writeable = False
    assert x.flags.writeable


def test_lists_of_numbers_of_any_length_share_a_compilation(backend):
    def f(values, more):
        if more:
            values.append(values[0] * 2)
        return sum(v * v for v in values), values

    compiled = anfir.compile(f, backend=backend)
    for length in [*range(1, 40), 5000]:
        ours, theirs = [0.5 * k for k in range(length)], [0.5 * k for k in range(length)]
        total, same = compiled(ours, length % 2 == 0)
        assert (total, ours) == f(theirs, length % 2 == 0)
        assert same is ours
    assert compiled.compilations == 2
