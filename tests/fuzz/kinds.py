"""The kinds of program, each with its generator and its oracle."""

from collections.abc import Callable
from typing import NamedTuple

from fuzz import comparisons, edges, generator, loops, matrices, oracle, stencils, tapes
from fuzz.program import Program
from fuzz.trial import Trial


class Kind(NamedTuple):
    generate: Callable[[int], Program]
    trial: type[Trial]


KINDS = {
    "arrays": Kind(generator.generate, oracle.ArrayTrial),
    "comparisons": Kind(comparisons.generate, comparisons.ComparisonTrial),
    "edges": Kind(edges.generate, edges.EdgeTrial),
    "loops": Kind(loops.generate, loops.LoopTrial),
    "matrices": Kind(matrices.generate, matrices.MatrixTrial),
    "stencils": Kind(stencils.generate, oracle.ArrayTrial),
    "tapes": Kind(tapes.generate, tapes.TapeTrial),
}
