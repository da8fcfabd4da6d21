"""Compiles an array program in several ways, and holds each against CPython."""

import functools
from collections.abc import Callable
from typing import Any

from conformance.compare import Mismatch

import anfir
from fuzz.derivatives import Slope, forward_mode, reverse_mode
from fuzz.program import Program
from fuzz.reference import Reference, outcome
from fuzz.trial import Trial


class _WithoutSimplify:
    @anfir.hookimpl
    def anfir_pipeline(self, pipeline):
        pipeline.remove("simplify")


class ArrayTrial(Trial):
    @staticmethod
    def ways_for(program: Program) -> list[str]:
        """A way is a back end with any of "unoptimised", "reverse" and "forward".

        Native compilation takes most of the time, so the seed picks among its rarer ways.
        """
        turn = program.seed % 4
        if program.is_smooth:
            rarer = [
                "numpy unoptimised reverse",
                "native",
                "native forward",
                "numpy unoptimised forward",
            ]
            ways = ["numpy", "numpy reverse", "numpy forward", "native reverse", rarer[turn]]
            return [
                way for way in ways if "forward" not in way or "custom_vjp" not in program.source
            ]
        return ["numpy", "native", "numpy unoptimised" if turn else "native unoptimised"]

    def _prepare(self) -> None:
        self._references = [Reference(self._program, sizes) for sizes in self._program.calls]
        self._slope = functools.cache(Slope)

    def _run(self, way: str) -> None:
        function, references = self._module.f, self._references
        backend, *options = way.split()
        if "reverse" in options:
            function = reverse_mode(function, len(self._program.parameters))
        if "forward" in options:
            function = forward_mode(function)
        plugins = [*self._plugins, *[_WithoutSimplify()] * ("unoptimised" in options)]
        compiled = anfir.compile(function, backend=backend, strict=True, plugins=plugins)
        is_derivative = "reverse" in options or "forward" in options
        for call, reference in enumerate(references[: 1 if "unoptimised" in options else None]):
            self._begin(way, call)
            if not is_derivative:
                self._compare(compiled, reference)
            elif (slope := self._slope(reference)).is_reliable:
                self._verdict.slopes += 1
                check = slope.check_reverse if "reverse" in options else slope.check_forward
                check(compiled)
        self._verdict.excused = sum(reference.is_excused for reference in references)

    def _compare(self, compiled: Callable[..., Any], reference: Reference) -> None:
        found = outcome(compiled, self._program, reference.sizes)
        if difference := reference.difference(found):
            where, text = difference
            if where == "exception":
                text = f"raised {found[where]} where CPython raised {reference.outcome[where]}"
            raise Mismatch(text)
