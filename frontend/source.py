"""Finds the syntax tree of a code object, and makes sure that it is the code that would run."""

import __future__

import ast
import bisect
import functools
import inspect
import itertools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeAlias

from anfir.errors import compile_error
from anfir.frontend.notebooks import timed_texts
from anfir.ir import Location

Function: TypeAlias = ast.FunctionDef | ast.Lambda
_OUTSIDE = {"<magic-timeit>": ", outside `%timeit`"}


def definition(code: CodeType, namespace: dict[str, Any]) -> Function:
    """The `def` or `lambda` that `code` was compiled from."""
    here = Location(code.co_filename, code.co_firstlineno, 0, 0, 0, code.co_name)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise compile_error("`async def` is not supported", [here])

    def starts_before(statement: ast.stmt) -> bool:
        return _first_line(statement) <= code.co_firstlineno

    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, namespace))
    for candidate in [text] if text else timed_texts(code.co_filename):
        module = _parse(candidate)
        body = module.body if module else []
        start = bisect.bisect_left(body, code.co_firstlineno, key=lambda x: x.end_lineno or 0)
        for statement in itertools.takewhile(starts_before, itertools.islice(body, start, None)):
            found = _within(statement, code)
            if found and module and _compiles_to(code, statement, module):
                return found
    if not text:
        raise compile_error(
            f"the source of `{code.co_name}` is not available",
            [here],
            "define it in a file or a notebook cell" + _OUTSIDE.get(code.co_filename, ""),
        )
    raise compile_error(
        f"the file that defines `{code.co_name}` has changed since it was imported",
        [here],
        "reload the module or restart Python",
    )


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has already shown the warnings
            return ast.parse(text)
    except SyntaxError:
        return None


def _first_line(node: ast.stmt | ast.expr) -> int:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


def _within(statement: ast.stmt, code: CodeType) -> Function | None:
    found = None
    for node in ast.walk(statement):  # outer ones first, so that the innermost match stays
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            named = getattr(node, "name", "<lambda>") == code.co_name
            if named and _first_line(node) == code.co_firstlineno and _covers(node, code):
                found = node
    return found


def nested_code(outer: CodeType, at: Location) -> CodeType | None:
    """The code of the `def` or `lambda` at this place inside `outer`, if it is there."""
    start, end = (at.line, at.column), (at.end_line, at.end_column)

    def is_inside(code: CodeType) -> bool:
        spans = [span for span in code.co_positions() if span[0] and span[2] != span[3]]
        return all(start <= (a or 0, c or 0) and (b or 0, d or 0) <= end for a, b, c, d in spans)

    inner = (code for code in all_codes(outer) if code is not outer and code.co_name == at.function)
    return next((code for code in inner if is_inside(code)), None)


def _covers(node: Function, code: CodeType) -> bool:
    """Tells apart lambdas on one line: every instruction must come from this one's body."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    )


@functools.lru_cache(maxsize=64)
def _imports(module: ast.Module) -> list[ast.stmt]:
    return [part for part in module.body if isinstance(part, ast.Import | ast.ImportFrom)]


def _compiles_to(code: CodeType, statement: ast.stmt, module: ast.Module) -> bool:
    if "@pytest_ar" in {name for inner in all_codes(code) for name in inner.co_names}:
        return True  # pytest rewrote its asserts, so no source compiles to it
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    # Imports change how attribute calls compile. A notebook compiles each statement alone.
    imports = _imports(module)
    attempts = [*(part for part in imports if part is not statement), statement], [statement]
    for body in (*attempts, module.body):
        with warnings.catch_warnings(action="ignore"):
            whole = compile(ast.Module(list(body), []), code.co_filename, "exec", flags, True)
        if code in all_codes(whole):
            return True
    return False


def all_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_codes(constant)
