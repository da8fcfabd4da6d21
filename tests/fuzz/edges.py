"""Element-wise programs of `x` and `y`, differentiated where these are exactly 0, 1 or -1.

A derivative must be the one-sided limit, or at a kink lie between the two. It may be inf or NaN
instead, but only if the result uses a value that lies on an edge: a discarded one must not count.
"""

import functools
import itertools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from conformance.compare import Mismatch

import anfir
from fuzz.one_sided import is_true_across_branches, truths
from fuzz.program import Program
from fuzz.reference import Invalid
from fuzz.trial import Trial

_POINTS = list(itertools.product((0.0, 1.0, -1.0, 0.5), repeat=2))
_SINGULAR = """np.sqrt({0}); np.sqrt({0}); np.sqrt(1 - {0}); np.log({0}); np.log1p({0}); 2 / {0};
    {0} / {1}; {0} ** 0.5; {0} ** 1.5; {0} ** 0.25; {0} ** -1; {0} ** {1}; np.cbrt({0});
    np.arccos({0}); np.arcsin({0}); np.arccosh({0}); np.abs({0}); np.hypot({0}, {1});
    np.hypot({0}, 1.0); np.sqrt({0} ** 2 + {1} ** 2);
    np.linalg.norm(np.stack([{0}, {1}]), axis=0)""".split(";")
_SMOOTH = """{0} ** 2; {0} ** 2; {0} ** 3; {0} * {0}; {0} * {1}; {0} * {1}; {0} + {1}; {0} - {1};
    -{0}; 3 * {0}; {0} + 1; {0} - 1; np.cos({0}); np.sin({0}); np.exp({0}); np.exp(-{0});
    np.tanh({0}); np.arctan({0}); 1 / (1 + {0})""".split(";")
_TESTS = ["{} > 0", "{} != 0", "{} > 0.25", "{} < 1", "abs({}) < 1", "{} == 0.5"]
# Each uses `kept` at some points, and discards it at the others.
_DISCARDS = [
    "{v} = np.where({test}, {kept}, {other})",
    "{v} = {kept} * ({test}) + {other}",
    "{v} = np.maximum({kept}, {floor})",
]
_SCALAR_DISCARDS = [
    "{v} = {kept} if {test} else {other}",
    "{v} = {kept}\nif not {test}:\n    {v} = {other}",
]
_ARRAY_DISCARDS = [
    "{v} = 1 * {kept}\n{v}[~({test})] = 0.5",
    "{v} = 1 * {other}\n{v}[{test}] = {kept}[{test}]",
    "{v}, mask = 1 * {other}, {test}\nfor i in range(len(x)):\n"
    "    if mask[i]:\n        {v}[i] = {kept}[i]",
]
_SECOND_ORDER = ["numpy reverse forward", "numpy reverse reverse", "numpy reverse forward once"]
_FIRST_ORDER = ["numpy reverse", "numpy forward", "numpy reverse once"]


def generate(seed: int) -> Program:
    """A size of 0 stands for scalars."""
    pick = random.Random(seed).choice
    size, names, lines = pick([0, 0, 3, 3, 40, 1100]), ["x", "x", "y"], []
    discards = _DISCARDS + (_ARRAY_DISCARDS if size else _SCALAR_DISCARDS)
    steps = [_SMOOTH] * pick([0, 0, 1]) + [_SINGULAR]
    steps += [pick([_SINGULAR, _SMOOTH, _SMOOTH, discards]) for _ in range(pick([1, 2, 3, 4]))]
    for k, forms in enumerate(steps):
        name, last, other = f"v{k}", names[-1] if k else "x", pick(names)
        if forms is discards:
            test = pick(_TESTS).format(pick("xxy"))
            floor = 0.8125 + k / 128  # a tie would share the slope out
            text = pick(forms).format(v=name, test=test, kept=last, other=other, floor=floor)
            lines += text.splitlines()
        else:
            operands = pick([(last, other), (other, last)])
            form = pick(forms).strip()
            lines.append(f"{name} = {form.format(*operands if '{1}' in form else [last])}")
        names.append(name)
    source = "\n    ".join(["def f(x, y):", *lines, f"return {names[-1]}"])
    return Program(source, (), ({"n": size},), seed, True, "edges")


def _reverse(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    return anfir.grad(lambda x, y: np.sum(function(x, y)), position)


def _forward(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    def slope(x, y):
        tangents = x * 0 + (position == 0), y * 0 + (position == 1)
        return anfir.jvp(function, (x, y), tangents)[1]

    return slope


def _without_limits(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that collects a gradient cannot run again, so no limit can repair a NaN."""
    return lambda x, y: anfir.grad_into(function(x, y), np.zeros(np.size(x)))


class EdgeTrial(Trial):
    @staticmethod
    def ways_for(program: Program) -> list[str]:
        """The options are modes, innermost first, and "once". The seed picks one to be native."""
        ways = _FIRST_ORDER + _SECOND_ORDER
        return [*ways, ways[program.seed % len(ways)].replace("numpy", "native")]

    def _prepare(self) -> None:
        self._size = self._program.calls[0]["n"]
        self._position = int(self._program.seed % 7 == 0)  # mostly by `x`, where the edges are
        try:
            self._truths = {
                point: truths(self._on_one, point, self._position)
                for point in _POINTS
                if np.isfinite(self._on_one(*map(np.float64, point)))
            }
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # after shrinking
            raise Invalid(repr(error)) from None
        if not self._truths:
            raise Invalid("it is finite at no point")
        self._verdict.calls = len(self._truths)
        self._verdict.excused = sum(first is None for first, _ in self._truths.values())

    def _on_one(self, x: Any, y: Any) -> Any:
        args = (np.array([x]), np.array([y])) if self._size else (x, y)
        return np.asarray(self._module.f(*args)).item()

    def _run(self, way: str) -> None:
        backend, *options = way.split()
        modes = [{"reverse": _reverse, "forward": _forward}[x] for x in options if x != "once"]
        modes = modes or [_reverse]
        derivative = functools.reduce(
            lambda inner, mode: mode(inner, self._position),
            modes,
            _without_limits(self._module.f) if "once" in options else self._module.f,
        )
        compiled = anfir.compile(derivative, backend=backend, strict=True, plugins=self._plugins)
        points, count = list(self._truths), self._size or 1
        for start in range(0, len(points), count):
            self._begin(way, 0)
            batch = np.resize(points[start : start + count], (count, 2))
            x, y = batch.T.copy() if self._size else batch[0]
            slopes = np.reshape(compiled(x, y), count)
            for point, found in zip(map(tuple, batch.tolist()), slopes.tolist(), strict=True):
                self._check(found, point, len(modes))
        self._verdict.slopes += sum(bool(both[len(modes) - 1]) for both in self._truths.values())

    def _check(self, found: float, point: tuple[float, ...], order: int) -> None:
        truth = self._truths[point][order - 1]
        if truth is None or truth.allows(found):
            return
        if not is_true_across_branches(found, self._on_one, point, self._position, order):
            fault = "wrong slope" if np.isfinite(found) else "poisoned slope"
            place = f"by {'xy'[self._position]} at {point}"
            raise Mismatch(f"{fault}: {place}, got {found!r}, want {truth.sides}")
