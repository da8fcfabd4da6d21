"""The standard pipeline."""

from collections.abc import Callable, Collection, Sequence

from anfir import ops
from anfir.analysis.structure import functions
from anfir.errors import PassError
from anfir.ir import FuncGraph, free_variables, statements
from anfir.ops import attributes
from anfir.passes.auto_monad import auto_monad, note_effects
from anfir.passes.buffers import plan_buffers
from anfir.passes.call_rules import call_rewriter, matches_calls
from anfir.passes.closures import lift_closures
from anfir.passes.columns import split_columns
from anfir.passes.exceptions import lower_try
from anfir.passes.expand import awaits_expansion, expander
from anfir.passes.find_aliases import find_aliases
from anfir.passes.fusion import fuse
from anfir.passes.inline import inline
from anfir.passes.manager import Pass, Pipeline, Repeat
from anfir.passes.retries import Backend
from anfir.passes.rewriting import Rule
from anfir.passes.rules import RULES
from anfir.passes.simplification import simplifier
from anfir.passes.specialize import Request
from anfir.passes.split_complex import has_complex_arithmetic, split_complex

PARSED, RESOLVED, TYPED = "parsed", "resolved", "typed"
STRUCTURED, SPLIT = "free of try", "free of complex arithmetic"
ORDERED, CLOSED, EXPANDED = "ordered by monads", "free of closures", "free of J"


def _pass(
    run: Callable[[FuncGraph], bool], needs: Collection[str] = (), gives: Collection[str] = ()
) -> Pass:
    return Pass(run, needs=needs, gives=gives, tidy=True)


def standard_pipeline(
    request: Request, rules: Sequence[Rule] = (), backend: Backend | None = None
) -> Pipeline:
    steps = *source_pipeline(request).steps, *typed_pipeline(rules, backend).steps
    return Pipeline(*steps, goal=[ORDERED, CLOSED, EXPANDED])


def source_pipeline(request: Request) -> Pipeline:
    return Pipeline(
        _pass(request.parse, gives=[PARSED]),
        _pass(request.resolve, needs=[PARSED], gives=[RESOLVED]),
        _pass(request.specialize, needs=[RESOLVED], gives=[TYPED]),
    )


def typed_pipeline(
    rules: Sequence[Rule] = (), backend: Backend | None = None, is_observed: bool = True
) -> Pipeline:
    """The passes that need no Python source. Without `backend`, no limits are taken at poles."""
    on_calls = list(filter(matches_calls, rules))
    optimize = [
        _pass(inline, needs=[ORDERED]),  # first, so that aliases are told apart at each call
        _pass(lift_closures, needs=[ORDERED], gives=[CLOSED]),
        _pass(split_complex, needs=[CLOSED], gives=[SPLIT]),
        _pass(find_aliases, needs=[CLOSED]),
        _pass(simplifier([*rules, *RULES]), needs=[CLOSED, SPLIT]),
    ]
    return Pipeline(
        _pass(lower_try, needs=[TYPED], gives=[STRUCTURED]),
        _pass(auto_monad if is_observed else note_effects, needs=[STRUCTURED], gives=[ORDERED]),
        *([Pass(call_rewriter(on_calls), needs=[ORDERED])] if on_calls else []),
        *optimize,  # before differentiation: less code, and less to save
        _pass(split_columns, needs=[CLOSED, SPLIT]),
        # Each round expands the innermost transforms.
        Repeat([_pass(expander(backend), needs=[CLOSED, SPLIT], gives=[EXPANDED]), *optimize]),
        _pass(fuse, needs=[EXPANDED, SPLIT]),
        _pass(plan_buffers, needs=[EXPANDED]),
    )


def facts_of(graph: FuncGraph) -> set[str]:
    """The facts that hold of a graph read from text, found by inspecting it."""
    if not attributes.TYPED.of(graph):
        return set()
    free, facts = free_variables(graph), {PARSED, RESOLVED, TYPED}
    if not any(node.prim is ops.try_ for node in statements(graph)):
        facts.add(STRUCTURED)
    if not has_complex_arithmetic(graph):
        facts.add(SPLIT)
    if attributes.MONADS.of(graph):
        facts.add(ORDERED)
        if not any(free[function] for function in functions(graph)):
            facts.add(CLOSED)
            if not any(map(awaits_expansion, statements(graph))):
                facts.add(EXPANDED)
    return facts


def select_passes(pipeline: Pipeline, names: Sequence[str], graph: FuncGraph) -> Pipeline:
    """The named passes for a graph read from text, each after the passes that it needs."""
    facts, chosen = facts_of(graph), list[Pass | Repeat]()

    def add(wanted: Pass, whole: Pass | Repeat) -> None:
        if {PARSED, RESOLVED, TYPED}.intersection(wanted.gives):
            cause = "needs the Python function and its arguments"
            raise PassError(
                f"the pass `{wanted.name}` {cause}; dump the IR after `specialize` or later"
            )
        for fact in sorted(wanted.needs):
            for step in pipeline.steps:
                first = step.passes[0] if isinstance(step, Repeat) else step
                if fact not in facts and fact in first.gives:
                    add(first, step)
        chosen.append(whole)
        facts.update(wanted.gives)

    for name in names:
        add(wanted := pipeline[name], wanted)
    return Pipeline(*chosen)
