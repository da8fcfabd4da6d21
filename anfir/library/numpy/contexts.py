"""`np.errstate`. Compiled code never warns, so only the settings that ask for nothing are kept."""

from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.model.registry import library_class, rule
from anfir.library.model.staging import call, known
from anfir.library.model.values import Value

QUIET = (None, "ignore", "warn")


@library_class(np.errstate)
class _Quiet:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *details: Any) -> None:
        pass


@rule(np.errstate)
def _errstate(**settings: Value) -> Value:
    for name, setting in settings.items():
        if name not in ("all", *np.geterr()) or known(setting, "a setting") not in QUIET:
            raise Unsupported(
                'np.errstate is only supported with "ignore" and "warn"',
                "test the result with `np.isfinite` instead",
            )
    return call(_Quiet)
