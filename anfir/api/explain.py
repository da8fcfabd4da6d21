"""What the compiler made of each source line, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from anfir import ops
from anfir.backends.cuda.kinds import placement_notes
from anfir.backends.kernels.loop_nest import nests_of
from anfir.backends.kernels.planning import lanes_of
from anfir.backends.loops import describe_loops
from anfir.backends.native.compiler import shown
from anfir.backends.native.control import numpy_reason
from anfir.backends.native.machine import machine
from anfir.backends.native.operations import tiny
from anfir.backends.native.runtime.threads import thread_count
from anfir.calling.replay.expectations import MISSES
from anfir.calling.replay.sites import site_in
from anfir.ir import CNode, DebugInfo, FuncGraph, Node, Visitor, graphs, statements
from anfir.ir.types import Tensor, is_tiny
from anfir.ops import layouts
from anfir.ops.attributes import BORROW, CHECKPOINT, FROZEN, SEGMENT, TAPE
from anfir.ops.matrix_products import matmul_stacks
from anfir.passes.fusion.axes import is_loopless
from anfir.passes.rules import RULES

Note = tuple[DebugInfo, str]


_FORMS = {
    "native": "native code",
    "numpy": "Python over NumPy, one call for each operation",
    "cuda": "native code, which hands large arrays to the GPU",
}


def explain(
    graph: FuncGraph, backend: str, recompilations: Sequence[str], plugins: Sequence[str] = ()
) -> str:
    lines: defaultdict[tuple[str, int, str], dict[str, None]] = defaultdict(dict)
    notes = _notes(graph, is_native=backend in ("native", "cuda"))
    more = {"native": _loop_notes, "cuda": _device_notes}.get(backend)
    for info, text in chain(
        notes, more(graph) if more else (), _rule_notes(graph) if plugins else ()
    ):
        if at := info.source_location:
            lines[at.file, at.line, at.text.strip()][text] = None
    start = graph.debug_info.source_location
    form = _FORMS.get(backend, f"code of the back end `{backend}`")
    report = [f"{start.function if start else 'the graph'} runs as {form}"]
    report += [f"plugins: {', '.join(plugins)}"] if plugins else []
    for (file, line, source), texts in sorted(lines.items()):
        report += ["", f"{file}:{line}: {source}", *(f"    {note}" for note in texts)]
    report += [""] * bool(recompilations)
    report += [f"compilation {k} happened because {why}" for k, why in enumerate(recompilations, 2)]
    return "\n".join(report)


def _rule_notes(root: FuncGraph) -> Iterator[Note]:
    ours = {rule.name for rule in RULES}
    for node in statements(root):
        links = (link for link in node.debug_info.chain() if link.is_stand_in and link.tag)
        names = (link.tag for link in links if link.tag not in ours)
        yield from ((node.debug_info, f"rewritten by `{name}`") for name in names)


def _notes(root: FuncGraph, is_native: bool) -> Iterator[Note]:
    kernels, memory = 0, _MemoryNotes()
    for graph in (graph for graph in graphs(root) if not SEGMENT.of(graph)):
        if retry := next((node for node in graph.order if node.prim is ops.retry), None):
            yield retry.debug_info, "a derivative that comes out as NaN is taken again as a limit"
            continue
        for node in graph.order:
            half = _half(node)
            if node.prim is ops.python and (said := _python_note(node)) is not None:
                yield from [(node.debug_info, said)] if said else ()
            elif _is_miss(node):
                yield (
                    node.debug_info,
                    "is compiled once a call has shown what Python gives before it",
                )
            elif is_loopless(node):
                yield from _tiny_notes(node) if is_native else ()
            elif node.prim is ops.fused:
                yield from _kernel_notes(node, kernels := kernels + 1, is_native)
            elif is_native and (reason := numpy_reason(node)):
                yield node.debug_info, f"{half}calls NumPy for `{node.prim}`: {reason}"
            elif is_native and (text := _native_note(node)):
                yield node.debug_info, half + text
            yield from memory.visit(node)


def _loop_notes(root: FuncGraph) -> Iterator[Note]:
    for loop, text in describe_loops(root, machine()):
        yield loop.debug_info, _half(loop) + text


def _device_notes(root: FuncGraph) -> Iterator[Note]:
    for graph in (graph for graph in graphs(root) if not SEGMENT.of(graph)):
        if any(node.prim is ops.retry for node in graph.order):
            continue
        for node in graph.order:
            yield from ((node.debug_info, _half(node) + text) for text in placement_notes(node))


def _python_note(node: CNode) -> str | None:
    """For the calls of an open program. Those that only serve another are passed over."""
    layout = ops.PythonCall(node).layout
    if site := site_in(layout):
        return f"runs in Python: {site.cause or 'the program asks for it'}"
    home = str(getattr(getattr(layout, "function", None), "__module__", ""))
    return (
        "" if isinstance(layout, layouts.Leaf) or home.startswith("anfir.calling.replay") else None
    )


def _is_miss(node: CNode) -> bool:
    raised = ops.Raise.of(node)
    return raised is not None and getattr(raised.layout, "function", None) in MISSES


def _half(node: CNode) -> str:
    return "gradient: " if node.primal_debug_infos else ""


def _native_note(node: CNode) -> str:
    if tiny.runs_in_registers(node):
        return "a tiny array, in vector registers"
    if node.prim in (ops.matmul, ops.matmul_add, matmul_stacks):
        return "a native matrix product"
    if node.is_parallel:
        return "its trips run on threads, or in turn if one calls Python or raises"
    return "a native call, not inlined" if node.prim is None else ""


def _tiny_notes(call: CNode) -> Iterator[Note]:
    for node in ops.Fused(call).segment.order[:-1]:
        yield node.debug_info, _half(node) + _native_note(node)


def _kernel_notes(call: CNode, number: int, is_native: bool) -> Iterator[Note]:
    segment = ops.Fused(call).segment
    nests, how = nests_of(segment), ""
    if is_native:
        how = f", vectorised {lanes_of(segment)} wide"
        how += f", in {len(nests)} loops over blocks of rows" * (len(nests) > 1)
        how += ", threaded if it is large" * (thread_count() > 1)
    by_line: defaultdict[tuple[object, bool], list[CNode]] = defaultdict(list)
    for node in (node for nest in nests for node in nest.members):
        by_line[str(node.debug_info.source_location), bool(node.primal_debug_infos)].append(node)
    for (_, is_backward), nodes in by_line.items():
        names = ", ".join(dict.fromkeys(str(node.prim) for node in nodes))
        yield (
            nodes[0].debug_info,
            f"{'gradient: ' * is_backward}fused into kernel {number} ({names}){how}",
        )


class _MemoryNotes(Visitor[Iterator[Note]]):
    """What a call copies, or makes a gradient keep."""

    def visit_load(self, node: CNode) -> Iterator[Note]:
        if not BORROW.is_on(node) and not is_tiny(node.type):
            text = f"copies {node.type}, which may be overwritten while it is needed"
            yield node.debug_info, _half(node) + text
        yield from self.generic_visit(node)

    def visit_call(self, node: CNode) -> Iterator[Note]:
        if CHECKPOINT.of(node) is False:
            text = "this checkpoint stores its values, as it fills a list with floats"
            yield node.debug_info, text
        yield from self.generic_visit(node)

    def visit_rows_append(self, node: CNode) -> Iterator[Note]:
        if TAPE.is_on(node) and (saved := ", ".join(map(shown, ops.RowAppend(node).values))):
            yield node.debug_info, f"the gradient stores, each time this runs: {saved}"
        else:
            yield from self.generic_visit(node)

    def visit_zeros_like(self, node: CNode) -> Iterator[Note]:
        yield node.debug_info, f"the gradient keeps a shadow of {shown(node.operands[0])}"

    def generic_visit(self, node: Node) -> Iterator[Note]:
        assert isinstance(node, CNode)
        for used in node.operands if node.primal_debug_infos else ():
            is_kept = isinstance(used, CNode) and used.in_forward_flag and not FROZEN.is_on(used)
            if is_kept and type(used.type) is Tensor:
                yield used.debug_info, f"the gradient stores {shown(used)}"
