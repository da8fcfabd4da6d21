"""Runs a function at a point near its arguments, on the path that the arguments themselves take.

Each float that depends on the inputs gets a copy, computed from the moved inputs. Comparisons,
indices and checks see only the originals. So every branch, trip count and shape stays as it is.
"""

from collections.abc import Sequence

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, NodeDebugInfo
from anfir.ir.types import Tuple
from anfir.ops.gaps import are_distinct
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.augmentation import Augmenter, working_copy
from anfir.passes.find_aliases import copy_of


def at_moved_inputs(function: FuncGraph, wrt: Sequence[int]) -> FuncGraph:
    """A copy of `function` that gives its results at moved inputs.

    The last parameters of `function`, so far unused, are the moved values of those at `wrt`.
    """
    root, count = working_copy(function), len(function.results)
    pairs = zip(wrt, root.parameters[-len(wrt) :], strict=True)
    _Moved(root, {root.parameters[k]: moved for k, moved in pairs})
    root.set_results(root.results[count:])
    return root


class _Moved(Augmenter):
    def __init__(self, root: FuncGraph, moved: dict[Node, Node]) -> None:
        self._moved = moved
        super().__init__(root, Activity(root, list(moved)))

    def is_augmented(self, node: Node) -> bool:
        return self.activity.has_shadow(node) or self.activity.has_cotangent(node)

    def augmentation(self, node: Node) -> Node:
        return self.of.get(node, node)

    def _start(self, root: FuncGraph) -> None:
        self.of.update(self._moved)
        for parameter in root.parameters:
            if self.activity.has_shadow(parameter) and parameter not in self.of:
                self.of[parameter] = copy_of(parameter)

    def _finish(self, results: Sequence[Node]) -> list[Node]:
        return list(map(self.augmentation, results))

    def _simple(self, node: CNode) -> None:
        prim = node.prim
        is_write = isinstance(prim, ops.Write) and ops.accessed(node) in self.of
        # This test guards a derivative, which is now taken at the moved values.
        is_guard = prim is are_distinct and node.operands[0] in self.of
        is_moved = is_write or is_guard or self.is_augmented(node)
        if not (isinstance(prim, ops.Primitive) and is_moved):
            return
        operands = list(map(self.augmentation, node.operands))
        if isinstance(prim, ops.Sealed):  # its graphs are hidden, so its type cannot be inferred
            assert isinstance(node.type, Tuple) and node.func_graph is not None
            moved = CNode([prim.node, *operands], node.func_graph, NodeDebugInfo())
            moved.type = node.type
            items = ops.current_builder().items(moved)
            self.of_results.update(((node, k), x) for k, x in enumerate(items))
        else:
            self.of[node] = prim(*operands)
