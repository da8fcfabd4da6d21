"""Finds the syntax tree of a code object, and makes sure that it is the code that would run."""

import __future__

import ast
import bisect
import dis
import functools
import inspect
import itertools
import linecache
import os
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from anfir.errors import CompileError, compile_error
from anfir.frontend.notebooks import TIMEIT_FILE, ipython_shell, typed_texts
from anfir.frontend.reloading import Function as Function
from anfir.frontend.reloading import functions_in, moved, name_of, patches
from anfir.ir import Location

_NOP = bytes([dis.opmap["NOP"], 0])
_RELOCATED: dict[int, CodeType] = {}  # by the id of code that has lost its positions


class Definition(NamedTuple):
    tree: Function
    code: CodeType  # the function's, with the file and the positions of `tree`
    lines: Sequence[str] | None = None  # of a text that is in no file


def definition(code: CodeType, namespace: dict[str, Any]) -> Definition:
    """The `def` or `lambda` that `code` was compiled from."""
    here = Location(code.co_filename, code.co_firstlineno, 0, 0, 0, code.co_name)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise compile_error("`async def` is not supported", [here])
    plain, text = _unpadded(code), _text_of(code.co_filename, namespace)
    if tree := _in_place(plain, text):
        return Definition(tree, code)
    for typed in typed_texts(code):
        if tree := _in_place(plain, typed):
            return Definition(tree, code, typed.split("\n"))
    if found := _after_edit(plain, text) or _after_autoreload(plain, namespace):
        if id(code) not in _RELOCATED:
            weakref.finalize(code, _RELOCATED.pop, id(code))
        _RELOCATED[id(code)] = found.code
        return found
    raise _refusal(here, has_text=bool(text))


def _refusal(at: Location, has_text: bool) -> CompileError:
    if has_text and not at.file.startswith("<"):
        hint = "reload the module or restart Python"
        if ipython_shell():
            hint = "reload the module, as `%autoreload` does, or restart the session"
        cause = f"the file that defines `{at.function}` has changed since it was imported"
        return compile_error(cause, [at], hint)
    hint = "define it in a file or a notebook cell"
    if at.file == "<string>":
        hint = f"Python keeps no source for `eval` and `exec`; {hint}"
    elif at.file.startswith("<stdin") and hasattr(sys, "ps1") and sys.version_info < (3, 13):
        hint = f"the prompt keeps source only from Python 3.13; use IPython, or {hint}"
    elif at.file.startswith("<stdin"):
        hint = f"Python keeps no source for a script that it reads from a pipe; {hint}"
    elif at.file == "<dynamic-code>":
        hint = "it was pickled without its source; define it in a module that can be imported here"
    elif not at.file.startswith("<") and not os.path.exists(at.file):
        hint = "its file is not there; restore it, or install the package with its `.py` files"
    return compile_error(f"the source of `{at.function}` is not available", [at], hint)


def _unpadded(code: CodeType) -> CodeType:
    """line_profiler tells equal functions apart by no-ops after their last instruction."""
    instructions = code.co_code
    while instructions.endswith(_NOP):
        instructions = instructions.removesuffix(_NOP)
    return code if instructions == code.co_code else code.replace(co_code=instructions)


def _text_of(file: str, namespace: dict[str, Any]) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file, namespace))


def _in_place(code: CodeType, text: str) -> Function | None:
    """The definition at the code's own position."""

    def starts_before(statement: ast.stmt) -> bool:
        return _first_line(statement) <= code.co_firstlineno

    module = _parse(text)
    body = module.body if module else []
    start = bisect.bisect_left(body, code.co_firstlineno, key=lambda x: x.end_lineno or 0)
    for statement in itertools.takewhile(starts_before, itertools.islice(body, start, None)):
        found = _within(statement, code)
        if found and module and _compiles_to(code, statement, module):
            return found
    return None


def _after_edit(code: CodeType, text: str) -> Definition | None:
    """The definition, unchanged but on other lines."""
    module = _parse(text)
    for twin in _compiled(module.body, code) if module else ():
        if twin.co_qualname == code.co_qualname:
            there = moved(code, twin.co_firstlineno - code.co_firstlineno)
            if there == twin and (tree := _in_place(there, text)):
                return Definition(tree, there)
    return None


def _after_autoreload(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    file = namespace.get("__file__") if code.co_filename == "<string>" else code.co_filename
    if not (ipython_shell() and isinstance(file, str)):
        return None
    module = _parse(_text_of(file, namespace))
    for written, patch in patches(module, code.co_name) if module else ():
        if (found := _within(patch, code)) and code in _compiled([patch], code):
            tree = functions_in(written)[functions_in(patch).index(found)]
            twins = _compiled([written], code.replace(co_filename=file))
            return Definition(tree, next(x for x in twins if _within(written, x) is tree))
    return None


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
    for node in functions_in(statement):  # the innermost match stays
        is_there = name_of(node) == code.co_name and _first_line(node) == code.co_firstlineno
        if is_there and _covers(node, code):
            found = node
    return found


def nested_code(outer: CodeType, at: Location) -> CodeType | None:
    """The code of the `def` or `lambda` at this place inside `outer`, if it is there."""
    outer = _RELOCATED.get(id(outer), outer)
    if outer.co_filename != at.file:
        return None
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
    if code.co_filename == TIMEIT_FILE:
        around: Any = ast.parse(f"def inner({', '.join(code.co_freevars)}): pass").body[0]
        around.body = [statement]
        return code in _compiled([around], code)
    # Imports change how attribute calls compile. A notebook compiles each statement alone.
    imports = _imports(module)
    attempts = [*(part for part in imports if part is not statement), statement], [statement]
    return any(code in _compiled(body, code) for body in (*attempts, module.body))


def _compiled(body: Sequence[ast.stmt], like: CodeType) -> Iterator[CodeType]:
    """All the code that these statements make, with the file and the `__future__` of `like`."""
    flags = like.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = compile(ast.Module(list(body), []), like.co_filename, "exec", flags, True)
    except SyntaxError:  # it parses, but is not valid here, as with a `nonlocal` at the top
        return iter(())
    return all_codes(whole)


def all_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_codes(constant)
