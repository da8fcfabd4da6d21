"""Makes loops use lanes and threads wherever that is safe, whether or not it is faster."""

import contextlib
from unittest import mock

from anfir.backends.loops import costs, lane_plans, stages, thread_plans


@contextlib.contextmanager
def eager_loops(prefers_outer=False):
    with (
        mock.patch.multiple(costs, GATHER=0, SCATTER=0, LANES_START=10**6 * prefers_outer),
        mock.patch.multiple(lane_plans, _WORTH=0),
        mock.patch.multiple(thread_plans, CHUNK_WORK=1, _PER_BUFFERED=0),
        mock.patch.multiple(stages, CHUNK_WORK=1, _PER_RESTORED=0.0, SHARED_BLOCK=100),
    ):
        yield
