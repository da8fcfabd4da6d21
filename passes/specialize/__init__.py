"""Abstract interpretation: from parsed graphs and the objects of one call to a typed program.

Note [Specialisation]
---------------------
A parsed graph says `a + b` and `f(x)`, and not what they mean. That depends on the types of the
arguments, on globals and on classes. So the specialiser *runs* the parsed graph on descriptions
of objects. It evaluates what is known at compile time, and emits typed nodes for the rest.

    def f(p, x):                 p is Record(tuple, (Number(%a), Known("fast"))), x is Number(%x)
        a, mode = p              no node: the tuple exists only at compile time
        if mode == "fast":       no node: the test is known, and the other side is never read
            return a * x         emits `%1 = multiply(%a, %x)`, and gives Number(%1)

A description is a *value* (`library/abstract/values.py`): Python structure whose leaves are typed
nodes. Its *kind* is the same structure with types for leaves. A `Record` is a container that exists
only at compile time, and its *form* is its Python class. *Rows* are the IR's run-time list, which
holds a `Growing` list, or in one row, a `Cell`.

1. `inputs.py` turns each argument, global and attribute that is read into a value. Numbers and
   arrays become parameters of the program. All else that it relies on becomes a *guard*
   (`calling/guards.py`), such as "`p[1]` equals "fast"".
2. `frames.py` steps through the nodes of one function, and `loops.py` through its loops. `calls.py`
   decides what a call means. A function of Python's or NumPy's has a rule or a definition in
   `anfir/library`. A user's function gets one typed copy for each list of argument kinds
   (`instances.py`).
3. If only the run can decide a branch, both sides are specialised and their kinds are joined
   (`library/abstract/control.py`, `kinds.py`). Kinds that differ join to a tagged `Union`. A loop
   body or a recursive function is specialised again until the kinds at its start stop widening.
4. A call of `grad`, `vmap` or another transform becomes one node that holds the specialised
   function (`transforms/`). The pass `expand_j` replaces that node later.

Assumptions are optimistic. A list, dict or object starts as a `Record`, which costs nothing at run
time. Its *site* is the operation that made it, with the calls that led there. If the program turns
out to change it where the compiler cannot follow, as in a loop, that is noted for its site in
`Facts` (`library/abstract/staging.py`), and the whole *attempt* is made again with a `Growing` list
or a `Cell`. An attempt that has become wrong in this way is *stale*. It still runs to its end
(`stale.py`), so that one restart serves every list that it meets. Each restart follows a wider
assumption, and a program whose kinds never settle is refused after `MAX_RESTARTS` attempts.

Invariant: for every call that passes the guards, the typed graph does what Python would do, with
the same effects and exceptions in the same order. An operation that is certain to fail compiles
to a raise (`Raises`). One that we cannot model is refused (`Unsupported`), never approximated.
It is then left to Python. See Note [Fallback].
"""

from anfir.passes.specialize.entry import Request
from anfir.passes.specialize.sizes import SizeHistory

__all__ = ["Request", "SizeHistory"]
