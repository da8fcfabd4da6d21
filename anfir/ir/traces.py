"""The reasons for which one node or graph is derived from another."""

from typing import Self

from anfir.ir.debug import DebugInfo, TraceInfo

# Parsing


class TracePhi(TraceInfo):
    """A variable that has several definitions, where they meet."""

    name_format, symbol_format = "phi", "ф"


class TraceIfStmtTrueBranch(TraceInfo):
    """The suite of an `if` statement."""

    name_format, symbol_format = "if_true", "✓"


class TraceIfStmtFalseBranch(TraceInfo):
    """The `else` suite, written or not."""

    name_format, symbol_format = "if_false", "✗"


class TraceIfStmtAfterBranch(TraceInfo):
    """What follows an `if`: its merged variables, and code that an early exit skips."""

    name_format, symbol_format = "if_after", "↓"


class TraceIfExpTrueBranch(TraceInfo):
    """The true arm of a conditional expression, `and` or `or`."""

    name_format, symbol_format = "ifexp_true", "↰"


class TraceIfExpFalseBranch(TraceInfo):
    """The false arm of a conditional expression, `and` or `or`."""

    name_format, symbol_format = "ifexp_false", "↱"


class TraceWhileHeader(TraceInfo):
    """The node that runs a `while` loop."""

    name_format, symbol_format = "while_header", "↵"


class TraceWhileBody(TraceInfo):
    """The body of a `while` loop."""

    name_format, symbol_format = "while_body", "↻"


class TraceWhileAfter(TraceInfo):
    """What follows a `while` loop."""

    name_format, symbol_format = "while_after", "↓"


class TraceForHeader(TraceInfo):
    """The node that runs a `for` loop."""

    name_format, symbol_format = "for_header", "↵"


class TraceForBody(TraceInfo):
    """The body of a `for` loop."""

    name_format, symbol_format = "for_body", "↻"


class TraceForRolledBody(TraceInfo):
    """The one copy of a `for` body that all its trips share."""

    name_format, symbol_format = "for_rolled_body", "R_"


class TraceForAfter(TraceInfo):
    """What follows a `for` loop."""

    name_format, symbol_format = "for_after", "↓"


class TraceIterator(TraceInfo):
    """The hidden counter of a loop."""

    name_format, symbol_format = "iterator", "@"


class TraceLoopEnd(TraceInfo):
    """The exit code where `break` and the normal end of a loop meet."""

    name_format, symbol_format = "loop_end", "⇊"


class TraceListComp(TraceInfo):
    """The list that a comprehension fills."""

    name_format, symbol_format = "ListComp", "G_"


class TraceForceBool(TraceInfo):
    """The truth value of an `if`, `and` or `or` test."""

    name_format, symbol_format = "force_bool", "force_bool_"


class TraceForceWhileCond(TraceInfo):
    """The truth value of a `while` test."""

    name_format, symbol_format = "force_while_cond", "force_while_cond_"


# Resolving and specialising


class TraceResolve(TraceInfo):
    """The object that a name was found to stand for."""

    name_format, symbol_format = "resolve", "resolve_"
    ends_label = True


class TraceCombileLikeGraphs(TraceInfo):
    """The graph of a closure, taken from another closure over the same code."""

    name_format, symbol_format = "CombileLike", "L_"


class TraceEvaluatorGenGraph(TraceInfo):
    """A function whose parameters are all positional, for a call with defaults or keywords."""

    name_format, symbol_format = "GenEvaluatorGraph", "gen_evaluator_graph_"


class TraceGenerateVarArg(TraceInfo):
    """A parameter that replaces a part of `*args`."""

    name_format, symbol_format = "GenerateVarArg", "gen_var_arg_"
    ends_label = True


class TraceGenerateKwArg(TraceInfo):
    """A parameter that replaces a part of `**kwargs`."""

    name_format, symbol_format = "GenerateKwArg", "gen_kw_arg_"
    ends_label = True


class TraceGenMetaFuncGraph(TraceInfo):
    """A library function, specialised to the types of one call."""

    name_format, symbol_format = "GenMetaFuncGraph", "meta_"
    ends_label = True


class TraceDoSignature(TraceInfo):
    """A cast that promotes an operand to the dtype of its call."""

    name_format, symbol_format = "DoSignature", ""


class TraceMixedPrecision(TraceInfo):
    """A cast to or from the working precision."""

    name_format, symbol_format = "MixedPrecision", "C_"


class TraceSpecialize(TraceInfo):
    """A typed copy for one signature; the tag counts the copies."""

    name_format, symbol_format = "specialize{}", "{}_"


class TraceGradOperation(TraceInfo):
    """The graph that applies `J` and selects the gradients."""

    name_format, symbol_format = "grad_ops", "grad_"


class TraceVmapOperation(TraceInfo):
    """The graph that a `vmap` applies to each item."""

    name_format, symbol_format = "vmap_ops", "vmap_"


class TraceShard(TraceInfo):
    """The graph that a `shard` applies to each part."""

    name_format, symbol_format = "shard_ops", "shard_"


# Differentiating


class TraceExpandJ(TraceInfo):
    """The call that replaces `J`."""

    name_format, symbol_format = "expand_j", "j_"
    ends_label = True


class TraceGradFprop(TraceInfo):
    """A forward graph, or one of its parameters."""

    name_format, symbol_format = "grad_fprop", "▸"


class TraceGradBprop(TraceInfo):
    """A backward graph, or a node that it reverses."""

    name_format, symbol_format = "grad_bprop", "◂"


class TraceGradFpropApp(TraceInfo):
    """The call of a forward graph."""

    name_format, symbol_format = "grad_fprop_app", "▲"


class TraceGradBpropApp(TraceInfo):
    """The call of a backward graph."""

    name_format, symbol_format = "grad_bprop_app", "▼"


class TraceGradSens(TraceInfo):
    """A parameter that receives a cotangent."""

    name_format, symbol_format = "grad_sens", "▽"


class TraceEquiv(TraceInfo):
    """A primal call, made again in a forward graph."""

    name_format, symbol_format = "equiv{}", "equiv_{}_"


class TraceTrasformK(TraceInfo):
    """A derivative rule, instantiated for one call."""

    name_format, symbol_format = "TraceTrasformK", "k_"


class TraceGetEnv(TraceInfo):
    """The cotangent of a variable that a branch or loop captures."""

    name_format, symbol_format = "get_env", "get_env_"


# Optimising and lowering


class TraceOpt(TraceInfo):
    """The replacement of a node that a rewrite matched. The tag names the rule."""

    name_format, symbol_format = "opt", ""
    is_stand_in = True


class TraceTransform(TraceInfo):
    """A part of a signature that a pass changed; the tag names the change."""

    name_format, symbol_format = "transform", "{}_"


class TracePartialTransform(TraceInfo):
    """The direct call that replaces the call of a partial application."""

    name_format, symbol_format = "PartialTransform", "partial_trans_"


class TraceSegmentTransform(TraceInfo):
    """A run of array operations that is compiled as one kernel."""

    name_format, symbol_format = "segment_transform", "seg_trans_"


class TraceCopy(TraceInfo):
    """A copy made by the cloner. An inlined copy remembers the call that it replaced."""

    name_format, symbol_format = "copy", ""
    is_stand_in = True

    def __init__(self, debug_info: DebugInfo, call_site: DebugInfo | None = None) -> None:
        super().__init__(debug_info)
        self._call_site = call_site

    @property
    def call_site(self) -> DebugInfo | None:
        return self._call_site

    def clone(self) -> Self:
        return type(self)(self.debug_info, self._call_site)
