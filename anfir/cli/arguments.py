"""The kinds of word on the command line: functions, plugins, and values to call with."""

import ast
import importlib
import importlib.machinery
import importlib.util
import math
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import click
import numpy as np

from anfir.api.plugins import hookimpl
from anfir.errors import PassError
from anfir.ir.tokens import DTYPES
from anfir.passes import Pipeline

MAX_ELEMENTS = 10**8
MAX_LENGTH = 100_000  # characters of one ARG


def load_module(name: str) -> ModuleType:
    """A file or a module name. As with `python`, its folder or the current one can be imported."""
    path, is_file = Path(name), name.endswith(".py") or os.sep in name
    if is_file and not os.path.isfile(name):
        raise click.BadParameter(f"there is no file {name}")
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    try:
        return _run_file(path) if is_file else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise click.BadParameter(
            f"importing {name} raised {type(error).__name__}: {error}"
        ) from None


def _run_file(path: Path) -> ModuleType:
    loaded = sys.modules.get(path.stem)
    if loaded and Path(getattr(loaded, "__file__", None) or "").resolve() == path.resolve():
        return loaded
    name = f"{path.stem}_" if loaded else path.stem
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


class Plugin(click.ParamType[ModuleType]):
    name = "module"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return load_module(value)


class Disabled:
    """The plugin that `--disable-pass` stands for."""

    def __init__(self, name: str) -> None:
        self._name, self.__name__ = name, f"--disable-pass {name}"

    @hookimpl(trylast=True)  # after the plugins that add passes
    def anfir_pipeline(self, pipeline: Pipeline) -> None:
        try:
            pipeline.remove(self._name)
        except ValueError as error:
            raise PassError(f"--disable-pass: {error}") from None


class Target(click.ParamType[Any]):
    name = "target"

    def __init__(self, takes_ir: bool = False) -> None:
        self.takes_ir = takes_ir

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self.takes_ir and value.endswith(".ir"):
            return click.Path(exists=True, dir_okay=False, path_type=Path).convert(
                value, param, ctx
            )
        module, _, name = value.rpartition(":")
        if not module or not name:
            self.fail(f"expected file.py:function or module:function, not {value!r}", param, ctx)
        found: Any = load_module(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        if not callable(found):
            self.fail(f"{module} has no function `{name}`", param, ctx)
        return found


class Argument(click.ParamType[Any]):
    name = "arg"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.startswith("--"):
            raise click.NoSuchOption(value.partition("=")[0], ctx=ctx)
        try:
            if value.endswith(".npy"):
                with open(value, "rb") as file:
                    return np.lib.format.read_array(file, allow_pickle=False)
            if len(value) > MAX_LENGTH:
                raise ValueError(f"it is longer than {MAX_LENGTH} characters")
            random = np.random.default_rng([*value.encode(), self._count(ctx)])
            return _value(ast.parse(value.strip(), mode="eval").body, random)
        except (
            OSError,
            ValueError,
            SyntaxError,
            TypeError,
            RecursionError,
            MemoryError,
            EOFError,
        ) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            hint = "give a Python literal (quote a string), a type like f64[3,4], or a .npy file"
            self.fail(f"cannot read {value[:80]!r}: {cause}\n{hint}", param, ctx)

    @staticmethod
    def _count(ctx: click.Context | None) -> int:
        """So that two arguments of one type get different numbers."""
        state = ctx.meta if ctx else {}
        state["anfir.arguments"] = count = int(state.get("anfir.arguments", 0)) + 1
        return count


def _value(node: ast.expr, random: np.random.Generator) -> Any:
    if isinstance(node, ast.Tuple | ast.List):
        return (tuple if isinstance(node, ast.Tuple) else list)(
            _value(x, random) for x in node.elts
        )
    if ast.unparse(node) in ("inf", "-inf", "nan"):
        return float(ast.unparse(node))
    head = node.value if isinstance(node, ast.Subscript) else node
    if not isinstance(head, ast.Name):
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise ValueError("it is not a literal") from None
    if head.id not in DTYPES:
        raise ValueError(f"`{head.id}` is none of the dtypes {', '.join(DTYPES)}")
    shape = _value(node.slice, random) if isinstance(node, ast.Subscript) else ()
    shape = shape if isinstance(shape, tuple) else (shape,)
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("extents are whole numbers, and not negative")
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"it has more than {MAX_ELEMENTS:,} elements")
    dtype = DTYPES[head.id]
    array = np.asarray(
        random.uniform(0.5, 1.5, shape) if dtype.kind == "f" else random.integers(0, 2, shape),
        dtype,
    )
    return array if isinstance(node, ast.Subscript) else array[()]
