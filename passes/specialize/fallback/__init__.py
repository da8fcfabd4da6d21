"""Compiles what has no native form as a call of Python.

Note [Fallback]
---------------
    def run(model, n):
        for i in tqdm(range(n)):       `tqdm`, and each step of its iterator, run in Python
            model.x += step(i)         native, once `i` has been seen to be an int

The unit that falls back is one operation: a call, an attribute, an operator or a step of an
iterator. It does so if an operand is `Held`, an object that only Python can look into, or if its
rule refuses it. A function that cannot be compiled is such a call too. The compiled function
itself never is. `policy.py` decides.

1. `handing.py` turns the operands into real objects. A list, a dict or an object that Python may
   keep or change must be a real one from its birth: the place that makes it is noted as *live*,
   and specialisation starts again.
2. `operations.py` emits the call, through a `Site` of the run time (see Note [Replay]).
3. `results.py` tests the result against the profile, and gives it a native form. A result that has
   not been seen yet is a *guess*. It is passed on while only Python uses it. Where native code
   would need it, the program ends in a miss.
4. `exposure.py`, at the end, finds which inputs Python can reach.

A refusal stays one where Python would give another answer than it does in the plain function,
as for `locals()`, or for `is` between numbers. The helper that holds it then runs in Python.

No gradient passes through Python. See Note [Lost gradients], and Note [Emulated objects] for the
objects whose arithmetic is compiled for that reason.
"""
