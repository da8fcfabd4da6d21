"""The operators of parsed graphs. Every other call in them has a Python callable as callee."""

import enum

import attrs

from anfir.ir import Operator
from anfir.ir.effects import effect


@attrs.frozen
class Symbol:
    """A name that no parsed function binds: a global, or a cell of the outermost function."""

    name: str
    is_cell: bool = False

    def __repr__(self) -> str:
        return f"{'cell' if self.is_cell else 'global'} {self.name}"


class Missing(enum.Enum):
    """What a variable holds where it has no value."""

    UNBOUND = enum.auto()  # reading it is an error
    ABSENT = enum.auto()  # no path reads it

    def __repr__(self) -> str:
        return self.name.lower()


class Syntax(Operator):
    is_primitive = False
    is_built_in = True
    effect = effect(memory=True, raises=True)  # before types are known, anything may happen


resolve = Syntax("resolve")  # (symbol)
bound = Syntax("bound")  # (value, name, error): the value, unless it is UNBOUND
call_with = Syntax("call_with")  # (function, passing, *arguments); each: None, a name, * or **
make_list = Syntax("make_list")  # (*items)
unpack = Syntax("unpack")  # (iterable, count, position of the starred target or None)
make_dict = Syntax("make_dict")  # ()
merge_dict = Syntax("merge_dict")  # (dict, mapping)
match_argument = Syntax("match_argument")  # (subject, class, position)
is_caught_by = Syntax("is_caught_by")  # (exception, classes)
with_cause = Syntax("with_cause")  # (exception, cause)
with_context = Syntax("with_context")  # (exception, the one being handled)
context_method = Syntax("context_method")  # (manager, name)
import_from = Syntax("import_from")  # (module, name)
rebind = Syntax("rebind")  # (symbol, value): assigns to a name that `resolve` would find
set_shape = Syntax("set_shape")  # (object, shape): assigns `.shape`, and gives the object anew
mentions = Syntax("mentions")  # (text, names, *values): a query or formula, and the locals in it
make_text = Syntax("make_text")  # (*strings)
format_value = Syntax("format_value")  # (value, conversion, specification)
closure = Syntax("closure")  # (graph, *defaults)
make_cell = Syntax("make_cell")  # ()
cell_get = Syntax("cell_get")  # (cell, name, error)
cell_set = Syntax("cell_set")  # (cell, value)
raise_ = Syntax("py_raise")  # (exception)
# Each of these returns the tuple that its graphs return, less a loop body's leading `go_on`.
if_ = Syntax("py_if")  # (test, if_true, if_false)
while_ = Syntax("py_while")  # (test, body, *carried); body(*carried) -> (go_on, *carried)
for_ = Syntax("py_for")  # (iterable, body, *carried); body(item, *carried) -> (go_on, *carried)
try_ = Syntax("py_try")  # (body, handler); body() and handler(exception)
