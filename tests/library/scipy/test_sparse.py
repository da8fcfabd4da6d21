"""Sparse matrices under derivatives, against SciPy's values and central differences of those."""

import numpy as np
import pytest
from checks import normal, same_with_fallback
from scipy import sparse
from scipy.sparse import linalg

import anfir

pytestmark = pytest.mark.filterwarnings("ignore")

POINT = np.array([0.3, 0.0, -0.7, 0.9, 0.0, 0.5])  # SciPy drops the entries that are zero
VECTOR, SQUARE = normal(6), normal(6, 6, seed=1)
ROWS, COLUMNS = np.array([0, 1, 1, 3, 5, 1]), np.array([2, 1, 4, 3, 0, 1])  # with a duplicate
BANDED = sparse.diags([-1.0, 2.5, -1.2], [-1, 0, 1], shape=(6, 6))
CSR, CSC, LIL = BANDED.tocsr(), sparse.csc_array(BANDED), BANDED.tolil()
COUNTS = sparse.csr_matrix(np.arange(24).reshape(4, 6) % 3)
ROW_SUMS, LU, SOLVE = CSR.sum(1), linalg.splu(CSC), linalg.factorized(CSC)


def score(*results):
    """A number in which each element has its own slope."""
    total = 0.0
    for result in results:
        elements = np.asarray(result.toarray() if sparse.issparse(result) else result).ravel()
        total += np.sum(np.sin(elements + 0.3 * np.arange(elements.size)))
    return total


def matrix(x):
    return sparse.diags([x[:-1], 4 + x * x, 0.5 * x[1:]], [-1, 0, 1], format="csr")


def array(x):
    return sparse.diags_array([x[:-1], 4 + x * x, 0.5 * x[1:]], offsets=[-1, 0, 1]).tocsc()


def count(x):
    """Only known at run time."""
    return int(abs(x[0])) + 3


def differences(function, step=1e-6):
    moves = step * np.eye(len(POINT))
    return np.array([function(POINT + d) - function(POINT - d) for d in moves]) / (2 * step)


def check_gradient(function, backend):
    compiled = anfir.compile(anfir.value_and_grad(function), backend=backend)
    value, gradient = compiled(POINT.copy())
    assert value == pytest.approx(function(POINT.copy()), rel=1e-11)
    np.testing.assert_allclose(gradient, differences(function), rtol=1e-6, atol=1e-6)
    return compiled


def triplets(x):
    rows, columns, values = [], [], []
    for k in range(3 * count(x)):
        rows.append(k % 6)
        columns.append(k % 3)
        values.append(k * x[k % 6])
    return score(
        sparse.coo_matrix((x, (ROWS, COLUMNS)), shape=(6, 7)),
        sparse.csr_array((x, np.array([ROWS, COLUMNS]))),
        sparse.csc_matrix((values, (rows, columns))),
        sparse.csr_matrix((x, COLUMNS, [0, 2, 2, 6]), shape=(3, 5)),
    )


def diagonals(x):
    return score(
        sparse.diags([x[0], -2, x[1]], [-1, 0, 1], shape=(4, 5)),
        sparse.diags_array(x, offsets=1),
        sparse.spdiags([x, 2 * x], [0, -1], 6, 6),
        sparse.spdiags(x, 0, 6, 6, format="csc"),
        sparse.dia_matrix((np.array([x, x]), [0, 1]), shape=(6, 6)),
        x[0] * sparse.identity(3) + sparse.eye(3, k=1) / x[3],
    )


def from_dense(x):
    return score(sparse.coo_array(np.diag(x)), sparse.csc_matrix([[x[0], 0], [1, x[1]]]))


def blocks(x):
    a, growing = matrix(x), [sparse.diags(k * x) for k in range(count(x))]
    return score(
        sparse.bmat([[a, None], [a.T, SQUARE]]),
        sparse.vstack((a, a), format="csr"),
        sparse.kron(np.eye(2), a),
        sparse.kronsum(a, array(x)),
        sparse.block_diag(growing),
        sum(growing).toarray(),
    )


def filled_by_elements(x):
    stiffness, other = sparse.lil_matrix((7, 7)), sparse.dok_array((6, 6))
    for k in range(6):
        stiffness[k, k] += x[k] + 2
        stiffness[k + 1, k + 1] += x[k] + 2
        stiffness[k, k + 1] -= x[k]
        other[k, 2 * k % 6] = other[k, k] + x[k]
    stiffness[0, :] = 0
    stiffness[0, 0] = 1
    other *= x[0]
    return score(linalg.spsolve(stiffness.tocsr(), np.arange(7.0)), other)


def filled_by_blocks(x):
    stiffness = sparse.lil_array((7, 7))
    for k in range(6):
        stiffness[np.ix_([k, k + 1], [k, k + 1])] += x[k] * np.array([[1, -1], [-3, 2.0]])
    stiffness[:, 2] = 0
    stiffness.setdiag(x, 1)
    return score(stiffness[1:-1, 1:], stiffness @ np.ones(7))


def arithmetic(x):
    a, b = matrix(x), array(x)
    return score(a - b.T / 2, a * a, b * b, a**2, a.multiply(x), b / (2 + SQUARE**2), SQUARE - a)


def reductions(x):
    a, b = matrix(x), array(x)
    sums = a.sum(), a.sum(1).A1, b.sum(axis=0), b.mean(axis=1), a.trace(), linalg.norm(a)
    return score(*sums, b.diagonal(1), 1 / a.sum(0), np.linalg.solve(a.todense(), VECTOR))


def selections(x):
    a, b, free = matrix(x), array(x), np.array([0, 2, 3])
    picked = a[free, :][:, free], b[np.ix_(free, free)], b[free, free], a[VECTOR > 0]
    return score(*picked, a[1:-1, ::2], a[1, 2], a[:, 1], sparse.triu(a, 1), a.reshape((4, 9)))


def changes_in_place(x):
    a = matrix(x)
    same = a
    a[1, :] = 0
    a[[2, 3], [4, 5]] = x[:2]
    a.setdiag(x * x)
    a *= x[0]
    a.eliminate_zeros()
    return score(same)


def shared_data(x):
    data = np.ones(6)
    a = sparse.csr_matrix((data, COLUMNS, [0, 2, 2, 6]), shape=(3, 6))
    view = a.T
    before = a @ x
    data[:] = x
    return score(before, a, view)


def direct_solves(x):
    a, lu, u = matrix(x), linalg.splu(array(x)), VECTOR
    for _ in range(count(x)):
        u = lu.solve(a @ u)
    solutions = linalg.spsolve(a, x), linalg.spsolve(array(x), SQUARE), linalg.factorized(a)(x)
    return score(u, *solutions, lu.solve(SQUARE[:, :2], trans="T"), x @ a)


def triangular_solves(x):
    lower, upper = sparse.tril(matrix(x), format="csr"), sparse.triu(matrix(x), format="csr")
    unit = linalg.spsolve_triangular(upper, SQUARE, lower=False, unit_diagonal=True)
    return score(linalg.spsolve_triangular(lower, x), unit)


def iterative_solves(x):
    a = matrix(x)
    first, status = linalg.cg(a + a.T, x, rtol=1e-13, M=sparse.diags(1 / a.diagonal()))
    others = linalg.gmres(a, VECTOR, rtol=1e-13), linalg.bicgstab(a, x, VECTOR, rtol=1e-13)
    return score(first, others[0][0], others[1][0]) + status


def complex_entries(x):
    a = (matrix(x) + 1j * sparse.diags(x)).tocsc()
    u = linalg.spsolve(a, VECTOR)
    return score(abs(u), (a.conj().T @ u * u).imag, linalg.splu(a).solve(u, "H").real, (a @ a).imag)


def eigenvalues(x):
    a, mass = matrix(x) + matrix(x).T, sparse.diags(2 + x).tocsc()
    return score(linalg.eigsh(a, 2, return_eigenvectors=False), linalg.eigsh(a, 2, mass, 0)[0])


BUILT_INSIDE = [
    *(triplets, diagonals, from_dense, blocks, filled_by_elements, filled_by_blocks, arithmetic),
    *(reductions, selections, changes_in_place, shared_data, triangular_solves, iterative_solves),
    *(complex_entries, eigenvalues),
]


@pytest.mark.parametrize("function", BUILT_INSIDE)
def test_matrices_that_are_built_inside_need_no_fallback(function):
    check_gradient(function, "native" if BUILT_INSIDE.index(function) % 4 == 0 else "numpy")


@pytest.mark.parametrize("function", [direct_solves, iterative_solves, from_dense])
def test_second_derivatives_and_both_modes(function):
    backend = "native" if function is direct_solves else "numpy"
    compiled = check_gradient(function, backend)
    hessian = anfir.compile(anfir.hessian(function), backend=backend)(POINT)
    np.testing.assert_allclose(hessian, differences(lambda x: compiled(x)[1]), atol=1e-5)


def test_vjp_keeps_the_zeros_that_its_first_run_dropped():
    np.testing.assert_allclose(
        anfir.vjp(from_dense, POINT)[1](1.0)[0], differences(from_dense), atol=1e-6
    )


def test_reverse_over_reverse():
    def slope(x):
        return anfir.grad(lambda y: score(linalg.spsolve(matrix(y), y)))(x) @ VECTOR

    expected = differences(anfir.compile(slope, backend="numpy"))
    got = anfir.compile(anfir.grad(slope), backend="numpy")(POINT)
    np.testing.assert_allclose(got, expected, atol=1e-6)


def constant_products(x):
    filtered = np.asarray(CSR * x[np.newaxis].T / ROW_SUMS)
    return score(CSR @ x, x @ CSC, BANDED.dot(x), CSR.T * x, COUNTS @ x, LIL @ x, filtered)


def constant_solves(x):
    return score(LU.solve(x), SOLVE(x), linalg.spsolve(CSR, x), linalg.splu(CSC).solve(x))


def constants_in_sums(x):
    total, edited = CSR, CSR.tolil()
    for _ in range(count(x)):
        total = total + matrix(x)
    edited[0, 5] = x[1]
    return score(total.toarray(), edited, x[0] * CSC, sparse.kron(matrix(x), COUNTS))


def data_and_structure(x):
    a, scaled = matrix(x + 3), CSR.copy()
    before = score(a.data, a.indices) + a.nnz + isinstance(a, sparse.csr_matrix)
    a.data[:3] = x[:3]
    scaled.data = scaled.data * x[1]
    return before + score(a @ x, scaled)


def changed_by_python(x):
    a = sparse.lil_matrix((6, 6))
    a.rows[0].append(0)
    a.data[0].append(2.0)
    return score(a @ x, linalg.inv(sparse.eye(6, format="csc") * 2) @ x)


@pytest.mark.usefixtures("fallback")
@pytest.mark.parametrize(
    "function",
    [constant_products, constant_solves, constants_in_sums, data_and_structure, changed_by_python],
)
def test_matrices_that_python_has(function):
    check_gradient(function, "native" if function is constant_products else "numpy")


@pytest.mark.usefixtures("fallback")
def test_a_matrix_that_python_changes_between_products(backend):
    def steps(a, u):
        for _ in range(3):
            u = a @ u
            a.data[0] += 1
        a[0, 5] = 2
        return a @ u, LU.solve(u)

    def run(u):
        return steps(sparse.csr_array(CSR, copy=True), u)

    same_with_fallback(run, VECTOR, backend=backend)


def test_the_adjoint_reuses_the_factors(monkeypatch):
    made, real = [], linalg.splu
    gradient = anfir.grad(lambda x: linalg.spsolve(array(x), VECTOR).sum())
    monkeypatch.setattr(linalg, "splu", lambda *args: made.append(args) or real(*args))
    gradient(POINT)
    assert len(made) == 1


def test_constant_zeros_of_a_dense_operand_are_not_kept():
    def long_identity(x):
        eye = sparse.csr_matrix(np.eye(400))
        return (sparse.kron(eye, eye) @ np.full(400**2, x[0])).sum()  # or 2.5e10 entries

    assert anfir.grad(long_identity)(POINT)[0] == 400**2


@pytest.mark.usefixtures("fallback")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: linalg.spsolve(sparse.diags(x).tocsc(), VECTOR).sum(),
        lambda x: linalg.cg(matrix(x) + matrix(x).T, VECTOR, maxiter=1)[0].sum(),
        lambda x: sparse.diags(x).tocsr().data.sum(),
        lambda x: linalg.eigsh(matrix(x) + matrix(x).T, 1)[1][0, 0] ** 2,
    ],
    ids=["singular", "not converged", "dropped from data", "eigenvector"],
)
def test_what_has_no_derivative_gives_nan(function):
    assert np.isnan(anfir.compile(anfir.grad(function), backend="numpy")(POINT)[1])


def through_python(x):
    return (linalg.expm(array(x)) @ VECTOR).sum()


def stale_view(x):
    a = matrix(x)
    view = a.T
    a *= 2
    return view.sum()


def method_of_either(x):
    a = CSR if x[0] < 0 else matrix(x)
    return a.tobsr().sum()


@pytest.mark.usefixtures("fallback")
@pytest.mark.parametrize("function", [through_python, stale_view, method_of_either])
def test_what_would_be_wrong_is_refused(function):
    with pytest.raises(anfir.CompileError):
        anfir.compile(anfir.grad(function), backend="numpy")(POINT)


@pytest.mark.parametrize(
    "function, error",
    [
        (lambda x: (matrix(x) @ x[1:]).sum(), ValueError),
        (lambda x: (matrix(x) + matrix(x[1:])).sum(), ValueError),
        (lambda x: matrix(x).tolil()[6, 0], IndexError),
        (lambda x: linalg.splu(sparse.diags(x).tocsc()).solve(x).sum(), RuntimeError),
    ],
)
def test_errors_are_scipys(function, error):
    for each in (function, anfir.compile(anfir.grad(function), backend="numpy")):
        with pytest.raises(error):
            each(POINT)
