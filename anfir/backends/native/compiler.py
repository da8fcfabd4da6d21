"""From a finished graph to machine code."""

from anfir import ops
from anfir.backends.llvm.jit import compile_object
from anfir.backends.loops import with_staged_loops
from anfir.backends.native import early_exits  # noqa: F401 (it enters a lowering in the table)
from anfir.backends.native.control import translate
from anfir.backends.native.function import Placement
from anfir.backends.native.machine import machine
from anfir.backends.native.program import BACKEND, NO_MEMORY, MachineCode, Site
from anfir.backends.native.strided_products import with_strided_products
from anfir.blame import owning
from anfir.calling.interface import Outline
from anfir.ir import CNode, FuncGraph, Node, Visitor, statements
from anfir.ir.tracebacks import frames_of
from anfir.ir.types import is_inexact
from anfir.ops.attributes import TAPE
from anfir.ops.effects import CATCHABLE


def _tape_note(append: CNode) -> str:
    values = (x for x in ops.RowAppend(append).values if is_inexact(x.type))
    text = (
        f", while the gradient was storing {', '.join(map(shown, values)) or 'values'} for each run"
        f" of {append.debug_info.source_location}\nhint: give `grad` a smaller `memory`"
    )
    return text.replace("{", "{{").replace("}", "}}")


def shown(node: Node) -> str:
    at = node.debug_info.source_location
    name = node.debug_info.root_name
    return f"{node.type}" + (f" `{name}`" if name and at and name != at.function else "")


class _Sites(Visitor[Site]):
    """How each kind of call fails. Those that can fail in several places get one `Site`."""

    def __init__(self, root: FuncGraph) -> None:
        nodes = list(statements(root))
        controls = (x for x in nodes if x.prim in (ops.cond, ops.loop))
        self._parents = {region: x.func_graph for x in controls for region in x.subgraphs}
        appends = (x for x in nodes if x.prim is ops.rows_append and TAPE.is_on(x))
        self._tapes = {x.func_graph: _tape_note(x) for x in appends}

    def visit_check(self, node: CNode) -> Site:
        check = ops.Check(node)
        return Site(frames_of(node), check.error, check.message, is_catchable=True)

    def visit_call(self, node: CNode) -> Site:
        return Site(frames_of(node), RecursionError, "maximum recursion depth exceeded")

    def generic_visit(self, node: Node) -> Site:
        assert isinstance(node, CNode)
        message = NO_MEMORY + self._stored(node)
        return Site(frames_of(node), MemoryError, message, node.prim in CATCHABLE)

    def _stored(self, node: CNode) -> str:
        """What fills memory while a gradient runs this node."""
        graph = node.func_graph
        while graph is not None and graph not in self._tapes:
            graph = self._parents.get(graph)
        return self._tapes[graph] if graph else ""


def _for_the_host(graph: FuncGraph) -> FuncGraph:
    return with_strided_products(with_staged_loops(graph, machine()))


def machine_code(graph: FuncGraph, placement: Placement | None = None) -> MachineCode:
    with owning(BACKEND):
        staged = graph if placement else _for_the_host(graph)
        unit = translate(staged, placement or Placement())
        body = compile_object(unit.module, is_hot=True, is_cached=False)
    outline = Outline.of(graph)
    outline = outline._replace(has_calls=outline.has_calls or len(unit.names) > 1)  # for threads
    return MachineCode(body, list(map(_Sites(staged).visit, unit.sites)), outline)


def llvm_text(graph: FuncGraph) -> str:
    """The program as it goes into LLVM, without its entry and the shared routines."""
    return translate(_for_the_host(graph), Placement()).module.text() + "\n"
