"""Rewrites log(1 + x) to log1p(x), and counts floating-point operations by source line."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator

import anfir
from anfir import ir, ops
from anfir.ir.types import Size, is_float
from anfir.passes import Pass, Pipeline, Rule, rewrite

X = ir.Var("x")
# A sum of products. `{(): 6, ("n",): 2}` is 6 + 2*n, where `n` is known only at run time.
Count = Counter[tuple[str, ...]]


@rewrite(ops.log(ops.add(1, X)), ops.log(ops.add(X, 1)))
def use_log1p(x: ir.Node) -> ir.Node:
    """log(1 + x) -> log1p(x), which keeps the digits that the sum rounds away."""
    return ops.log1p(x)


def _factors(node: ir.CNode) -> list[Size]:
    """Their product is the node's FLOPs. Every element-wise function counts as one."""
    if not is_float(node.type) or node.prim in (ops.cast, ops.copy, ops.select):
        return [0]
    if node.prim is ops.matmul:
        return [2, node.operands[0].numeric.shape[1], *node.numeric.shape]
    if isinstance(node.prim, ops.Reduction):
        return list(node.operands[0].numeric.shape)
    return list(node.numeric.shape) if isinstance(node.prim, ops.Elementwise) else [0]


def _work(
    graph: ir.FuncGraph, repeats: list[Size], callers: tuple[ir.FuncGraph, ...] = ()
) -> Iterator[tuple[ir.CNode, list[Size]]]:
    """Both sides of a branch count, and a recursive function counts once."""
    for node in graph.order:
        yield node, [*repeats, *_factors(node)]
        trips = [ops.constant_or(node.operands[1])] if node.prim is ops.loop else []
        trips = [None] if trips == [ops.FOREVER] else trips
        for inner in node.subgraphs:
            if inner not in callers:
                yield from _work(inner, [*repeats, *trips], (*callers, inner))


def flops_by_line(graph: ir.FuncGraph) -> dict[tuple[str, int], str]:
    """For each file and line, a formula such as `6 + 2*n`. `?` is an unnamed run-time size."""
    counts: defaultdict[tuple[str, int], Count] = defaultdict(Counter)
    for node, factors in _work(graph, [], (graph,)):
        known = math.prod(size for size in factors if isinstance(size, int))
        unknown = tuple(sorted(size or "?" for size in factors if not isinstance(size, int)))
        if known and (at := node.debug_info.source_location):
            counts[at.file, at.line][unknown] += known
    return {
        place: " + ".join("*".join([str(k), *names]) for names, k in sorted(count.items()))
        for place, count in sorted(counts.items())
    }


def report_flops(graph: ir.FuncGraph) -> bool:
    """Print the floating-point operations of each source line."""
    for (file, line), formula in flops_by_line(graph).items():
        print(f"{file}:{line}: {formula} FLOPs")
    return False


@anfir.hookimpl
def anfir_rewrite_rules() -> list[Rule]:
    return [use_log1p]


@anfir.hookimpl
def anfir_pipeline(pipeline: Pipeline) -> None:
    if os.environ.get("ANFIR_FLOPS") == "1":
        pipeline.insert(Pass(report_flops), before="fuse")  # the gradient is there by then
