"""The two oracles, CPython and central differences, and ways to look at a compiled function."""

import contextlib
import copy
import io
import os
import shutil
import subprocess
import sys
import textwrap
import tomllib
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
from conformance.compare import assert_same, assert_slope, directional_slopes
from strictness import python_allowed

import anfir
from anfir import ir

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_PLUGIN = ROOT / "examples" / "log1p_plugin"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def same_as_cpython(fn, *args, backend, rtol=None):
    """The result, and the arguments after the call. Each side gets a copy of the arguments."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(anfir.compile(fn, backend=backend)(*ours), fn(*theirs), rtol)
    assert_same(ours, theirs, rtol, "arguments")


def gradient_agrees(fn, *args, backend, wrt=(0,)):
    """With central differences of `fn` as CPython runs it."""
    gradients = anfir.compile(anfir.grad(fn, wrt), backend=backend)(*copy.deepcopy(args))
    for position, gradient in zip(wrt, gradients, strict=True):
        for direction, slope in directional_slopes(fn, lambda: copy.deepcopy(args), position):
            assert_slope(gradient, direction, slope, f"gradient by argument {position}")


def _outcome(fn, args):
    args = copy.deepcopy(args)
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            result, raised = fn(*args), None
        except (anfir.CompileError, anfir.InternalError):
            raise
        except Exception as error:
            result, raised = None, type(error).__name__
    return {"raised": raised, "result": result, "arguments": args, "printed": printed.getvalue()}


def same_with_fallback(fn, *args, backend):
    """Without `strict`: in the call that learns what Python gives, and in the next."""
    with python_allowed():
        compiled = anfir.compile(fn, backend=backend)
    for call in ("first call", "second call"):
        assert_same(_outcome(compiled, args), _outcome(fn, args), where=call)


def needs_python(fn, *args, backend, match=None):
    """`strict` refuses it. Without that, its value, writes and type of error are CPython's."""
    with python_allowed(), pytest.raises(anfir.CompileError, match=match):
        anfir.compile(fn, backend=backend, strict=True)(*copy.deepcopy(args))
    same_with_fallback(fn, *args, backend=backend)


def always_refused(fn, *args, backend, match=None):
    for strict in (True, False):
        with python_allowed(), pytest.raises(anfir.CompileError, match=match):
            anfir.compile(fn, backend=backend, strict=strict)(*copy.deepcopy(args))


def refusal_message(fn, *args):
    with pytest.raises(anfir.CompileError) as caught:
        anfir.compile(fn, backend="numpy", strict=True)(*args)
    return str(caught.value)


def last_stage(fn, *args):
    return list(anfir.compile(fn).stages(*args).values())[-1]


def calls_of(prim, graph):
    return [node for node in ir.statements(graph) if node.prim is prim]


def plugin(**hooks):
    """A plugin called `mine`. The hooks are given without their prefix."""
    module = types.ModuleType("mine")
    vars(module).update({f"anfir_{name}": anfir.hookimpl(hook) for name, hook in hooks.items()})
    return module


def inserting(run, **where):
    where = where or {"after": "inline"}
    return plugin(pipeline=lambda pipeline: pipeline.insert(anfir.passes.Pass(run), **where))


def run_python(*arguments, **variables):
    """What a new interpreter prints. It must exit cleanly."""
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_script(folder, source):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    return path


def install_plugin(package, site):
    """Lay a package out in `site` as pip would, from its pyproject.toml."""
    settings = tomllib.loads((package / "pyproject.toml").read_text())
    name, version = settings["project"]["name"], settings["project"]["version"]
    info = site / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    lines = []
    for group, entries in settings["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{key} = {target}" for key, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    for module in settings["tool"]["setuptools"]["py-modules"]:
        shutil.copy(package / f"{module}.py", site)
    return site
