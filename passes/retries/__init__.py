"""Takes a derivative again, as a limit, where it has come out as NaN. See Note [Limits]."""

from anfir.passes.retries.jobs import Backend
from anfir.passes.retries.planning import plan_retries, with_retry

__all__ = ["Backend", "plan_retries", "with_retry"]
