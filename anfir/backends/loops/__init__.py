"""Runs the user's own loops in vector lanes and on threads.

Note [Trips]
------------
    for r in returns:
        total += math.log(variance) + r**2 / variance
        variance = omega + alpha * r**2 + beta * variance

The statements of a body are dealt out to *stages*, each of which is a loop of its own over a block
of trips, and hands values on through buffers:

    for each block:
        in lanes:   alpha * r**2
        in turn:    variance                    the recurrence, and nothing else
        in lanes:   log(variance) + ...
        in turn:    total += ...                the user's sum, in the user's order

No arithmetic is reordered. A statement may be a whole branch or inner loop, which then runs under a
mask. If each trip's inner loop needs the last trip's, as in a table that is filled cell by cell,
each lane lags behind the one before it, and the lanes move as a *wave*.

- `analysis/dependences.py` says which statements are tied together by memory.
- `lane_plans.py` and `thread_plans.py` choose the stages, by the estimates of `costs.py`. A plan is
  data.
- `staging.py` rewrites a copy of the graph as the plans say. Threads come first: each gets chunks
  of trips, which may then go in lanes.

Invariant: errors and writes are a plain loop's. A stage in lanes never raises. If a check would
fail it gives up, before any write that could be seen, and the original loop goes on from that trip.
If a trip on a thread fails, what the threads have written is put back and the trips run in turn.

Invariant: which trips run in lanes depends on the data, and not on the number of threads.
"""

from anfir.backends.loops.costs import Machine
from anfir.backends.loops.staging import describe_loops, with_staged_loops

__all__ = ["Machine", "describe_loops", "with_staged_loops"]
