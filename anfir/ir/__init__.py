"""The graph IR: nodes, provenance, effects, patterns, and tools that need no semantics."""

from anfir.ir.clone import clone
from anfir.ir.debug import DebugInfo, GraphDebugInfo, Location, NodeDebugInfo, TraceGuard, TraceInfo
from anfir.ir.dump import dump_ir
from anfir.ir.effects import EffectInfo, EffectState
from anfir.ir.manager import GraphManager
from anfir.ir.nodes import CNode, FuncGraph, Node, Operator, Parameter, ValueNode, Var, depend, graph_of, make_tuple, tuple_getitem, update_state
from anfir.ir.patterns import CondVar, SeqVar, is_constant, match
from anfir.ir.traces import TraceCopy, TraceEquiv, TraceExpandJ, TraceForAfter, TraceForBody, TraceForHeader, TraceForRolledBody, TraceForceBool, TraceForceWhileCond, TraceGetEnv, TraceGradBprop, TraceGradBpropApp, TraceGradFprop, TraceGradFpropApp, TraceGradOperation, TraceGradSens, TraceIfExpFalseBranch, TraceIfExpTrueBranch, TraceIfStmtAfterBranch, TraceIfStmtFalseBranch, TraceIfStmtTrueBranch, TraceIterator, TraceListComp, TraceLoopEnd, TraceOpt, TracePhi, TraceResolve, TraceSegmentTransform, TraceSpecialize, TraceTransform, TraceTrasformK, TraceWhileAfter, TraceWhileBody, TraceWhileHeader
from anfir.ir.traversal import free_variables, graphs, reschedule, statements, walk
from anfir.ir.verify import VerifyError, verify

__all__ = ['CNode', 'CondVar', 'DebugInfo', 'EffectInfo', 'EffectState', 'FuncGraph', 'GraphDebugInfo', 'GraphManager', 'Location', 'Node', 'NodeDebugInfo', 'Operator', 'Parameter', 'SeqVar', 'TraceCopy', 'TraceEquiv', 'TraceExpandJ', 'TraceForAfter', 'TraceForBody', 'TraceForHeader', 'TraceForRolledBody', 'TraceForceBool', 'TraceForceWhileCond', 'TraceGetEnv', 'TraceGradBprop', 'TraceGradBpropApp', 'TraceGradFprop', 'TraceGradFpropApp', 'TraceGradOperation', 'TraceGradSens', 'TraceGuard', 'TraceIfExpFalseBranch', 'TraceIfExpTrueBranch', 'TraceIfStmtAfterBranch', 'TraceIfStmtFalseBranch', 'TraceIfStmtTrueBranch', 'TraceInfo', 'TraceIterator', 'TraceListComp', 'TraceLoopEnd', 'TraceOpt', 'TracePhi', 'TraceResolve', 'TraceSegmentTransform', 'TraceSpecialize', 'TraceTransform', 'TraceTrasformK', 'TraceWhileAfter', 'TraceWhileBody', 'TraceWhileHeader', 'ValueNode', 'Var', 'VerifyError', 'clone', 'depend', 'dump_ir', 'free_variables', 'graph_of', 'graphs', 'is_constant', 'make_tuple', 'match', 'reschedule', 'statements', 'tuple_getitem', 'update_state', 'verify', 'walk']
