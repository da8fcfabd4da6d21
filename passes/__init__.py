"""FuncGraph -> FuncGraph: the passes, and the manager that runs them."""

from anfir.passes.manager import Pass, Pipeline, Repeat
from anfir.passes.rewriting import Rule, rewrite

__all__ = ["Pass", "Pipeline", "Repeat", "Rule", "rewrite"]
