"""A frame that stands for the compiled function's, for Python code that looks at its caller.

A formula or a query names the caller's variables, and a warning or a log record names its line.
"""

import ast
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from anfir.ir import Location
from anfir.ir.tracebacks import STAND_IN


def stand_in(at: Location, namespace: dict[str, Any], names: Sequence[str]) -> Callable[..., Any]:
    """`(function, args, kwargs, *the variables with these names) -> the function's result`."""
    tree = ast.parse("lambda: _(*_, **_)", mode="eval")
    function = tree.body
    assert isinstance(function, ast.Lambda) and isinstance(function.body, ast.Call)
    own = [".function", ".args", ".kwargs"]  # no variable has such a name
    function.args.args = [ast.arg(name) for name in (*own, *names)]
    for node, name in zip(
        (x for x in ast.walk(function.body) if type(x) is ast.Name), own, strict=True
    ):
        node.id = name
    for part in ast.walk(tree):
        vars(part).update(lineno=at.line, end_lineno=at.line, col_offset=0, end_col_offset=0)
    (code,) = (x for x in compile(tree, at.file, "eval").co_consts if hasattr(x, "co_code"))
    return FunctionType(code.replace(co_name=at.function, co_qualname=STAND_IN), namespace)
