"""Linear algebra on random hard matrices: badly scaled, nearly singular or short of rank."""

import random
from collections.abc import Iterator

import numpy as np
from accuracy.judge import judge
from accuracy.test_linear_algebra import FUNCTIONS, exactly
from conformance.compare import Mismatch

from fuzz.program import Program
from fuzz.reference import Invalid
from fuzz.trial import Trial

# Those with a reference are the ones that anfir computes itself.
_NAMES = [name for name, (_, reference) in FUNCTIONS.items() for _ in range(4 if reference else 1)]
# In a recipe, `digits` is the precision of the dtype and `reach` the exponent of its largest value.
_STARTS = [
    "normal(n, n)",
    "orthogonal() * np.logspace(0, -{share} * digits, n) @ orthogonal()",
    "orthogonal() * (1 + normal(n) * 10 ** (-{share} * digits)) @ orthogonal()",
    "np.round(3 * normal(n, n - 1)) @ np.round(3 * normal(n - 1, n))",
    "normal(n, n // 2) @ normal(n // 2, n) + normal(n, n) * 10 ** (-{share} * digits)",
    "np.vander(normal(n))",
    "np.eye(n, k=1) + np.eye(n) + normal(n, n) * 10 ** (-{share} * digits)",
]
_STRUCTURES = [
    "a",
    "a @ a.T",
    "a @ a.T",
    "a + a.T",
    "np.triu(a)",
    "np.tril(a)",
    "np.triu(np.tril(a, 1), -1)",
    "a - np.diag(np.diag(a)) * (1 - 10 ** (-{share} * digits))",
]
_SCALINGS = [
    "a",
    "units[:, None] * a",
    "a * units",
    "units[:, None] * a * units",
    "units[:, None] * a / units",
    "a * 10 ** (0.6 * {share} * reach)",
    "a / 10 ** (0.6 * {share} * reach)",
]
_PROGRAM = """\
from accuracy.test_linear_algebra import FUNCTIONS

routine, reference = FUNCTIONS[{name!r}]


def arguments(n, seed):
    random, limits = np.random.default_rng(seed), np.finfo(np.{dtype})
    digits, reach = limits.precision, np.log10(float(limits.max))
    normal = lambda *shape: random.normal(size=shape)
    orthogonal = lambda: np.linalg.qr(normal(n, n))[0]
    units = 10 ** (random.uniform(-0.5, 0.5, n) * {share} * digits)
    a = {start}
    a = {structure}
    a = {scaling}
    return a.astype(np.{dtype}, {order!r}), (normal(n) * abs(a).max(1)).astype(np.{dtype})


def f(a, b):
    return routine(a, b)"""
# On one matrix, the original's error may be small by luck. So a fault must show on most of
# several that are made in the same way.
_DRAWS, _MOST = 8, 6


def generate(seed: int) -> Program:
    pick = random.Random(seed).choice

    def share() -> float:
        return pick([0.25, 0.5, 0.75, 0.9, 1.1])

    source = _PROGRAM.format(
        name=pick(_NAMES),
        dtype=pick(["float64", "float64", "float32"]),
        order=pick("CF"),
        share=share(),
        start=pick(_STARTS).format(share=share()),
        structure=pick(_STRUCTURES).format(share=share()),
        scaling=pick(_SCALINGS).format(share=share()),
    )
    # The first size is compiled as a constant, and a tiny matrix then stays in registers.
    calls = {"n": pick([2, 2, 3, 3, 4, 5, 6, 8])}, {"n": pick([7, 9, 12])}
    return Program(source, (), calls, seed, False, "matrices")


class MatrixTrial(Trial):
    def _prepare(self) -> None:
        try:
            self._draws = [
                [
                    self._module.arguments(**call, seed=[self._program.seed, k])
                    for k in range(_DRAWS)
                ]
                for call in self._program.calls
            ]
            is_finite = all(np.isfinite(a).all() for draws in self._draws for a, _ in draws)
        except Exception as error:  # shrinking has cut into the recipe
            raise Invalid(repr(error)) from None
        if not is_finite:
            raise Invalid("LAPACK may never return from a matrix that is not finite")

    def _run(self, way: str) -> None:
        for call, (first, *others) in enumerate(self._draws):
            self._begin(way, call)
            if faults := list(self._faults(way, [first])):
                faults += self._faults(way, others)
                if len(faults) >= _MOST:
                    raise Mismatch(f"result: on {len(faults)} of {_DRAWS} matrices, {faults[0]}")
                self._verdict.excused += 1

    def _faults(self, backend: str, draws: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[str]:
        reference = self._module.reference and exactly(self._module.reference)
        options = {"backend": backend, "normwise": True, "ulps": 32 if reference else 8}
        for args in draws:
            try:
                judge(self._module.f, args, reference, **options)
            except AssertionError as fault:
                yield str(fault)
