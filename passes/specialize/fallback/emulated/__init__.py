"""Gives gradients to arithmetic on pandas Series and NumPy masked arrays.

Note [Emulated objects]
-----------------------
    ((df["y"] - a * np.exp(-k * df["t"])) ** 2).mean()

No gradient passes through Python, so pandas cannot compute `k * df["t"]` if `k` is differentiated.
Under a derivative, a held Series or masked array that meets a run-time float is therefore
*unpacked*: Python gives a copy of its numbers. The result is an *emulated* object, a record of
native arrays. `series.py` and `masked.py` model the operations on it in plain NumPy, and
`dispatch.py` chooses among them. The index of a Series stays in Python, which aligns and selects
labels without seeing a differentiated value.

A model returns `NotImplemented` for what it is not sure of. Python then does that operation:

- One that only reads gets a rebuilt copy. Only the gradient of its own result is lost.
- Any other may change or keep the object, so the object is made live: it is real from its birth.
  A masked array may be a view of another, so then all of them are.

Invariant: values are the library's own, those under a mask included. Only a gradient is refused.
"""
