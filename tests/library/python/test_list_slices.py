"""Deleting and assigning slices of a list, for every kind of bound and step."""

import itertools

import pytest

import anfir

BOUNDS = [-9, -3, -1, 0, 1, 2, 5, 9]


def delete(length, start, stop, step):
    items = list(range(length))
    del items[start:stop:step]
    return items


def assign(length, start, stop, step):
    items = list(range(length))
    try:
        items[start:stop:step] = [70, 80]
    except ValueError:
        items.append(-1)
    return items


@pytest.mark.parametrize("fn", [delete, assign])
def test_slices(fn):
    compiled = anfir.compile(fn, strict=True)
    for args in itertools.product([0, 1, 7], BOUNDS, BOUNDS, [-3, -2, -1, 1, 2, 3]):
        assert compiled(*args) == fn(*args), args
