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
from types import CodeType, FunctionType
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
        if ipython_shell():  # `%autoreload` does not update a name for a decorated function
            hint = "reload the module and import the function again, or restart the session"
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


def is_profiling_wrapper(function: FunctionType) -> bool:
    """Of line_profiler's `@profile`. It only counts lines, and native code has none to count."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package == "line_profiler" and hasattr(function, "__wrapped__")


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
    named = [x for x in functions_in(statement) if name_of(x) == code.co_name]
    found = [x for x in named if _first_line(x) == code.co_firstlineno]
    if _spans(code):
        found = [x for x in found if _covers(x, code)]
    elif len(found) > 1:
        found = [x for x in found if isinstance(x, ast.Lambda) and _compiles_alone_to(x, code)]
    return found[-1] if found else None  # the innermost


def nested_code(outer: CodeType, at: Location) -> CodeType | None:
    """The code of the `def` or `lambda` at this place inside `outer`, if it is there."""
    outer = _RELOCATED.get(id(outer), outer)
    if outer.co_filename != at.file:
        return None
    span = at.line, at.end_line, at.column, at.end_column
    steps = (step for parent in all_codes(outer) for step in dis.get_instructions(parent))
    loads = [x for x in steps if isinstance(x.argval, CodeType) and x.argval.co_name == at.function]
    without_columns = [x for x in loads if x.positions == (*span[:2], None, None)]
    for load in loads:
        code: CodeType = load.argval
        is_loaded_here = load.positions == span or without_columns == [load]
        if _is_inside(code, span) if _spans(code) else is_loaded_here:
            return code
    return None


def _spans(code: CodeType) -> list[Any]:
    """There are none under `-X no_debug_ranges`, or in 3.12 for a lambda that gives a constant."""
    return [span for span in code.co_positions() if span[0] and span[2] != span[3]]


def _is_inside(code: CodeType, span: Any) -> bool:
    line, end_line, column, end_column = span
    return all(
        (line, column) <= (a, c) and (b, d) <= (end_line, end_column) for a, b, c, d in _spans(code)
    )


def _covers(node: Function, code: CodeType) -> bool:
    """Tells apart lambdas on one line: every instruction must come from this one's body."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    return _is_inside(code, (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset))


def _compiles_alone_to(node: ast.Lambda, code: CodeType) -> bool:
    def outline(x: CodeType) -> object:
        return x.co_code, x.co_varnames, x.co_names, repr(x.co_consts)

    whole = next(_compiled([ast.copy_location(ast.Expr(node), node)], code), None)
    inner = [x for x in whole.co_consts if isinstance(x, CodeType)] if whole else []
    return bool(inner) and outline(inner[-1]) == outline(code)  # its defaults come first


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
