"""The last step for an open program: finds the inputs that Python can reach."""

import sys

import numpy as np

from anfir import ops
from anfir.calling.origins import is_users_own
from anfir.calling.replay import log
from anfir.calling.replay.reach import Reach
from anfir.calling.replay.watching import Boundary, Variable
from anfir.calling.sources import Argument, Fixed, Inherited, Source
from anfir.ir import FuncGraph
from anfir.ir.types import NOTHING
from anfir.library.abstract.staging import Restart
from anfir.library.abstract.values import Value
from anfir.ops import layouts
from anfir.ops.attributes import NEVER_RAISES, SHARES
from anfir.passes.specialize.containers import site_of
from anfir.passes.specialize.fallback.handing import Handing, can_be_built
from anfir.passes.specialize.state import Specializer


def expose(specializer: Specializer, entry: FuncGraph) -> Boundary:
    """Restart if one must be live. Otherwise let the program begin by watching them."""
    inputs, facts = specializer.inputs, specializer.facts
    profile, modelled, arguments = facts.profile, inputs.modelled(), inputs.arguments
    roots = [*inputs.roots, *((source, None) for source in inputs.handed)]
    boundary = Boundary(profile, roots, list(modelled))
    reached = set(boundary.within(boundary.reach(arguments), arguments))
    reached.update(x for x in modelled if x not in inputs.arrays and _is_a_packages(x))
    boundary.exposed = [x for x in modelled if x in reached or x in profile.exposed]
    version = profile.version
    for source in boundary.exposed:
        if modelled[source]:
            profile.add(profile.live, source)
    if version != profile.version:
        facts.items.clear()
        raise Restart
    if specializer.differentiated_sites and not facts.leaks_to_python:
        unseen = Boundary(profile, list(inputs.roots), boundary.exposed)
        if _has_differentiated(specializer, unseen, unseen.reach(arguments)):
            facts.leaks_to_python = True
            raise Restart
    arrays = [inputs.arrays[x] for x in boundary.exposed if x in inputs.arrays]
    if arrays and specializer.has_derivatives and not facts.exposes_arrays:
        facts.exposes_arrays = True
        raise Restart
    arrays = arrays if specializer.shares_arrays else []
    layout = layouts.Call(log.begin, [layouts.Constant(boundary), *[layouts.LEAF] * len(arrays)])
    marks = NEVER_RAISES.on() | SHARES.on(bool(arrays))
    ops.current_builder().emit(ops.python, layout, NOTHING, *arrays, attrs=marks)
    entry.order.insert(0, entry.order.pop())
    inputs.prologue_length += 1
    boundary.version = profile.version
    return boundary


def _is_a_packages(source: Source) -> bool:
    """Whether it is found in an installed module, any of whose functions Python may run."""
    while not isinstance(source, Fixed | Argument | Inherited):
        source = source.source if isinstance(source, Variable) else source.whole  # type: ignore[attr-defined]
    if isinstance(source, Inherited):
        return not is_users_own(source.cls)
    namespace = source.value if isinstance(source, Fixed) else None
    module = sys.modules.get(namespace.get("__name__", "")) if type(namespace) is dict else None
    return module is not None and vars(module) is namespace and not is_users_own(module)


def _has_differentiated(specializer: Specializer, boundary: Boundary, reach: Reach) -> bool:
    """Whether Python can get at a differentiated object without being handed it.

    Dicts, lists and arrays are values, whose other routes count as constants. See Note [Routes].
    """
    arguments = specializer.inputs.arguments
    return any(
        site_of(source) in specializer.differentiated_sites
        and not isinstance(source.fetch(arguments), dict | list | tuple | np.ndarray)
        for source in boundary.within(reach, arguments)
    )


def returned(specializer: Specializer, result: Value) -> Value:
    """The function's result, with the functions and iterators in it made real."""
    if can_be_built(result) or specializer.facts.profile.is_strict:
        return result
    return Handing(specializer, (), only_reads=True).of(result)
