"""Every function, method and array primitive on its samples: values, errors and two derivatives.

The samples of one function, from `samples.py`, are compiled together. Compiling is dear, so the
functions share out the variants and back ends among them; with ANFIR_TEST_ALL=1, each gets all.
"""

import collections
import contextlib
import itertools
import os
import re
import warnings
import zlib

import numpy as np
import pytest
from checks import normal, same_with_fallback
from conformance.compare import assert_same, children

import anfir
from anfir import ir, ops
from tests.library.refused_samples import REFUSED, refusal_of
from tests.library.samples import (
    ATTRIBUTES,
    COMPLEX_VARIANTS,
    FUNCTIONS,
    NAMES,
    VARIANTS,
    Subject,
    error_of,
    evaluate,
    inputs_for,
)

pytestmark = pytest.mark.filterwarnings("ignore")

IS_EXHAUSTIVE = os.environ.get("ANFIR_TEST_ALL") == "1"
# Float results that are constants, or that come from a call of NumPy.
NO_GRADIENT = "intersect1d nextafter setdiff1d setxor1d spacing union1d".split()
NO_COMPLEX_GRADIENT = "ive psi".split()
ONE_COMPLEX_DERIVATIVE = "gamma loggamma".split()  # SciPy has no complex trigamma
REFUSE_A_COMPUTED_ONE = """numpy.corrcoef numpy.cov numpy.squeeze scipy.fft.irfft2 scipy.fft.irfftn
    scipy.linalg.solve""".split()  # as an extent
TOO_COARSE = "float32 single complex64 csingle".split()  # for a finite difference


# Only transforms and passes make these, so they are left to the tests of those.
INTERNAL = "J jvp vmap custom_vjp shard grad_into duplicate new_like as_ref matmul_add".split()
INTERNAL += ["sum_cotangents", "may_hold_nan", "retry", "retried", "split_apart", "aligned"]
INTERNAL += "convolve deconvolve spline_at spline_spread spline_filter".split()
INTERNAL += "sparse_product sparse_solve entries_times outer_at_entries".split()
INTERNAL += ["is_differentiated", "was_differentiated"]
INTERNAL += ["rows_move", "is_ordered", "interpolated"]  # only code without a derivative has them
INTERNAL += ["fourier"]  # only IR files of format 1 have it
# Statements are left to the tests of the language, and element-wise primitives have numbers.
PRIMITIVES = {
    name: Subject(f"primitive {name}", None, list(prim.samples))
    for name, prim in ops.PRIMITIVES.items()
    if not isinstance(prim, ops.Elementwise)
    and name not in INTERNAL
    and type(prim).__module__.rpartition(".")[2] not in ("control", "effects", "signals")
}
SUBJECTS = [*FUNCTIONS, *(each for each in ATTRIBUTES if not each.is_alias), *PRIMITIVES.values()]
ON_FLOATS = [
    subject
    for subject in SUBJECTS
    if not subject.name.startswith("primitive")
    and any(np.asarray(x).dtype.kind == "f" for x in inputs_for(subject.samples).values())
]
every_subject = pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name)


def share_of(subject, choices, count=1):
    first = zlib.crc32(subject.name.encode())
    count = len(choices) if IS_EXHAUSTIVE else count
    return [choices[(first + k) % len(choices)] for k in range(count)]


@pytest.fixture
def program(load, request):
    """A module whose `results` gives the samples' values, and the inputs as they are then."""
    if not IS_EXHAUSTIVE:
        request.getfixturevalue("unverified")

    def build(subject, samples, more=""):
        names = "".join(f"{name}, " for name in inputs_for(samples))
        values = "".join(f"{sample}, " for sample in samples)
        imports = "import anfir, operator, scipy.linalg\nimport numpy as np"
        head = f"{imports}\n\ndef results({names}):\n"
        module = load(f"{head}    return ({values}), ({names})\n{more}")
        module.f = subject.function
        return module

    return build


def arrays_in(value, path=""):
    """With the subscripts that lead to each. Numbers count as arrays."""
    if isinstance(value, tuple | list):
        for k, item in children(value).items():
            yield from arrays_in(item, f"{path}[{k}]")
    elif isinstance(value, np.ndarray | np.number | float | complex):
        yield path, value


def aliasing(outcome):
    results, inputs = ([x for _, x in arrays_in(part)] for part in outcome)
    return [[np.shares_memory(x, given) for given in inputs] for x in results]


def check_values(program, subject, samples, variant, backend):
    results = program(subject, samples).results
    got = anfir.compile(results, backend=backend)(*inputs_for(samples, variant).values())
    want = results(*inputs_for(samples, variant).values())
    assert_same(got, want, 2e-4 if variant in ("float32", "bool", "complex64") else None, variant)
    assert aliasing(got) == aliasing(want), variant


def check_error(program, subject, sample, variant, backend):
    compiled = anfir.compile(program(subject, [sample]).results, backend=backend)
    if words := refusal_of(subject.name, sample, variant):
        expected = pytest.raises(anfir.CompileError, match=re.escape(words))
    else:
        expected = pytest.raises(error_of(subject.function, sample, variant))
    with expected:
        compiled(*inputs_for([sample], variant).values())
    if words and not compiled.compilations:
        check_fallback(program, subject, sample, variant, backend)


def check_fallback(program, subject, sample, variant, backend):
    """What `strict` refuses at compile time runs in Python. A refusal at run time stays one."""
    inputs = inputs_for([sample], variant).values()
    same_with_fallback(program(subject, [sample]).results, *inputs, backend=backend)


def check_variant(program, subject, variant, backend):
    """All the samples that have a value, and the first that raises."""
    invalid = [each for each in subject.samples if error_of(subject.function, each, variant)]
    valid = [
        each
        for each in subject.samples
        if each not in invalid and not refusal_of(subject.name, each, variant)
    ]
    if valid:
        check_values(program, subject, valid, variant, backend)
    for sample in invalid[:1]:
        check_error(program, subject, sample, variant, backend)


@pytest.mark.parametrize(
    ("variant", "entry"),
    [
        (variant, x)
        for variant, groups in REFUSED.items()
        for x in itertools.chain(*groups.values())
    ],
)
def test_what_is_listed_is_still_not_native(variant, entry, program):
    name, _, only = entry.partition(": ")
    (subject,) = (each for each in SUBJECTS if each.name == name)
    for sample in [only] if only else subject.samples:
        for backend in share_of(subject, ("numpy", "native")):
            check_error(program, subject, sample, variant, backend)


@every_subject
def test_same_as_numpy(subject, program):
    assert subject.samples, "no made-up call fits it, so it must declare samples"
    check_values(program, subject, subject.samples, "float64", "numpy")
    for variant in share_of(subject, list(VARIANTS)):
        check_variant(program, subject, variant, "native")
    for variant in share_of(subject, list(VARIANTS)[1:], 2) if inputs_for(subject.samples) else ():
        check_variant(program, subject, variant, "numpy")


def discards_a_part(subject, sample, variant):
    """Whether the plain function drops an imaginary part, which it warns of. We refuse to."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        with contextlib.suppress(Exception):
            eval(sample, {**NAMES, "f": subject.function, **inputs_for([sample], variant)})
    return any(each.category is np.exceptions.ComplexWarning for each in caught)


def samples_for_complex(subject, variant):
    return [
        sample
        for sample in subject.samples
        if not error_of(subject.function, sample, variant)
        and not discards_a_part(subject, sample, variant)
        and not refusal_of(subject.name, sample, "complex")
    ]


@pytest.mark.parametrize("subject", ON_FLOATS, ids=lambda subject: subject.name)
@pytest.mark.usefixtures("only_strict")
def test_complex_operands(subject, program):
    runs = itertools.product(COMPLEX_VARIANTS, ("numpy", "native"))
    for variant, backend in share_of(subject, list(runs)):
        if valid := samples_for_complex(subject, variant):
            check_values(program, subject, valid, variant, backend)
    for sample in set(subject.samples) - set(samples_for_complex(subject, "complex")):
        compiled = anfir.compile(program(subject, [sample]).results, backend="numpy")
        error = error_of(subject.function, sample, "complex") or anfir.CompileError
        with pytest.raises(
            (TypeError if issubclass(error, TypeError) else error, anfir.CompileError)
        ) as caught:
            compiled(*inputs_for([sample], "complex").values())
        if caught.type is anfir.CompileError and not compiled.compilations:
            check_fallback(program, subject, sample, "complex", "numpy")


def layouts(results):
    """Of each array, its long axes from the largest stride to the smallest."""
    return [
        sorted((k for k in range(x.ndim) if x.shape[k] > 1), key=lambda k: -abs(x.strides[k]))
        for _, x in arrays_in(results)
        if isinstance(x, np.ndarray)
    ]


def samples_on_matrices(subject):
    """Also with more axes, and with two matrices in place of two vectors."""
    growths = {}, {"vector": "matrix", "other": "table"}, {"matrix": "stack", "line": "table"}
    if subject.name.startswith(("scipy.linalg", "numpy.cross")):  # these refuse the larger shapes
        growths = growths[:1]
    grown = (
        re.sub(r"\w+", lambda word, names=names: names.get(word[0], word[0]), sample)
        for sample in subject.samples
        for names in growths
    )
    return [
        sample
        for sample in dict.fromkeys(grown)
        if any(np.ndim(x) > 1 for x in inputs_for([sample]).values())
        and not error_of(subject.function, sample)
        and not refusal_of(subject.name, sample, "float64")
    ]


ON_MATRICES = [
    subject
    for subject in SUBJECTS
    if not subject.name.startswith("primitive") and samples_on_matrices(subject)
]


def in_fortran_order(x, case):
    """Some of NumPy's functions keep that order only if the array is contiguous."""
    return x.copy("F") if case % 2 else x[::-1].copy("F")[::-1]


def chosen_by_a_branch(x, case):
    if case == 0:
        return x
    return in_fortran_order(x, case) if case < 3 else np.swapaxes(np.swapaxes(x, 0, 1).copy(), 0, 1)


def broadcast(x, case):
    rows = x.copy("F")[: 1 if case % 2 else len(x)]
    return np.broadcast_to(rows[..., : 1 if case > 1 else x.shape[-1]], x.shape)


def with_a_computed_extent(x, case):
    return x.copy("F")[: 1 if case % 2 else len(x), ..., : 1 if case > 1 else x.shape[-1]]


ARRANGEMENTS = in_fortran_order, chosen_by_a_branch, broadcast, with_a_computed_extent
ARRANGED = """
def arranged(cases, {names}):
    return results({arguments})[0]
"""


def arranged_inputs(samples, arrange, cases):
    return {
        name: arrange(x, cases[name]) if np.ndim(x) > 1 else x
        for name, x in inputs_for(samples).items()
    }


def takes(subject, sample, arrange, cases):
    try:
        evaluate(subject.function, sample, arranged_inputs([sample], arrange, cases))
    except Exception:
        return False
    return True


@pytest.mark.parametrize(
    ("subject", "arrange"),
    [
        pytest.param(subject, arrange, id=f"{subject.name}-{arrange.__name__}")
        for subject in ON_MATRICES
        for arrange in share_of(subject, ARRANGEMENTS, 2)
        if not (arrange is with_a_computed_extent and subject.name in REFUSE_A_COMPUTED_ONE)
    ],
)
def test_memory_order(subject, arrange, program):
    """Each matrix is arranged in compiled code, in a way that a number decides at run time."""
    samples = samples_on_matrices(subject)
    samples = [*dict.fromkeys(share_of(subject, samples, 2))]
    matrices = [name for name, x in inputs_for(samples).items() if np.ndim(x) > 1]
    runs = collections.defaultdict(list)
    for first, step in itertools.product(range(4), (0, 1, 2)):
        cases = {name: (first + k * step) % 4 for k, name in enumerate(matrices)}
        valid = tuple(x for x in samples if takes(subject, x, arrange, cases))
        runs[valid] += [cases] * (cases not in runs[valid])
    by_count = sorted(filter(None, runs), key=lambda valid: len(runs[valid]))
    for valid in by_count if IS_EXHAUSTIVE else by_count[-1:]:
        check_orders(program, subject, valid, arrange, runs[valid])


def check_orders(program, subject, samples, arrange, runs):
    inputs = inputs_for(samples)
    arguments = (f"arrange({k}, cases['{k}'])" if np.ndim(x) > 1 else k for k, x in inputs.items())
    source = ARRANGED.format(names=", ".join(inputs), arguments=", ".join(arguments))
    module = program(subject, samples, source)
    module.arrange = arrange
    compiled = anfir.compile(module.arranged, backend="numpy")
    for cases in runs:
        got, want = (f(cases, *inputs_for(samples).values()) for f in (compiled, module.arranged))
        for sample, ours, theirs in zip(samples, got, want, strict=True):
            assert layouts(ours) == layouts(theirs), (sample, cases)


@pytest.mark.parametrize("method", [x for x in ATTRIBUTES if x.is_alias], ids=lambda x: x.name)
def test_method_takes_the_arguments_of_its_function(method, program):
    assert method.samples
    check_values(program, method, method.samples, "float64", "numpy")


DERIVATIVES = """
def score(floats):
    {floats} = floats
    outcome = results({arguments})
    return {terms}

def as_complex(x):
    return x + 0.3j * np.cos(7 * x)

def term(x, weights):
    return np.sum((x + 1) * x * weights)

def slope(floats):
    slopes = anfir.grad(score)(floats)
    return {along}
"""


def floats_of(subject, variant="float64"):
    """The float inputs, the names of those written, and the shapes of the float outputs."""
    before, after = inputs_for(subject.samples, variant), inputs_for(subject.samples, variant)
    results = [evaluate(subject.function, sample, after) for sample in subject.samples]
    written = [name for name in before if np.any(before[name] != after[name])]
    changes = [x if name in written else None for name, x in after.items()]
    outputs = {
        f"outcome{path}.{side}": np.shape(x)
        for path, x in arrays_in((results, changes))
        if np.isfinite(x).all()
        for side in {"f": ["real"], "c": ["real", "imag"]}.get(np.asarray(x).dtype.kind, [])
    }
    return (
        {
            name: x
            for name, x in inputs_for(subject.samples).items()
            if np.asarray(x).dtype.kind == "f"
        },
        written,
        outputs,
    )


def is_differentiable(subject, variant="float64"):
    floats, _, outputs = floats_of(subject, variant)
    return floats and outputs and subject.name.rpartition(".")[2] not in TOO_COARSE


DIFFERENTIABLE = list(filter(is_differentiable, SUBJECTS))


THROUGH_COMPLEX = [
    narrowed
    for subject in ON_FLOATS
    if is_differentiable(
        narrowed := subject._replace(samples=samples_for_complex(subject, "complex")), "complex"
    )
]


def with_derivatives(program, subject, variant="float64"):
    """Adds a `score` of all that depends on the floats, and its `slope` along one direction."""
    inputs, (floats, written, parts) = inputs_for(subject.samples), floats_of(subject, variant)
    copies = [f"{name}.copy()" if name in written else name for name in inputs]
    if variant == "complex":
        copies = [
            f"as_complex({x})" if x in floats else y for x, y in zip(inputs, copies, strict=True)
        ]
    source = DERIVATIVES.format(
        floats="".join(f"{name}, " for name in floats),
        arguments=", ".join(copies),
        terms=" + ".join(f"term({part}, weights[{k}])" for k, part in enumerate(parts)),
        along=" + ".join(f"np.sum(slopes[{k}] * direction[{k}])" for k in range(len(floats))),
    )
    module = program(subject, subject.samples, source)
    vars(module).update(inputs)
    module.weights = tuple(normal(*shape, seed=k) for k, shape in enumerate(parts.values()))
    module.direction = tuple(normal(*np.shape(x), seed=9) for x in floats.values())
    return module, tuple(floats.values())


def difference(function, point, direction, step=1e-6):
    def at(by):
        moved = (x + by * d for x, d in zip(point, direction, strict=True))
        return function(tuple(x if x.ndim else float(x) for x in moved))

    return (at(step) - at(-step)) / (2 * step)


@pytest.mark.parametrize("subject", DIFFERENTIABLE, ids=lambda subject: subject.name)
def test_two_derivatives(subject, program):
    check_two_derivatives(program, subject, "float64", NO_GRADIENT)


@pytest.mark.parametrize("subject", THROUGH_COMPLEX, ids=lambda subject: subject.name)
def test_gradient_through_complex_values(subject, program):
    refused = NO_GRADIENT + NO_COMPLEX_GRADIENT
    name = subject.name.rpartition(".")[2]
    if name in refused or (IS_EXHAUSTIVE and name not in ONE_COMPLEX_DERIVATIVE):
        check_two_derivatives(program, subject, "complex", refused)
        return
    module, point = with_derivatives(program, subject, "complex")
    slope = anfir.compile(module.slope, backend="numpy")(point)
    assert slope == pytest.approx(difference(module.score, point, module.direction), 1e-5, 1e-6)


def check_two_derivatives(program, subject, variant, refused):
    """The slope is checked against NumPy's differences, and its gradient against its own."""
    module, point = with_derivatives(program, subject, variant)
    across = [normal(*np.shape(x), seed=8) for x in point]
    for backend in share_of(subject, ("numpy", "native")):
        both = anfir.compile(anfir.value_and_grad(module.slope), backend=backend)
        if subject.name.rpartition(".")[2] in refused:
            with pytest.raises(anfir.CompileError, match=r"gradient|derivative"):
                both(point)
            return
        slope, second = both(point)
        assert slope == pytest.approx(difference(module.score, point, module.direction), 1e-5, 1e-6)
        curvature = sum(np.sum(g * d) for g, d in zip(second, across, strict=True))
        expected = difference(lambda x: both(x)[0], point, across)
        assert curvature == pytest.approx(expected, 1e-5, 1e-6)


@pytest.mark.parametrize("name", PRIMITIVES)
def test_samples_of_a_primitive_reach_it(name, program):
    subject = PRIMITIVES[name]
    if subject in DIFFERENTIABLE:
        module, point = with_derivatives(program, subject)
        stages = anfir.compile(module.slope).stages(point)
    else:
        results = program(subject, subject.samples).results
        stages = anfir.compile(results).stages(*inputs_for(subject.samples).values())
    nodes = (node for graph in stages.values() for node in ir.statements(graph))
    assert any(node.prim is ops.PRIMITIVES[name] for node in nodes)
