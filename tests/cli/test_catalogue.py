"""`anfir ops` and the page that is made from it."""

import pkgutil
import sys

import numpy as np
import pytest
from checks import ROOT, normal

import anfir
from anfir import ir, nn, ops
from anfir.backends.native.control import numpy_reason
from anfir.backends.native.operations.table import LOWERINGS, Lowering
from anfir.cli.catalogue import catalogue, markdown

MATRIX, STACK = normal(3, 3), normal(2, 3, 3)
CALLS = {
    "anfir.nn.conv1d": (nn.conv1d, STACK, STACK),
    "anfir.nn.softmax": (nn.softmax, MATRIX),
    "numpy.cumsum": (np.cumsum, MATRIX),
    "numpy.fft.rfft": (np.fft.rfft, MATRIX),
    "numpy.flatnonzero": (np.flatnonzero, MATRIX),
    "numpy.linalg.solve": (np.linalg.solve, MATRIX, MATRIX),
    "numpy.matmul": (np.matmul, STACK, STACK),
    "numpy.median": (np.median, MATRIX),
    "numpy.triu": (np.triu, MATRIX),
    "numpy.unique": (np.unique, MATRIX),
}


def native_status(wanted):
    return next(native for name, _, native in catalogue() if name == wanted)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the page lists what Python 3.11 has")
def test_the_page_is_current():
    page = (ROOT / "docs" / "functions.md").read_text("utf-8")
    assert page == markdown(), "run `make docs`"


@pytest.mark.parametrize("name", CALLS)
def test_status_names_what_the_program_calls_back_for(name):
    function, *args = CALLS[name]
    *_, graph = anfir.compile(lambda *args: function(*args)).stages(*args).values()
    outside = (
        node
        for inner in ir.graphs(graph)
        if "segment" not in inner.flags
        for node in inner.order
        if numpy_reason(node) and node.prim not in (ops.raise_, ops.sum_to)
    )
    called, status = {node.prim for node in outside}, native_status(name)
    unnamed = [p for p in called if ("may call" if p is ops.python else p.name) not in status]
    assert not unnamed, status


def test_scipy_is_listed_under_its_public_names():
    names = [name for name, _, _ in catalogue() if "scipy" in name]
    newer = "freqz_sos", "softplus"  # than the oldest SciPy that is supported
    assert all(callable(pkgutil.resolve_name(x)) for x in names if not x.endswith(newer))
    assert not [name for name in names if "._" in name or "_gen." in name]


def test_scipys_derivatives_are_told_apart():
    rows = {name.removeprefix("scipy."): derivative for name, derivative, _ in catalogue()}
    twins = "ndimage.zoom", "signal.lti", "sparse.linalg.spsolve", "stats.multivariate_normal.pdf"
    assert {rows[name] for name in twins} == {"by a twin"}
    assert rows["optimize.fsolve"] == "from the problem"
    assert rows["stats.norm.pdf"] == rows["interpolate.CubicSpline"] == "from its parts"


def test_status_follows_the_back_end(monkeypatch):
    assert "main_diagonal" in native_status("numpy.trace")
    monkeypatch.setitem(LOWERINGS, ops.main_diagonal, [Lowering(lambda *_: None)])
    assert native_status("numpy.trace") == "native"
