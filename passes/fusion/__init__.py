"""Gathers array operations into segments, each of which a back end runs in one pass over memory.

Note [Fusion]
-------------
Array code is limited by memory traffic: each operation writes a temporary that the next one reads.

    m = x.max(axis=1, keepdims=True)     level 0, phase 0
    e = np.exp(x - m)                    level 0, phase 1: it needs only its own row of `m`
    s = e.sum(axis=1, keepdims=True)     level 0, phase 1: it takes `e` an element at a time
    y = e / s                            level 0, phase 2
    z = y - y.mean()                     the subtraction is on level 1: it needs all of `y`

An element-wise call (a *step*), a reduction and a store are *fusable*. `axes.py` finds which
elements of which array each one reads, through broadcasts and transposes. That gives the `Link` to
the call that made the array: the reader can follow it element by element, row by row, or only once
the whole array is done. `schedule.py` turns links into slots. A *level* is one pass over memory.
Its *phases* take turns on a block of rows, which stays in the cache.

`segments.py` walks a graph in order, and holds pure array work back until a statement needs its
result or may overwrite its inputs. It then schedules what has piled up. The connected calls of one
level move into a *segment*, a graph of its own that the primitive `fused` calls. A cheap step that
two levels read is copied into both, which costs less than storing it.

Invariant: a segment computes each element by the same operations as before, and no work moves past
a write to memory that it reads. Only the order of the terms in a reduction is left open.
Note [Loop planning] tells how a segment becomes loops.
"""

from anfir.passes.fusion.segments import fuse

__all__ = ["fuse"]
