"""The registered functions and methods with their samples, for the tests and the benchmark.

A sample is an expression in the names of `INPUTS`, in which `f` is the function.
"""

import ast
import copy
import importlib
import itertools
import operator
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from checks import normal

import anfir
from anfir.library.abstract.registry import (
    METHODS,
    ONLY_UNDER_DERIVATIVES,
    PROPERTIES,
    SAMPLES,
    STAND_INS,
)
from anfir.library.abstract.solving import SOLVERS

NAMES = {"np": np, "anfir": anfir, "scipy": scipy, "operator": operator}
INPUTS = {
    "number": 0.7,
    "vector": np.array([0.62, 0.17, 0.86]),
    "other": np.array([0.33, 0.74, 0.41]),
    "rising": np.array([0.12, 0.47, 0.93]),
    "line": np.array([0.28, 0.81, 0.56, 0.39]),
    "matrix": normal(3, 4, seed=1),
    "table": normal(3, 4, seed=6),
    "square": normal(3, 3, seed=2) + np.eye(3),
    "definite": normal(3, 3) @ normal(3, 3).T + np.eye(3),
    "stack": normal(2, 3, 4, seed=3),
    "waves": normal(3, 4, seed=4) + 1j * normal(3, 4, seed=5),
    "indices": np.array([2, 0, 2]),
    "mask": np.array([True, False, True]),
}
# What becomes of each array of floats.
VARIANTS = {
    "float64": np.copy,
    "strided": lambda x: np.repeat(np.flip(x, -1), 2, axis=-1)[..., ::-2],
    "empty": lambda x: x[:0].copy(),
    "float32": lambda x: x.astype(np.float32),
    "int32": lambda x: np.round(5 * x).astype(np.int32),
    "bool": lambda x: x > 0.4,
    "fortran": lambda x: x.copy("F"),
}
# What becomes of each array of floats, and of `number`.
COMPLEX_VARIANTS = {
    "complex": lambda x: x + 0.3j * np.cos(7 * x),
    "complex64": lambda x: np.complex64(VARIANTS["strided"](x) + 0.3j if np.ndim(x) else x - 1j),
    "ties": lambda x: np.round(2 * x) + 0.5 + 1j * np.cos(7 * x),
}
# From the most to the least common form.
MADE_UP = """f(matrix); f(vector); f(square); f(vector, other); f(matrix, line); f(square, vector);
    f(matrix, 1); f(vector, 2); f([vector, other]); f(matrix, 0, 1); f(3); f((2, 3));
    f(indices, indices + 4); f(matrix, indices); f(stack, 2); f(4, 2); f(np.float32);
    f(np.int32); f(np.float32, np.float64)"""


class Subject(NamedTuple):
    name: str
    function: Any
    samples: list[str]
    is_alias: bool = False  # a method that shares its rule with a function


def inputs_for(samples, variant="float64"):
    def changed(x):
        if variant in COMPLEX_VARIANTS:
            return COMPLEX_VARIANTS[variant](x) if np.asarray(x).dtype.kind == "f" else copy.copy(x)
        is_floats = isinstance(x, np.ndarray) and x.dtype.kind == "f"
        return VARIANTS[variant](x) if is_floats else copy.copy(x)

    words = re.findall(r"(?<![.\w])\w+", " ".join(samples))
    return {name: changed(x) for name, x in INPUTS.items() if name in words}


def evaluate(function, sample, inputs):
    with warnings.catch_warnings(action="ignore"):
        return eval(sample, {**NAMES, "f": function, **inputs})


def error_of(function, sample, variant="float64"):
    try:
        evaluate(function, sample, inputs_for([sample], variant))
    except Exception as error:
        return type(error)
    return None


def samples_of(target, function, rewrite=str):
    """Those of the registered `target`, or else two made-up calls that `function` accepts."""
    declared = [*map(rewrite, SAMPLES[target])]
    if target is np.clip and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        declared = [sample for sample in declared if "min=" not in sample]
    if rewrite is str and declared:
        return declared
    candidates = [*declared, *(rewrite(call.strip()) for call in MADE_UP.split(";"))]
    accepted = (sample for sample in candidates if not error_of(function, sample))
    return list(itertools.islice(accepted, 2))


def functions():
    found = {}
    for module in (np.lib.stride_tricks, np.fft, np.linalg, np):
        named = {f: name for name, f in vars(module).items() if callable(f) and f in SAMPLES}
        found |= {f: (f"{module.__name__}.{name}", f) for f, name in named.items()}
    del found[np.errstate]  # it needs a statement
    for function in (np.poly, np.poly1d, np.roots):  # see test_series.py: they need a derivative
        del found[function]
    for (module, path), target in STAND_INS.items():
        if target in SOLVERS or target in ONLY_UNDER_DERIVATIVES:  # `strict` refuses these
            continue
        if hasattr(home := importlib.import_module(module), path.partition(".")[0]):  # or is newer
            found[target] = f"{module}.{path}", operator.attrgetter(path)(home)
    return [Subject(name, f, samples_of(target, f)) for target, (name, f) in found.items()]


def attribute(kind, name, target):
    """A method or property takes the samples of the function that implements it."""

    def rewrite(sample):
        call = ast.parse(sample, mode="eval").body
        if not isinstance(call, ast.Call):
            return sample
        owner = ast.unparse(call.args.pop(0))
        call.func = ast.parse(f"np.sum({owner})" if kind is np.generic else owner, mode="eval").body
        call.func = ast.Attribute(call.func, name)
        return ast.unparse(call if (kind, name) in METHODS else call.func)

    is_alias = any(target is subject.function for subject in FUNCTIONS)
    return Subject(f"{kind.__name__}.{name}", None, samples_of(target, None, rewrite), is_alias)


FUNCTIONS = functions()
ATTRIBUTES = [
    attribute(kind, name, target)
    for (kind, name), target in (METHODS | PROPERTIES).items()
    if kind in (np.ndarray, np.generic, np.ufunc)
]
