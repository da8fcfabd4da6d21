"""What a program needs at run time to call Python whose results and effects are unknown.

Note [Replay]
-------------
    def loss(k, table):
        t = table["time"].to_numpy()      three calls of Python, each made through a `Site`
        return np.sum(np.exp(-k * t))     native, once `t` is known to be a float64 vector

Only running a call shows what it gives. So a program is compiled for what its function's `Profile`
has seen so far, and tests each result. Anything else is a `Miss`. The profile learns from it, the
function is compiled again, and the call starts again from its beginning. A program that may miss
is called *open*.

No effect happens twice, because an open program keeps a `Log` of its outward calls, and the next
run takes their outcomes from there. That run must also find memory as the first one did:

- The caller's lists, dicts and objects are written back when a call ends, so a miss skips that.
- Those that Python can reach (`reach.py`) are *exposed*. If compiled code only reads one, it stays
  native, and is watched after each call of Python (`watching.py`). If either side changes it, it is
  *live*: compiled code then reads and writes it through logged calls. So does a container that
  compiled code makes and hands to Python.
- Arrays are shared, and never copied (`arrays.py`). The log keeps their first contents, and what
  Python wrote to them in each call. A second run allocates new buffers, while Python may have kept
  the first run's. Each such pair is kept equal until the call ends.

Invariant: a run that replays the log reads the values that the first run read, and continues
from the state in which that run left Python. If this cannot be assured, the call is refused.
"""
