"""The memory order of what `np.linalg` and `scipy.linalg` give."""

import numpy as np
import pytest
import scipy.linalg as sl
from checks import normal
from numpy import linalg

import anfir

pytestmark = pytest.mark.filterwarnings("ignore")


def of_stacks(a):
    solved = (
        linalg.inv(a),
        linalg.solve(a, a),
        linalg.solve(a[0, 0], a),
        linalg.solve(a, a[0, 0, 0]),
    )
    sizes = linalg.det(a), *linalg.slogdet(a), linalg.cond(a), linalg.matrix_rank(a)
    factors = linalg.cholesky(a), *linalg.eigh(a), *linalg.svd(a), *linalg.qr(a), *linalg.eig(a)
    powers = linalg.matrix_power(a, 0), linalg.matrix_power(a, -1), linalg.matrix_power(a, 2)
    return *solved, *sizes, *factors, *powers, linalg.pinv(a), linalg.norm(a, 2, (2, 3))


def of_matrices(stack):
    a, b = stack[0, 0], stack[:, 0, 0]
    lu = sl.lu_factor(a)
    solved = sl.solve(a, a), sl.solve_triangular(a, a), sl.cho_solve((a, True), a), sl.inv(a)
    factors = sl.cholesky(a), sl.cho_factor(a, True)[0], *sl.eigh(a), *sl.svd(b), *lu, sl.pinv(b)
    others = *sl.qr(b, mode="economic"), sl.lu_solve(lu, a), sl.expm(a), sl.block_diag(a, a)
    fits = sl.lstsq(b, b)[0], sl.lstsq(b.T, a)[0], linalg.lstsq(b, b)[0], linalg.qr(b, "r")
    return *solved, *factors, *others, *fits, linalg.eig(a)[1], linalg.cholesky(a, upper=True)


@pytest.mark.parametrize("function", [of_stacks, of_matrices])
def test_whichever_order_a_branch_chooses(function, backend):
    def f(a, b, flag):
        return function(a if flag else b)

    compiled, x = anfir.compile(f, backend=backend), normal(4, 2, 3, 3) / 4
    first = x + x.mT + 3 * np.eye(3)
    for second in (np.asfortranarray(first), first.swapaxes(0, 1).copy().swapaxes(0, 1)):
        for flag in (True, False):
            pairs = zip(compiled(first, second, flag), f(first, second, flag), strict=True)
            for k, (found, wanted) in enumerate(pairs):
                assert found.strides == wanted.strides, k
