"""FuncGraph -> FuncGraph: the passes, and the manager that runs them."""

from typing import TYPE_CHECKING

from anfir import loading
from anfir.analysis.dataflow import Dataflow
from anfir.passes.extents import observed_shape
from anfir.passes.manager import Pass, Pipeline, Repeat
from anfir.passes.regions import copy_body, retype_carried
from anfir.passes.rewriting import Rule, rewrite

__all__ = [
    "Dataflow",
    "Pass",
    "Pipeline",
    "Repeat",
    "Rule",
    "build_call",
    "copy_body",
    "observed_shape",
    "retype_carried",
    "rewrite",
]

# It brings in the specialiser, which imports this package.
if TYPE_CHECKING:
    from anfir.passes.splicing import build_call
else:

    def __getattr__(name: str) -> object:
        if name != "build_call":
            raise AttributeError(f"module 'anfir.passes' has no attribute {name!r}")
        return loading.load("anfir.passes.splicing").build_call
