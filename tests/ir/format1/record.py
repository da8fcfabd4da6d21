"""Writes stages.tar.xz into the current folder. Run it with anfir 0.1.0 installed.

For each program the archive holds `NAME/STAGE.ir` in the order of the passes, and `NAME/run.pickle`
with the graph's inputs and the outcome of a run. That run is first held against CPython, or for a
gradient against central differences.
"""

import contextlib
import copy
import io
import pickle
import sys
import tarfile
from pathlib import Path

import numpy as np
from outcome import outcome
from programs import CALLS

import anfir
from anfir import ir
from anfir.backends.numpy import NumPyProgram
from anfir.passes.specialize import SizeHistory

FOLDERS = [Path(__file__).parent, *(Path(x.__file__).parent.parent for x in (anfir, np))]


def shown(function, args):
    args, printed = copy.deepcopy(args), io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            result = function(*args)
    except ValueError as error:
        result = error.args
    return result, [getattr(x, "__dict__", x) for x in args], printed.getvalue()


def require_same(got, wanted):
    if isinstance(wanted, dict):
        require_same(list(got.items()), list(wanted.items()))
    elif isinstance(wanted, tuple | list):
        for pair in zip(got, wanted, strict=True):
            require_same(*pair)
    elif isinstance(wanted, str | None):
        assert got == wanted
    else:
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-12)


def files_of(name, function, args):
    compiled = anfir.compile(function, backend="numpy")
    if hasattr(function, "stages"):
        anfir.check_grad(function.__wrapped__, *copy.deepcopy(args))
    else:
        require_same(shown(compiled, args), shown(function, args))
    for stage, graph in compiled.stages(*args).items():
        text = ir.dump_ir(graph)
        for folder in FOLDERS:
            text = text.replace(f"{folder}/", "")
        yield f"{name}/{stage}.ir", text.encode()
    graph, interface = compiled.lower(args, (), SizeHistory())
    # The graph only hands a Python object on, so any other can stand for it.
    pairs = zip(graph.arguments, interface.values(args), strict=True)
    inputs = [type(x).__name__ if str(p.type) == "object" else x for p, x in pairs]
    program = NumPyProgram(graph)
    run = inputs, outcome(lambda *values: program.evaluate(values), inputs)
    yield f"{name}/run.pickle", pickle.dumps(run, protocol=4)


if __name__ == "__main__":
    if anfir.__version__ != "0.1.0":
        sys.exit("the archive is what release 0.1.0 wrote, and no other may write it")
    with tarfile.open("stages.tar.xz", "w:xz", preset=9) as archive:
        for name, (function, *args) in CALLS.items():
            for path, content in files_of(name, function, tuple(args)):
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
