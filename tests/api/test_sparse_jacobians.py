"""`sparse=True` gives the entries of the dense result, from few products."""

import numpy as np
import pytest
from checks import normal
from scipy import sparse

import anfir
from anfir.calling.sparsity import Run


def assert_as_dense(found, dense):
    assert type(found) is sparse.csr_array
    np.testing.assert_allclose(found.toarray(), dense.reshape(found.shape), rtol=1e-12, atol=1e-14)


@pytest.fixture
def seeds(monkeypatch):
    """The number of vectors in each request."""
    counts, send = [], Run.send
    monkeypatch.setattr(
        Run, "send", lambda run, x: (counts.append(np.shape(x)[:1]), send(run, x))[1]
    )
    return lambda: sum(count for shape in counts for count in shape) + (counts.clear() or 0)


def stencil(u):
    return u[:-2] - 2 * u[1:-1] ** 2 + np.sin(u[2:])


def with_a_long_row_and_column(u):
    return np.append(stencil(u) * u[0], np.sum(u**2))


@pytest.mark.parametrize(("fn", "most"), [(stencil, 4), (with_a_long_row_and_column, 6)])
def test_products_are_as_few_as_the_colours(jit, seeds, fn, most):
    compiled, u = jit(anfir.jacobian(fn, sparse=True)), normal(700)
    compiled(u + 1)
    assert seeds() < 200
    assert_as_dense(compiled(u), anfir.jacobian(fn)(u))
    assert seeds() <= most


def test_the_pattern_follows_branches_indices_and_zeros():
    def fn(u, picks):
        return u * u[picks] if u[0] >= 0 else np.cumsum(u) * 1e-30

    compiled, dense, rng = (
        anfir.jacobian(fn, sparse=True),
        anfir.jacobian(fn),
        np.random.default_rng(0),
    )
    for u in (np.zeros(40), np.ones(40), np.ones(40), -np.ones(40), np.ones(9), np.ones(40)):
        picks = rng.permutation(len(u))
        np.testing.assert_allclose(compiled(u, picks).toarray(), dense(u, picks), rtol=1e-12)


def test_hessian_with_a_shared_parameter(seeds):
    def energy(u):
        return np.sum(np.exp(u[0]) * stencil(u) ** 2)

    compiled, u = anfir.hessian(energy, sparse=True), normal(300)
    compiled(u + 1), seeds()
    assert_as_dense(compiled(u), anfir.hessian(energy)(u))
    assert seeds() <= 9


def test_trees_effects_and_dtypes(capsys):
    def fn(grid, scale):
        print("once")
        return {"field": grid * scale, "total": grid.sum()}, "aux"

    grid = normal(2, 3).astype(np.float32)
    found, aux = anfir.jacobian(fn, (0, 1), has_aux=True, sparse=True)(grid, 2.0)
    assert (aux, capsys.readouterr().out) == ("aux", "once\n")
    assert [(x.shape, x.dtype) for x in found["field"]] == [((6, 6), np.float32), ((6, 1), float)]
    assert_as_dense(found["field"][0], 2 * np.eye(6))
    assert_as_dense(found["total"][0], np.ones(6))


def test_in_compiled_code(fallback):
    def step(u):
        return anfir.jacobian(stencil, sparse=True)(u) @ u

    u = normal(12)
    np.testing.assert_allclose(anfir.compile(step)(u), anfir.jacobian(stencil)(u) @ u)
    with pytest.raises(anfir.CompileError):
        anfir.grad(lambda u: step(u).sum())(u)
