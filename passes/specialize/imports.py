"""`import` in a function.

A module must be loaded before its use can be compiled, which is earlier than Python would load
it, and also when the statement never runs. That is done for installed packages, for modules that
only define names, and where the statement is the first thing to act. Any other import is left to
Python at run time, where it raises its error or ends in a refusal.
"""

import ast
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from anfir import ops
from anfir.calling.origins import installed_folders
from anfir.calling.sources import Entry, Fixed
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import Raises, Restart, current, known, refuse_unless
from anfir.library.abstract.values import NONE, Known, Value
from anfir.library.emit.python_calls import python_call
from anfir.passes.specialize.state import Specializer

_DEFINITIONS = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Pass


def _only_defines(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=targets):
            return all(isinstance(target, ast.Name | ast.Tuple) for target in targets)
        case ast.Expr(ast.Constant()) | ast.AnnAssign(target=ast.Name()):
            return True
        case ast.If(test=test, body=body, orelse=orelse):
            is_script = ast.unparse(test) == "__name__ == '__main__'"
            return all(map(_only_defines, orelse if is_script else body + orelse))
        case ast.Try(body=body, handlers=handlers, orelse=orelse, finalbody=final):
            blocks = body, *(handler.body for handler in handlers), orelse, final
            return all(_only_defines(inner) for block in blocks for inner in block)
    return isinstance(statement, _DEFINITIONS)


def _can_load_early(spec: ModuleSpec) -> bool:
    if not spec.has_location or str(spec.origin).startswith(installed_folders()):
        return True
    source = cast("Any", spec.loader).get_source(spec.name)
    return source is None or all(map(_only_defines, ast.parse(source).body))


def _is_first_to_act(specializer: Specializer) -> bool:
    nodes = filter(None, [*specializer.callers, specializer.node])
    if not all(node.func_graph and "signature" in node.func_graph.flags for node in nodes):
        return False
    earlier = ops.current_builder().graph.order
    return not any(x.subgraphs or x.prim in (ops.python, ops.print_) for x in earlier)


def _load(specializer: Specializer, name: str) -> None:
    """Load the next of the packages that lead to a module, if that may be done now."""
    parts = name.split(".")
    prefixes = (".".join(parts[: k + 1]) for k in range(len(parts)))
    first = next(prefix for prefix in prefixes if prefix not in sys.modules)
    try:
        spec = importlib.util.find_spec(first)
        if spec is None or not (_can_load_early(spec) or _is_first_to_act(specializer)):
            return
        importlib.import_module(first)
    except Exception:  # the statement will raise the module's error again, if it runs
        return
    raise Restart  # loading may have changed what has been read so far


@rule(importlib.import_module)
def _import(name: Value, package: Value = NONE) -> Value:
    specializer = cast("Specializer", current.stage)
    given: list[Any] = [known(x, "the name of a module") for x in (name, package)]
    if given[0].startswith(".") and not given[1]:
        raise Raises(ImportError("attempted relative import with no known parent package"))
    full = ask(importlib.util.resolve_name, *given)
    if full not in sys.modules:
        _load(specializer, full)
    module = specializer.inputs.read(Entry(Fixed(sys.modules, "sys.modules"), full))
    if module is not None and module != NONE:
        return module
    specializer.inputs.keep_to_this_process()
    python_call(importlib.import_module, [full], like=object())
    cause = f"`{full}` could not be loaded while this function was compiled"
    refuse_unless(ops.constant(False), cause, "import it before the call")
    return NONE


def import_from(specializer: Specializer, module: Value, name: str) -> Value:
    """An attribute of a module, or else its submodule."""
    if not (isinstance(module, Known) and isinstance(found := module.value, ModuleType)):
        raise Unsupported("importing a name from what is not a module is not supported")
    full = f"{found.__name__}.{name}"
    if not hasattr(found, name) and hasattr(found, "__path__") and importlib.util.find_spec(full):
        return _import(Known(full))
    message = f"cannot import name '{name}' from '{found.__name__}'"
    return specializer.module_attribute(found, name, ImportError(message))
