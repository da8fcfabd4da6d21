"""Programs whose oracle is CPython. `spec.py` says how to add one to a file in `cases/`."""

import importlib
import pkgutil

from conformance import cases
from conformance.spec import CASES, Case


def all_cases() -> list[Case]:
    """Every case, by file and then in the order written. A name is `file.function`."""
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    return sorted(CASES, key=lambda case: case.name.partition(".")[0])
