"""Refuses a derivative that Python would cut off.

Note [Lost gradients]
---------------------
    store["k"] = k            Python keeps a differentiated value,
    return store["k"] * x     and gives it back as a constant: the slope by `k` would be a wrong 0

We cannot see what Python does with a value. So once a differentiated value has been *shown* to
Python, every float that Python gives later is *suspect*. A derivative is refused if a suspect
float flows into the result that is differentiated. Showing a value is fine, as in a log or a plot,
and so is all that Python gave before.

Each call has a *channel*. That of a progress bar or a plot is its package, whose values make only
that package's results suspect. That of a function which only computes is "pure": its values make
only its own result suspect. Either counts as all of Python if the call gives an object. A float can
also travel as text, so text is suspect once any has been made of a differentiated value.
"""

from collections.abc import Callable, Hashable, Sequence

from anfir import ops
from anfir.calling.replay.sites import site_in
from anfir.errors import LostGradient, compile_error
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.types import OBJECT, Ref, is_inexact
from anfir.ops import layouts
from anfir.ops.attributes import FROM_PYTHON, HOLDS, OPAQUE, SEES_INPUTS, SHOWN_TO, SHOWS_TEXT
from anfir.ops.layouts import Layout
from anfir.passes.autodiff.activity import Activity

_ALL, _PURE, _TEXT, _ALWAYS = "python", "pure", "text", "*"


def require_none_lost(function: FuncGraph, activity: Activity, outputs: Sequence[Node]) -> None:
    calls = [node for node in statements(function) if node.prim is ops.python]
    if not calls:
        return
    suspects: dict[CNode, None] = {}
    tainted: set[Hashable] = set()

    buffers = (x for x in function.parameters if type(x.type) is Ref)
    fills_inputs = any(activity.aliases[x].written and activity.has_shadow(x) for x in buffers)

    def is_fed(node: CNode) -> bool:
        if fills_inputs and SEES_INPUTS.is_on(node):
            return True
        keys = map(activity.key, node.operands)
        if any(isinstance(x, CNode) and HOLDS.is_on(x) and is_fed(x) for x in node.operands):
            return True
        return any(map(activity.is_active, node.operands)) or not tainted.isdisjoint(keys)

    count = -1
    while count != (count := len(suspects)):
        _Walk(is_fed, suspects).through(function, frozenset())
        tainted = activity.computed_from(suspects)
    wanted = set(map(activity.key, outputs))
    if not wanted.isdisjoint(tainted):
        raise _refusal(next(x for x in suspects if wanted & activity.computed_from([x])))


def _refusal(node: CNode) -> LostGradient:
    error = compile_error(
        "the gradient would have to pass through a call of Python" + _why_in_python(node),
        node.debug_info.call_path,
        "give its derivative with `anfir.custom_vjp`, or keep differentiated values out of this "
        "call and of earlier ones, as with `anfir.stop_gradient`",
    )
    return LostGradient(str(error), node.debug_info.source_location)


def _why_in_python(node: Node) -> str:
    """The cause that the site has, from whose result the node takes a part."""
    while call := ops.PythonCall.of(node):
        if site := site_in(call.layout):
            return f": {site.cause}" if site.cause else ""
        if not call.leaves:
            break
        node = call.leaves[-1]
    return ""


def _parses_float(layout: Layout) -> bool:
    match layout:
        case layouts.Journalled(inner):
            return _parses_float(inner)
        case layouts.Invoke(expected, layouts.Tuple([layouts.Constant(function), *_])):
            return expected is float and function is float
    return False


class _Walk:
    """Follows the calls in the order in which they may run, with the channels that are suspect."""

    def __init__(self, is_fed: Callable[[CNode], bool], suspects: dict[CNode, None]) -> None:
        self._is_fed, self._suspects = is_fed, suspects
        self._after: dict[tuple[FuncGraph, frozenset[str]], frozenset[str]] = {}

    def through(self, graph: FuncGraph, shown: frozenset[str]) -> frozenset[str]:
        if (key := (graph, shown)) not in self._after:
            self._after[key] = shown  # for a recursive call
            for node in graph.order:
                shown = (
                    self._call(node, shown) if node.prim is ops.python else self._into(node, shown)
                )
            self._after[key] = shown
        return self._after[key]

    def _into(self, node: CNode, shown: frozenset[str]) -> frozenset[str]:
        while True:  # all but a branch may run their graphs again
            after = shown.union(*(self.through(graph, shown) for graph in node.subgraphs))
            if after == shown or node.prim is ops.cond:
                return after
            shown = after

    def _has_suspect_object(self, node: CNode) -> bool:
        return any(x in self._suspects and x.type == OBJECT for x in node.operands)

    def _call(self, node: CNode, shown: frozenset[str]) -> frozenset[str]:
        if (channel := SHOWN_TO.of(node)) is not None:
            shown -= {_PURE}
            if node.type == OBJECT and self._has_suspect_object(node):
                self._suspects[node] = None
            if self._is_fed(node) or (SHOWS_TEXT.is_on(node) and _TEXT in shown):
                return shown | {channel}
        elif (channel := FROM_PYTHON.of(node)) is not None:
            is_suspect = channel == _ALWAYS or not shown.isdisjoint([channel, _ALL])
            self._suspects.update({node: None} if is_suspect and is_inexact(node.type) else {})
        elif OPAQUE.is_on(node) and self._is_fed(node):
            self._suspects[node] = None
        elif self._has_suspect_object(node):
            self._suspects[node] = None  # a part of a result
        elif _parses_float(ops.PythonCall(node).layout):
            self._suspects.update({node: None} if shown & {_TEXT, _ALL} else {})
        elif self._is_fed(node):
            return shown | {_TEXT}
        return shown
