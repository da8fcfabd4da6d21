"""A fused segment as sweeps: one for each loop nest and each set of loops that it folds along."""

from collections import defaultdict
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.backends.cuda.strided import Numbers, Strided
from anfir.backends.cuda.work.formulas import Fold, Formula, Point, from_word
from anfir.backends.cuda.work.moves import Copy, picked
from anfir.backends.cuda.work.sweeps import Sweep
from anfir.backends.cuda.work.workspace import Workspace
from anfir.backends.kernels.loop_nest import LoopNest, cost_of, folded_loops, nests_of, reads_of
from anfir.backends.kernels.steps import StepWriter
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import form_of
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Scalar
from anfir.passes.fusion.axes import Access, loop_axes, real_axes


def scalar_parameters(segment: FuncGraph) -> list[Node]:
    return [x for x in segment.arguments if type(x.type) is Scalar]


def array_parameters(segment: FuncGraph) -> list[Node]:
    return [x for x in segment.arguments if type(x.type) is not Scalar]


class Segment:
    """It takes the arrays and then the results, and the scalars and then each nest's extents."""

    def __init__(self, segment: FuncGraph) -> None:
        self.nests = nests_of(segment)
        self._arrays = [*array_parameters(segment), *segment.results]
        self._scalars = scalar_parameters(segment)
        kept = {*segment.results, *(read.base for nest in self.nests for read in nest.inputs)}
        self._stages = [_stages_of(nest, kept, self._scalars) for nest in self.nests]
        stored = {ops.accessed(x) for nest in self.nests for x in nest.stores}
        self._stored = [k for k, x in enumerate(self._arrays) if x in stored]

    def __call__(self, space: Workspace, arrays: Sequence[Strided], numbers: Numbers) -> bool:
        if any(arrays[k].may_repeat for k in self._stored):  # the last write must win
            return False
        known, start = dict(zip(self._arrays, arrays, strict=True)), len(self._scalars)
        for stages in self._stages:
            extents = numbers[start : (start := start + stages[0].rank)]
            for stage in stages:
                stage.run(space, extents, known, numbers)
        return True


def _stages_of(nest: LoopNest, kept: set[Node], scalars: Sequence[Node]) -> list["_Stage"]:
    """The last one writes, so that a store cannot spoil what another reads."""
    groups: defaultdict[Numbers, list[CNode]] = defaultdict(list)
    for node in nest.folds:
        groups[tuple(folded_loops(node))].append(node)
    *earlier, last = groups.items() or [((), [])]
    writes = [*(x for x in nest.steps if x in kept), *nest.stores]
    return [*(_Stage(nest, *x, [], scalars) for x in earlier), _Stage(nest, *last, writes, scalars)]


class _Stage:
    def __init__(
        self,
        nest: LoopNest,
        folded: Numbers,
        folds: list[CNode],
        writes: list[CNode],
        scalars: Sequence[Node],
    ) -> None:
        def sources(node: CNode) -> list[CNode]:
            bases = {read.base for read in reads_of(node).values()}
            return [x for x in nest.members if x in bases]

        needed = reachable([*folds, *writes], sources)
        own = LoopNest([x for x in nest.members if x in needed])
        self.rank, self._steps, self._folds, self._writes = nest.rank, own.steps, folds, writes
        self._reads = [x for x in own.inputs if type(x.base.type) is not Scalar]
        used = {x for node in own.members for x in node.operands} | {x.base for x in own.inputs}
        self._scalars = {x: k for k, x in enumerate(scalars) if x in used}
        self._tables = list(dict.fromkeys(x.operands[0] for x in own.steps if x.prim is ops.gather))
        self._counts = any(x.prim is ops.iota for x in own.steps)
        self._outputs = [_written(x) for x in writes] + [_folded(x, folded) for x in folds]
        self._store = next((x for x in self._outputs if x.base not in own.members), None)
        self._copy = self._store and Copy(self._store.base.numeric.dtype)
        dtypes = [x.base.numeric.dtype for x in self._outputs]
        formula = Formula(
            self._compute,
            [x.base.numeric.dtype for x in self._reads],
            cursors=self._counts,
            writes=dtypes[: len(writes)],
            folds=[
                Fold(x.prim, x.numeric.dtype) for x in folds if isinstance(x.prim, ops.Reduction)
            ],
            numbers=len(self._scalars) + sum(1 + x.numeric.ndim for x in self._tables),
            cost=sum(map(cost_of, own.members)),
        )
        self._sweep = Sweep(formula, folded)

    def _compute(self, at: Point) -> list[Val]:
        steps = _ThreadSteps(at, self._reads, list(self._scalars), self._tables)
        steps.write(self._steps)
        return [*map(steps.written, self._writes), *map(steps.term, self._folds)]

    def run(
        self, space: Workspace, extents: Numbers, known: dict[Node, Strided], scalars: Numbers
    ) -> None:
        for base, axes in self._outputs:
            if base not in known:  # only a later stage reads it
                sizes = dict(zip(axes, extents, strict=True))
                shape = tuple(sizes.get(axis, 1) for axis in range(base.numeric.ndim))
                known[base] = space.empty(base.numeric.dtype, shape)
        streams = [_stream(known[base], axes, extents) for base, axes in self._reads]
        outputs = [_stream(known[base], axes, extents) for base, axes in self._outputs]
        homeward = None
        if self._store:
            home = outputs[position := self._outputs.index(self._store)]
            if any(x[1:] != home[1:] and x.may_overlap(home) for x in streams):
                outputs[position] = space.empty(home.dtype, extents)
                homeward = outputs[position], home
        if self._counts:
            streams.append(Strided(outputs[0].dtype, 0, extents, (1,)))
        numbers = [scalars[k] for k in self._scalars.values()]
        numbers += (word for x in self._tables for word in (known[x].address, *known[x].strides))
        _, starts, _, strides = zip(*streams, *outputs, strict=True)
        self._sweep.run(space, extents, starts, strides, numbers)
        if homeward and self._copy:
            self._copy(space, homeward)


def _written(node: CNode) -> Access:
    return Access(ops.accessed(node) if node.prim is ops.store else node, tuple(loop_axes(node)))


def _folded(node: CNode, folded: Numbers) -> Access:
    own = iter(real_axes(node))
    return Access(
        node, tuple(None if k in folded else next(own) for k, _ in enumerate(loop_axes(node)))
    )


def _stream(array: Strided, axes: Sequence[int | None], extents: Numbers) -> Strided:
    strides = array.strides
    return Strided(
        array.dtype, array.address, extents, tuple([0 if k is None else strides[k] for k in axes])
    )


class _ThreadSteps(StepWriter):
    def __init__(
        self, at: Point, reads: Sequence[Access], scalars: Sequence[Node], tables: Sequence[Node]
    ) -> None:
        super().__init__(at.grid.elements, lanes=1)
        self._at, words = at, iter(at.numbers)
        self._values = dict(zip(reads, at.values, strict=True))
        self._scalars = {x: from_word(next(words), form_of(x.numeric.dtype)) for x in scalars}
        self._tables = {x: [next(words) for _ in range(1 + x.numeric.ndim)] for x in tables}

    def read(self, access: Access) -> Val:
        return self._values[access]

    def scalar(self, parameter: Node) -> Val:
        return self._scalars[parameter]

    def position(self) -> Val:
        return self._at.cursors[0]

    def gather(self, table: Node, indices: Sequence[Val]) -> Val:
        start, *strides = self._tables[table]
        return self._at.load(start + picked(indices, strides), form_of(table.numeric.dtype))
