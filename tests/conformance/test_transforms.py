"""Over the differentiable cases: jvp against grad, Hessians against differences, vmap and a loop.

Every fourth case runs, on one back end. `ANFIR_TEST_ALL=1` takes them all, on both.
"""

import contextlib
import copy
import io
import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anfir
from conformance import all_cases
from conformance.harness import fresh, observe

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the matrix subclass"),
    pytest.mark.usefixtures("users_path"),
]

# Where differences of the gradient say nothing about the second derivative, and why.
ON_A_KINK = {
    "gradients.squared_norm_at_the_origin": "the norm has a kink, which its square hides",
    "gradients.quotient_whose_denominator_cannot_be_squared": "any step crosses the pole",
    "gradients.at_a_branch_point_the_branch_taken_counts": "the slope jumps from 7 to 102",
    "gradients.maximum_splits_a_tie_evenly": "any step breaks the tie",
    "gradients.max_shares_among_equal_elements": "any step breaks the tie",
    "programs.bundle_adjustment": "the branch for zero rotation is right to first order only",
    "traps.variance_component_at_zero": "a step down leaves the domain",
    "traps.saturation_curve_at_zero": "only a limit gives the slope",
    "traps.masses_at_the_edge_of_their_parameter": "a step down leaves the domain",
    "traps.slope_of_a_density_at_the_edge_of_its_support": "any step leaves the domain",
    "traps.zero_times_infinity_is_not_passed_off_as_a_slope_of_zero": "it is on an edge",
}
# The case and the check, and the words of the refusal.
REFUSED = {
    # Its layers keep their inputs in new attributes. Only one gradient can carry those back,
    # and a mapped object has no place for one from each item.
    ("programs.model_written_as_a_class", "check_hessian"): "a container that changes",
    ("programs.model_written_as_a_class", "check_vmap"): "a container that changes",
}
CASES = [case for case in all_cases() if case.wrt and not case.gradient_refusal]
BACKENDS = "native", "numpy"
if os.environ.get("ANFIR_TEST_ALL"):
    RUNS = list(itertools.product(CASES, BACKENDS))
else:
    RUNS = list(zip(CASES[::4], itertools.cycle(BACKENDS)))


def parts(tree):
    if isinstance(tree, dict):
        return tree
    return (
        dict(enumerate(tree)) if isinstance(tree, tuple | list) else getattr(tree, "__dict__", {})
    )


def mapped(change, gradient, *trees):
    """The first of `trees`, changed wherever the gradient has a leaf."""
    tree = trees[0]
    if gradient is None:
        return tree
    if isinstance(gradient, float | np.floating | np.ndarray):
        return change(*trees)
    new = {k: mapped(change, g, *(parts(x)[k] for x in trees)) for k, g in parts(gradient).items()}
    if isinstance(tree, tuple | list):
        return type(tree)(*new.values()) if hasattr(tree, "_fields") else type(tree)(new.values())
    tree = copy.copy(tree)
    parts(tree).update(new)
    return tree


def flat(gradient, tree):
    found = []
    mapped(lambda leaf: found.append(np.ravel(leaf)), gradient, tree)
    return np.concatenate(found, dtype=np.float64)


def like(leaf, values):
    return np.array(values, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)(values)


class Problem:
    def __init__(self, case, backend):
        self.case, self.backend = case, backend
        self.call = next(call for call in case.calls if not observe(case.fn, call, case)["raised"])
        self.gradient_of = anfir.grad(anfir.compile(case.fn, backend=backend), case.wrt)
        self.gradient, rng = self.gradient_of(*self.args()), np.random.default_rng(1)
        self.direction = mapped(
            lambda g: like(g, rng.uniform(0.5, 1, np.shape(g))), self.gradient, self.gradient
        )
        leaves = []
        mapped(leaves.append, self.gradient, self.gradient)
        self.is_single = any(np.asarray(leaf).dtype == np.float32 for leaf in leaves)
        self.rtol = max(case.rtol or 0, 2e-3 if self.is_single else 1e-8)

    def args(self, step=0.0):
        args = list(fresh(self.call))
        for k, position in enumerate(self.case.wrt if step else ()):
            args[position] = mapped(
                lambda x, d: like(x, x + step * d),
                self.gradient[k],
                args[position],
                self.direction[k],
            )
        return args

    def along_direction(self, fn):
        """The tangent of `fn`, with none for the arguments that the case leaves alone."""
        args, given = self.args(), dict(zip(self.case.wrt, self.direction, strict=True))
        tangents = [given.get(k) for k in range(len(args))]
        return anfir.jvp(fn, args, tangents)[1]


def close(got, want, rtol):
    assert_allclose(got, want, rtol, atol=rtol * np.abs(want[np.isfinite(want)]).max(initial=1e-3))


def check_jvp(problem):
    got = problem.along_direction(anfir.compile(problem.case.fn, backend=problem.backend))
    terms = flat(problem.gradient, problem.gradient) * flat(problem.gradient, problem.direction)
    assert_allclose(got, terms.sum(), atol=problem.rtol * np.abs(terms).sum())


def check_hessian(problem):
    got, step = problem.along_direction(problem.gradient_of), 1e-2 if problem.is_single else 1e-6
    up, down = (
        flat(problem.gradient, problem.gradient_of(*problem.args(s))) for s in (step, -step)
    )
    noise = np.abs(up).max(initial=0) * (1e-3 if problem.is_single else 1e-7)
    want = (up - down) / (2 * step)
    tolerance = noise + (5e-2 if problem.is_single else 1e-4) * np.abs(want).max(initial=0)
    assert_allclose(flat(problem.gradient, got), want, atol=tolerance + 1e-9)


def check_vmap(problem):
    """Over three nearby values of the first argument that is differentiated."""
    case, position, gradient = problem.case, problem.case.wrt[0], problem.gradient[0]
    items = [problem.args(step)[position] for step in (1e-3, 2e-3, 3e-3)]

    def stacked():
        return mapped(lambda *leaves: np.stack(leaves), gradient, *copy.deepcopy(items))

    def axes(gradient):
        if isinstance(gradient, float | np.floating | np.ndarray | None):
            return None if gradient is None else 0
        each = {key: axes(part) for key, part in parts(gradient).items()}
        return list(each.values()) if isinstance(gradient, tuple | list) else each

    args, want = problem.args(), []
    for k in range(3):
        args[position] = mapped(lambda stack: stack[k], gradient, stacked())
        want.append(case.fn(*args))
    args = problem.args()
    args[position] = stacked()
    in_axes = [axes(gradient) if k == position else None for k in range(len(args))]
    got = anfir.vmap(anfir.compile(case.fn, backend=problem.backend), in_axes)(*args)
    close(got, np.stack(want), problem.rtol)


@pytest.mark.parametrize(("case", "backend"), RUNS, ids=str)
def test_transforms_agree(case, backend):
    with contextlib.redirect_stdout(io.StringIO()):
        problem = Problem(case, backend)
        checks = [check_jvp, check_vmap, *([] if case.name in ON_A_KINK else [check_hessian])]
        for check in checks:
            words = REFUSED.get((case.name, check.__name__))
            with (
                pytest.raises(anfir.CompileError, match=words)
                if words
                else contextlib.nullcontext()
            ):
                check(problem)


def test_exceptions_name_cases():
    assert {*ON_A_KINK, *(name for name, _ in REFUSED)} <= {case.name for case in CASES}
