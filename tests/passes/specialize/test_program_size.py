"""The typed graph stays small as the program grows."""

import importlib.util

import numpy as np
import pytest
from exact import agrees

import anfir


def function_from(directory, source):
    path = directory / f"generated_{len(list(directory.iterdir()))}.py"
    path.write_text("import numpy as np\n" + source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def test_many_growing_lists_in_one_program(tmp_path):
    body = "".join(f"    a{k} = []\n    a{k}.append(x)\n" for k in range(32))
    agrees(function_from(tmp_path, f"def f(x):\n{body}    return a0\n"), "numpy", 1.5)


def size_of_program(function, *args):
    return len(anfir.ir.dump_ir(anfir.compile(function).stages(*args)["specialize"]))


def test_constant_arguments_do_not_clone_functions_exponentially(tmp_path):
    def size(depth):
        lines = ["def g0(x, c): return np.sin(x) + c"]
        lines += [
            f"def g{k}(x, c): return g{k - 1}(x, 2 * c) + g{k - 1}(x, 2 * c + 1)"
            for k in range(1, depth + 1)
        ]
        lines += [f"def f(x): return g{depth}(x, 0)\n"]
        return size_of_program(function_from(tmp_path, "\n".join(lines)), 0.5)

    assert size(10) < 12 * size(5)


def test_nested_loops_over_tuples_of_like_items_stay_rolled(tmp_path):
    def size(depth):
        loops = "".join(f"{'    ' * k}for i{k} in {(*range(10),)}:\n" for k in range(1, depth + 1))
        body = "    " * (depth + 1) + f"s += x[i{depth}]\n"
        source = f"def f(x):\n    s = 0.0\n{loops}{body}    return s\n"
        return size_of_program(function_from(tmp_path, source), np.ones(10))

    assert size(3) < 20 * size(1)


@pytest.mark.parametrize(
    "term",
    [
        "1 / math.factorial(n)",
        "1 / 10**n",
        "1 / (1 << 3 * n)",
        "((x > 0) ** n).sum()",
        "x[: n - 1].squeeze().ndim",
    ],
)
def test_a_long_loop_keeps_the_constants_that_it_needs(term, tmp_path):
    padding = "        x = x + 1\n" * 200
    loop = f"    for n in {(*range(2, 26, 2),)}:\n{padding}        terms.append({term})\n"
    source = f"import math\ndef f(x):\n    terms = []\n{loop}    return terms\n"
    agrees(function_from(tmp_path, source), "numpy", np.ones(2))
