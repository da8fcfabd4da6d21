"""How definitions ask for the release of SciPy that the program has imported."""

import sys

from anfir.library.abstract.values import Known, Value
from anfir.library.numpy.intrinsics import intrinsic


@intrinsic
def scipy_is_at_least(major: Known, minor: Known) -> Value:
    release = tuple(map(int, sys.modules["scipy"].__version__.split(".")[:2]))
    return Known(release >= (major.as_a(int), minor.as_a(int)))
