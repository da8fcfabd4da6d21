"""Gives derivatives to `scipy.sparse` and its solvers.

Note [Sparse matrices]
----------------------
    stiffness = sparse.diags(k).tocsc()[free][:, free]
    u = spsolve(stiffness, load)

Under a derivative, each such operation is made twice. SciPy makes it on real matrices, so that the
values, formats, warnings and errors are its own. Beside each real matrix goes a twin, which carries
the derivatives: a *pattern* of positions, and a native array of the *entries* there. SciPy drops an
entry whose value is zero, but the pattern keeps it unless it is a constant.

Most operations only move and add entries. Their twin is a constant linear map, a *plan*, which is
found by running the operation on matrices whose entries are numbered. A product of two matrices is
two plans with a multiplication between them. Plans depend on structure alone, so they are cached.
A product with a dense array and a solve are primitives (`ops/sparse.py`), in which the real matrix
or its factors do the work.

    dispatch.py                 sees each call, and chooses a model
    operations.py, solvers.py   the models, made with the parts in `twins.py`
    records.py                  the state of a matrix that the program may change
    tables.py, dense.py         `lil` and `dok` matrices, which loops fill natively; `np.matrix`
    runtime/                    what runs in Python

A matrix that Python holds is a constant. It is copied when it is used, since Python may change it,
and a float from that copy joins the operands. So Note [Lost gradients] covers such a matrix too.
"""
