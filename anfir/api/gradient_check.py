"""`check_grad`: the gradient beside central differences."""

import contextlib
import copy
import functools
import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from anfir.api.transforms import grad
from anfir.calling.replay.reach import global_names
from anfir.library.python.objects import attributes_of
from anfir.passes.specialize.containers import is_container
from anfir.passes.specialize.transforms.routes import is_object

MAX_ELEMENTS = 500  # of one array that are tried one by one; beyond that, those of a random choice
Path = tuple[Any, ...]


def _children(tree: Any) -> dict[Any, Any]:
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    return dict(tree) if isinstance(tree, dict) else attributes_of(tree)


def _parts(tree: Any, found: dict[int, Any]) -> dict[int, Any]:
    """The tree and all in it, by id."""
    if id(tree) not in found:
        found[id(tree)] = tree
        for child in (
            _children(tree).values() if isinstance(tree, tuple) or is_container(tree) else ()
        ):
            _parts(child, found)
    return found


def _captured(function: Any, found: dict[int, Any]) -> dict[int, Any]:
    """All that a function holds, by id."""
    held: Sequence[Any] = ()
    if isinstance(function, FunctionType):
        named = [function.__globals__.get(name) for name in global_names(function.__code__)]
        held = function.__closure__, function.__defaults__, function.__kwdefaults__, named
    elif isinstance(function, CellType | MethodType | BuiltinMethodType | functools.partial):
        held = gc.get_referents(function)
    for part in _parts(tuple(held), {}).values():
        if id(part) not in found:
            found[id(part)] = part
            _captured(part, found)
    return found


def _assign(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, list | dict):
        container[key] = value
    else:
        object.__setattr__(container, key, value)


def _restore(container: Any, children: dict[Any, Any]) -> None:
    if isinstance(container, list):
        container[:] = children.values()
        return
    for key in _children(container).keys() - children.keys():
        (dict.__delitem__ if isinstance(container, dict) else object.__delattr__)(container, key)
    for key, child in children.items():
        _assign(container, key, child)


class _Arguments:
    """The differentiated objects are changed in place, so that every route to them sees it."""

    def __init__(self, args: Sequence[Any], positions: Sequence[int]) -> None:
        self._args, self._positions = args, positions
        parts = _parts(tuple(args[k] for k in positions), {})
        self._containers = {key: x for key, x in parts.items() if is_container(x)}
        objects = _parts(tuple(x for x in self._containers.values() if is_object(type(x))), {})
        captured: dict[int, Any] = {}
        for part in parts.values():
            _captured(part, captured)
        self._live = {k: x for k, x in self._containers.items() if k in objects or k in captured}
        shared = {key: parts[key] for key in parts.keys() & captured.keys()}
        self._arrays = {key: x for key, x in shared.items() if type(x) is np.ndarray}

    @contextlib.contextmanager
    def fresh(self) -> Iterator[list[Any]]:
        """For one call. Whatever is done to them is undone afterwards."""
        memo = self._live | self._arrays
        saved = [(x, _children(x)) for x in self._live.values()]
        contents = [(x, x.copy()) for x in self._arrays.values() if x.flags.writeable]
        try:
            for container, children in saved:
                for key, child in children.items():
                    _assign(container, key, copy.deepcopy(child, memo))
            roots = [self._args[k] for k in self._positions]
            others = self._live | self._arrays
            yield [
                copy.deepcopy(x, memo)
                if k in self._positions
                else copy.deepcopy(x, {} if any(x is root for root in roots) else others)
                for k, x in enumerate(self._args)
            ]
        finally:
            for container, children in saved:
                _restore(container, children)
            for array, old in contents:
                array[...] = old

    def place(self, path: Path) -> Hashable:
        """The same for all paths that one change would reach."""
        tree: Any = tuple(self._args)
        place: Path = ()
        for key in path:
            place = (id(tree), key) if id(tree) in self._containers else (*place, key)
            tree = _children(tree)[key]
        return id(tree) if id(tree) in self._arrays else place

    def slope(
        self, fn: Callable[..., Any], path: Path, axis: complex, index: tuple[int, ...], step: float
    ) -> tuple[float, float]:
        """The central difference along 1 or i, and how much of it rounding may account for."""
        points, values = [], []

        def nudged(sign: int, leaf: Any) -> Any:
            array = leaf if id(leaf) in self._arrays else np.array(leaf)
            array[index] += sign * axis * step * max(abs(array[index]), 1)
            points.append(float(np.real(array[index] / axis)))
            return array if isinstance(leaf, np.ndarray) else type(leaf)(array)

        for sign in (1, -1):
            with self.fresh() as args:
                values.append(float(fn(*_changed(args, path, functools.partial(nudged, sign)))))
        width = points[0] - points[1]
        return (values[0] - values[1]) / width, max(map(abs, values)) / width


def _floats(gradient: Any, path: Path, name: str) -> Iterator[tuple[Path, str, Any]]:
    if isinstance(gradient, float | complex | np.inexact | np.ndarray):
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
    _assign(tree, path[0], new)
    return tree


def check_grad(fn: Callable[..., Any], *args: Any, argnums: int | Sequence[int] = 0) -> None:
    """Raise `AssertionError` where the gradient and central differences of `fn` disagree."""
    given = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    positions = [k % len(args) for k in given if -len(args) <= k < len(args)]
    arguments = _Arguments(args, positions)
    with arguments.fresh() as fresh:
        gradients = grad(fn, given)(*fresh)
    totals: dict[Hashable, tuple[Path, str, Any]] = {}
    for position, gradient in zip(positions, gradients, strict=True):
        for path, name, array in _floats(gradient, (position,), f"argument {position}"):
            path, name, so_far = totals.get(place := arguments.place(path), (path, name, 0))
            totals[place] = path, name, np.asarray(so_far + array)
    for path, name, array in totals.values():
        _check_array(functools.partial(arguments.slope, fn, path, 1), name, array.real)
        if array.dtype.kind == "c":
            along_i = functools.partial(arguments.slope, fn, path, 1j)
            _check_array(along_i, f"the imaginary part of {name}", -array.imag)


def _check_array(difference: Callable[..., tuple[float, float]], name: str, array: Any) -> None:
    eps = float(np.finfo(array.dtype).eps)
    for flat in sorted(np.random.default_rng(0).permutation(array.size)[:MAX_ELEMENTS]):
        index = tuple(map(int, np.unravel_index(flat, array.shape)))
        slopes = []
        # A smaller step suits a function that turns quickly, and a larger one a noisy one.
        for factor in (1, 1e-2, 10, 1e-4):
            slope, size = difference(index, max(factor * eps ** (1 / 3), 8 * eps))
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
