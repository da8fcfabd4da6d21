"""Times each registered function against the original: python registry.py [-k sort,unique]

The calls are the samples that the tests check. See README.md for the method.
"""

import argparse
import contextlib
import copy
import importlib.util
import itertools
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT), str(ROOT / "tests")]
for _setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they slow NumPy's BLAS
    os.environ.pop(_setting, None)

import numpy as np  # noqa: E402

import anfir  # noqa: E402
from anfir import loading  # noqa: E402
from anfir.ops.base import STANDS_FOR  # noqa: E402

loading.load_everything()
loading.load_scipy_rules(is_all_wanted=True)

from tests.library import samples  # noqa: E402

FACTOR, ALLOWANCE = 1.25, 2e-6  # the limit, from the plain time
LAYOUTS = "tiny", "tiny-strided", "large", "large-strided"
MOST_ELEMENTS, LONG_ENOUGH = 250_000, 1e-3  # inputs stop growing at either
SOURCE = """\
import anfir, operator, scipy.linalg
import numpy as np

def value({names}):
    return {sample}

def total({names}):
    return np.sum(np.real(({sample}){path}))
"""
Inputs = dict[str, Any]
_MODULE_NUMBERS = itertools.count()


class Row(NamedTuple):
    name: str
    sample: str
    mode: str
    layout: str
    plain: float
    compiled: float

    @property
    def over_limit(self) -> float:
        return self.compiled / (FACTOR * self.plain + ALLOWANCE)

    def __str__(self) -> str:
        times = f"{self.plain * 1e6:10.1f}{self.compiled * 1e6:12.1f}"
        ratio = f"{self.compiled / self.plain:8.2f}"
        return f"{self.name:44}{self.mode:9}{self.layout:14}{times}{ratio}  {self.sample}"


def subjects() -> list[samples.Subject]:
    """Each with its commonest call first, since the declared samples favour rare arguments."""
    calls = [call.strip() for call in samples.MADE_UP.split(";")]
    found = []
    for subject in samples.FUNCTIONS:
        plain = (x for x in calls[:6] if not samples.error_of(subject.function, x))
        found.append(subject._replace(samples=[*itertools.islice(plain, 1), *subject.samples]))
    for ufunc in STANDS_FOR:
        if isinstance(ufunc, np.ufunc) and all(ufunc is not x.function for x in found):
            given = ("matrix", "table", "matrix", "table"), ("indices",) * 4
            tried = [f"f({', '.join(names[: ufunc.nin])})" for names in given]
            valid = [x for x in tried if not samples.error_of(ufunc, x)]
            found.append(samples.Subject(f"ufunc {ufunc.__name__}", ufunc, valid))
    found += [x for x in samples.ATTRIBUTES if not x.is_alias]
    return sorted(found, key=lambda subject: subject.name)


def grown(name: str, tiny: Any, scale: int) -> Any:
    """An input of the same kind, whose extents are `scale` times as long."""
    if not np.ndim(tiny):
        return tiny
    rng, shape = np.random.default_rng([*name.encode()]), [n * scale for n in tiny.shape]
    if name in ("square", "definite"):
        noise = rng.normal(size=shape) / (4 * np.sqrt(shape[0]))
        return np.eye(shape[0]) + (noise if name == "square" else noise @ noise.T)
    if tiny.dtype.kind in "bi":
        return rng.integers(0, 2 if tiny.dtype == bool else shape[0], shape).astype(tiny.dtype)
    if tiny.ndim == 1:
        numbers = rng.uniform(0.1, 0.9, shape)
        return np.sort(numbers) if name == "rising" else numbers
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if tiny.dtype.kind == "c" else 0)


def largest(plain: Callable[..., Any], tiny: Inputs) -> Inputs | None:
    """None if the sample has no arrays, or fits only their tiny shapes."""
    found, scale = None, 4
    while max((np.size(x) * scale ** np.ndim(x) for x in tiny.values()), default=0) > 1:
        if any(np.size(x) * scale ** np.ndim(x) > MOST_ELEMENTS for x in tiny.values()):
            break
        inputs = {name: grown(name, x, scale) for name, x in tiny.items()}
        try:
            given, start = copy.deepcopy(inputs), perf_counter()
            result = plain(**given)
        except Exception:
            break
        found, scale = inputs, scale * 2
        if perf_counter() - start > LONG_ENOUGH or getattr(result, "size", 0) > MOST_ELEMENTS:
            break
    return found


def arranged(inputs: Inputs, layout: str) -> list[Any]:
    """Fresh copies. A strided one has a gap after each element."""
    if not layout.endswith("strided"):
        return [copy.copy(x) for x in inputs.values()]
    return [np.repeat(x, 2, -1)[..., ::2] if np.ndim(x) else x for x in inputs.values()]


def fastest(function: Callable[..., Any], args: list[Any], budget: float) -> float:
    """Of one call, in batches long enough for the clock."""
    best, count, deadline = np.inf, 1, perf_counter() + budget
    for batch in itertools.count():
        start = perf_counter()
        for _ in range(count):
            function(*args)
        end = perf_counter()
        best = min(best, (end - start) / count)
        if end > deadline and (batch > 1 or end > deadline + 20 * budget):
            break
        count = max(1, int(5e-5 / best))
    return best


def module_for(subject: samples.Subject, sample: str, folder: Path) -> Any:
    inputs = samples.inputs_for([sample])
    is_sequence = isinstance(samples.evaluate(subject.function, sample, inputs), tuple | list)
    file = folder / f"sample{next(_MODULE_NUMBERS)}.py"
    names = ", ".join(inputs)
    file.write_text(SOURCE.format(names=names, sample=sample, path="[0]" if is_sequence else ""))
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["f"] = subject.function
    return module


def compiled_for(module: Any, mode: str, tiny: Inputs) -> Callable[..., Any] | None:
    """None for the gradient of what takes or gives no floats."""
    if mode == "value":
        return anfir.compile(module.value)
    floats = tuple(k for k, x in enumerate(tiny.values()) if np.asarray(x).dtype.kind == "f")
    with contextlib.suppress(Exception):
        if floats and isinstance(module.total(*arranged(tiny, "tiny")), np.floating):
            return anfir.compile(anfir.grad(module.total, floats))
    return None


def measure(
    subject: samples.Subject, sample: str, options: argparse.Namespace, folder: Path
) -> Iterator[Row]:
    module, tiny = module_for(subject, sample, folder), samples.inputs_for([sample])
    has_arrays = any(map(np.ndim, tiny.values()))
    large = largest(module.value, tiny) if has_arrays else None
    for mode, layout in itertools.product(options.modes, options.layouts):
        inputs = tiny if layout.startswith("tiny") else large
        if inputs is None or (layout != "tiny" and not has_arrays):
            continue
        if (compiled := compiled_for(module, mode, tiny)) is None:
            continue
        ours, theirs = arranged(inputs, layout), arranged(inputs, layout)
        try:
            module.value(*theirs)
        except Exception:  # it takes no such strides
            continue
        compiled(*ours)
        row = Row(subject.name, sample, mode, layout, np.inf, np.inf)
        for budget in (0.002, 0.01):  # a row that seems slow gets a longer look
            plain = min(row.plain, fastest(module.value, theirs, budget))
            row = row._replace(
                plain=plain, compiled=min(row.compiled, fastest(compiled, ours, budget))
            )
            if row.over_limit <= 1 or mode != "value":
                break
        yield row


def report(rows: list[Row], failures: list[str], shown: int) -> None:
    print(f"{'function':44}{'mode':9}{'inputs':14}{'plain µs':>10}{'anfir µs':>12}{'ratio':>8}")
    for mode in dict.fromkeys(row.mode for row in rows):
        own = sorted((x for x in rows if x.mode == mode), key=lambda row: -row.over_limit)
        print(*own[:shown], sep="\n")
    for failure in failures:
        print(failure)
    for mode, layout in sorted({(row.mode, row.layout) for row in rows}):
        own = [row for row in rows if (row.mode, row.layout) == (mode, layout)]
        mean = statistics.geometric_mean(row.compiled / row.plain for row in own)
        slow = f", {sum(x.over_limit > 1 for x in own)} over the limit" if mode == "value" else ""
        print(f"{mode}, {layout}: {len(own)} rows{slow}; time over plain {mean:.2f}")
    print(f"{len({row.name for row in rows})} functions; {len(failures)} calls refused or failed")


def parsed_options() -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", type=words, default=[""], metavar="A,B", help="parts of names; `A$` ends one")
    add("--modes", nargs="+", choices=["value", "gradient"], default=["value"])
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    add("--samples", type=int, default=1, metavar="N", help="of each function (default: 1)")
    add("--part", default="1/1", metavar="I/N", help="every Nth function, from the Ith")
    add("--show", type=int, default=60, metavar="N", help="rows of each mode (default: 60)")
    return parser.parse_args()


def main() -> int:
    options = parsed_options()
    first, step = map(int, options.part.split("/"))
    warnings.simplefilter("ignore")
    chosen = [x for x in subjects() if any(word in f"{x.name}$" for word in options.k)]
    rows: list[Row] = []
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ANFIR_CACHE_DIR"] = folder
        for subject in chosen[first - 1 :: step]:
            for sample in [*dict.fromkeys(subject.samples)][: options.samples]:
                try:
                    rows += measure(subject, sample, options, Path(folder))
                except Exception as error:
                    cause = " ".join(str(error).split())
                    failures.append(f"{subject.name} {sample}: {type(error).__name__}: {cause:.80}")
    report(rows, failures, options.show)
    return int(not rows or any(row.mode == "value" and row.over_limit > 1 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
