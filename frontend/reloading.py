"""Code that no longer has the positions of its source, because the file was edited.

A function that an edit has only moved keeps its old line numbers. One that IPython's `%autoreload`
has patched is compiled from `ast.unparse` of its definition alone, so it starts at line 1.
"""

import ast
import copy
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.Lambda
_STAND_IN_CLASS = "__autoreload_class__"  # in which `%autoreload` compiles a method
_DEFINITIONS = ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign


def moved(code: CodeType, lines: int) -> CodeType:
    """The same code, so many lines further down."""
    constants = (moved(x, lines) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=tuple(constants))


def patches(module: ast.Module, name: str) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """The statements that may have made a function: as written, and as `%autoreload` runs them."""
    for written in ast.walk(module):
        if not isinstance(written, _DEFINITIONS) or not _defines(written, name):
            continue
        text = ast.unparse(written)
        yield written, ast.parse(text).body[0]
        if isinstance(written, ast.FunctionDef):
            yield _undecorated(written), _undecorated(ast.parse(textwrap.dedent(text)).body[0])
            as_method = f"class {_STAND_IN_CLASS}:\n" + textwrap.indent(text, "    ")
            holder: Any = ast.parse(as_method).body[0]
            (around := copy.copy(holder)).body = [written]
            yield around, holder


def _undecorated(function: Any) -> ast.stmt:
    bare: ast.FunctionDef = copy.copy(function)
    bare.decorator_list = []
    return bare


def _defines(statement: ast.stmt, name: str) -> bool:
    return any(name_of(function) == name for function in functions_in(statement))


def functions_in(tree: ast.AST) -> list[Function]:
    """Outer ones come first."""
    return [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef | ast.Lambda)]


def name_of(function: Function) -> str:
    return getattr(function, "name", "<lambda>")
