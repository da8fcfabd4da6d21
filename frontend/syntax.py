"""The operators of parsed graphs. Every other call in them has a Python callable as callee."""

import enum

import attrs

from anfir.ir import Operator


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


resolve = Operator("resolve")  # (symbol)
bound = Operator("bound")  # (value, name, error): the value, unless it is UNBOUND
call_with = Operator("call_with")  # (function, passing, *arguments); each: None, a name, * or **
make_list = Operator("make_list")  # (*items)
unpack = Operator("unpack")  # (iterable, count, position of the starred target or None)
make_text = Operator("make_text")  # (*strings)
format_value = Operator("format_value")  # (value, conversion, specification)
closure = Operator("closure")  # (graph, *defaults)
make_cell = Operator("make_cell")  # ()
cell_get = Operator("cell_get")  # (cell, name, error)
cell_set = Operator("cell_set")  # (cell, value)
raise_ = Operator("py_raise")  # (exception)
# Each of these returns the tuple that its graphs return, less a loop body's leading `go_on`.
if_ = Operator("py_if")  # (test, if_true, if_false)
while_ = Operator("py_while")  # (test, body, *carried); body(*carried) -> (go_on, *carried)
for_ = Operator("py_for")  # (iterable, body, *carried); body(item, *carried) -> (go_on, *carried)
