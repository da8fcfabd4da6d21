"""FuncGraph -> FuncGraph: the passes, and the manager that runs them."""

from anfir.passes.pipeline import Pass, Pipeline, standard_pipeline
from anfir.passes.rewriting import rewrite

__all__ = ["Pass", "Pipeline", "rewrite", "standard_pipeline"]
