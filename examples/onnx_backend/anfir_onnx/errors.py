"""Refusals at compile time, and the exceptions that a model reports at run time."""

from dataclasses import dataclass

import anfir
from anfir import ir


class Unsupported(Exception):
    """A rule cannot export its operands. The translator adds the primitive and the source line."""


def place(node: ir.Node) -> str:
    at = node.debug_info.source_location
    return f"{at.file}:{at.line}" if at else "an unknown line"


def refusal(node: ir.CNode, reason: str) -> anfir.CompileError:
    at = node.debug_info.source_location
    line = f"\n    {at.text.strip()}" if at and at.text else ""
    name = node.prim or "call"
    return anfir.CompileError(f"cannot export `{name}` to ONNX: {reason}\n  {place(node)}{line}")


@dataclass(frozen=True)
class Failure:
    """A `check` or a `raise`. The arguments of a check are one template for its details."""

    error: type[BaseException]
    args: tuple[object, ...]
    place: str

    def exception(self, details: list[int]) -> BaseException:
        args = [str(self.args[0]).format(*details)] if details else self.args
        error = self.error(*args)
        error.add_note(f"raised at {self.place}")
        return error
