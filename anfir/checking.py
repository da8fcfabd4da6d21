"""`check_grad`: the gradient beside central differences."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir.library.python.objects import attributes_of
from anfir.transforms import grad

MAX_ELEMENTS = 500  # of one array that are tried one by one; beyond that, those of a random choice
Path = tuple[Any, ...]


def _children(tree: Any) -> dict[Any, Any]:
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    return tree if isinstance(tree, dict) else attributes_of(tree)


def _floats(gradient: Any, path: Path, name: str) -> Iterator[tuple[Path, str, Any]]:
    if isinstance(gradient, float | np.floating | np.ndarray):
        yield path, name, np.asarray(gradient)
        return
    for key, child in _children(gradient).items():
        step = f"[{key!r}]" if isinstance(gradient, tuple | list | dict) else f".{key}"
        yield from _floats(child, (*path, key), name + step)


def _changed(tree: Any, path: Path, change: Callable[[Any], Any]) -> Any:
    """The tree may be edited in place."""
    if not path:
        return change(tree)
    new = _changed(_children(tree)[path[0]], path[1:], change)
    if isinstance(tree, tuple):
        parts = [new if k == path[0] else old for k, old in enumerate(tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    if isinstance(tree, list | dict):
        tree[path[0]] = new
    else:
        object.__setattr__(tree, path[0], new)
    return tree


def _slope(
    fn: Callable[..., Any], args: Any, path: Path, index: tuple[int, ...], step: float
) -> tuple[float, float]:
    """The central difference, and how much of it rounding may account for."""
    points, values = [], []

    def nudged(leaf: Any, sign: int) -> Any:
        array = np.array(leaf)
        array[index] += sign * step * max(abs(array[index]), 1)
        points.append(float(array[index]))
        return array if isinstance(leaf, np.ndarray) else type(leaf)(array)

    for sign in (1, -1):
        given = _changed(copy.deepcopy(args), path, lambda leaf: nudged(leaf, sign))  # noqa: B023
        values.append(float(fn(*given)))
    width = points[0] - points[1]
    return (values[0] - values[1]) / width, max(map(abs, values)) / width


def check_grad(fn: Callable[..., Any], *args: Any, argnums: int | Sequence[int] = 0) -> None:
    """Raise `AssertionError` where the gradient and central differences of `fn` disagree."""
    positions = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    for position, gradient in zip(
        positions, grad(fn, positions)(*copy.deepcopy(args)), strict=True
    ):
        for path, name, array in _floats(gradient, (position % len(args),), f"argument {position}"):
            eps = float(np.finfo(array.dtype).eps)
            chosen = np.random.default_rng(0).permutation(array.size)[:MAX_ELEMENTS]
            for flat in sorted(chosen):
                index = tuple(map(int, np.unravel_index(flat, array.shape)))
                slopes = []
                # A smaller step suits a function that turns quickly, and a larger one a noisy one.
                for factor in (1, 1e-2, 10, 1e-4):
                    slope, size = _slope(
                        fn, args, path, index, max(factor * eps ** (1 / 3), 8 * eps)
                    )
                    slopes.append(slope)
                    noise = 8 * eps * size * (factor >= 1)
                    if abs(array[index] - slope) <= 100 * eps ** (1 / 2) * abs(slope) + noise:
                        break
                else:
                    element = f", element {list(index)}" if index else ""
                    raise AssertionError(
                        f"the gradient by {name}{element} is {array[index]:.8g}, "
                        f"but central differences give {slopes[0]:.8g}"
                    )
