"""From a finished graph to machine code."""

from anfir import ops
from anfir.backends.llvm.jit import compile_object
from anfir.backends.loops import with_staged_loops
from anfir.backends.native.control import translate
from anfir.backends.native.function import Placement, Unit
from anfir.backends.native.machine import machine
from anfir.backends.native.program import BACKEND, NO_MEMORY, MachineCode, Site
from anfir.blame import owning
from anfir.calling.interface import Outline
from anfir.ir import CNode, FuncGraph, Node, Visitor
from anfir.ir.tracebacks import frames_of
from anfir.ops.effects import CATCHABLE


class _Sites(Visitor[Site]):
    """How each kind of call fails. Those that can fail in several places get one `Site`."""

    def visit_check(self, node: CNode) -> Site:
        check = ops.Check(node)
        return Site(frames_of(node), check.error, check.message, is_catchable=True)

    def visit_call(self, node: CNode) -> Site:
        return Site(frames_of(node), RecursionError, "maximum recursion depth exceeded")

    def generic_visit(self, node: Node) -> Site:
        assert isinstance(node, CNode)
        return Site(frames_of(node), MemoryError, NO_MEMORY, node.prim in CATCHABLE)


def _on_the_host(graph: FuncGraph) -> Unit:
    return translate(with_staged_loops(graph, machine()), Placement())


def machine_code(graph: FuncGraph, placement: Placement | None = None) -> MachineCode:
    with owning(BACKEND):
        unit = translate(graph, placement) if placement else _on_the_host(graph)
        body = compile_object(unit.module, is_hot=True, is_cached=False)
    outline = Outline.of(graph)
    outline = outline._replace(has_calls=outline.has_calls or len(unit.names) > 1)  # for threads
    return MachineCode(body, list(map(_Sites().visit, unit.sites)), outline)


def llvm_text(graph: FuncGraph) -> str:
    """The program as it goes into LLVM, without its entry and the shared routines."""
    return _on_the_host(graph).module.text() + "\n"
