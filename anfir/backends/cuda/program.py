"""Runs a program: takes its inputs from the host or a device, and gives its results back."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.backends.cuda.devices import device_numbered
from anfir.backends.cuda.dlpack import Imported, Imports
from anfir.backends.cuda.mirrors import Mirrors
from anfir.backends.cuda.placement import DevicePlacement
from anfir.backends.cuda.results import Results
from anfir.backends.cuda.session import current
from anfir.backends.native import NativeProgram, slow_path
from anfir.backends.native.compiler import machine_code
from anfir.calling import devices
from anfir.calling.interface import Interface
from anfir.calling.mapped_files import require_one_mapping_each
from anfir.calling.replay.log import Log, current_log
from anfir.calling.replay.profile import Miss
from anfir.calling.sources import Arguments
from anfir.errors import compile_error
from anfir.ir import FuncGraph, statements
from anfir.ir.types import Ref
from anfir.ops import layouts
from anfir.ops.layouts import Layout


def _built(layout: Layout, count: int) -> Layout:
    """The same objects, made by the `Results` of the call in hand."""

    def build(*leaves: Any) -> Any:
        return current.results.build(layout, iter(leaves))

    return layouts.Call(build, [layouts.LEAF] * count)


class CudaProgram:
    def __init__(self, graph: FuncGraph, interface: Interface) -> None:
        # Such an array may be an input under another name, which a mirror would leave behind.
        self._has_shared_arrays = any(x.prim is ops.shared_array for x in statements(graph))
        code = machine_code(graph, DevicePlacement())
        self._native = NativeProgram(code, self._of_values(interface), slow_path())
        self._entry = self._entry_for(interface)

    def _of_values(self, interface: Interface) -> Interface:
        outline = interface.outline
        of_values = Interface.of_values(outline, _built(interface.result, len(outline.results)))
        changes = interface.changes and _built(interface.changes, len(outline.published))
        return attrs.evolve(of_values, changes=changes, handled=interface.handled)

    def _entry_for(self, interface: Interface) -> Callable[..., Any]:
        return self._native.entered_by(self._of_values(interface))

    def entered_by(self, interface: Interface) -> Callable[..., Any]:
        entry = self._entry_for(interface)
        return lambda *arguments: self._run(entry, interface, interface.values(arguments), [])

    def call(self, interface: Interface, arguments: Arguments, imports: Imports) -> Any:
        """The interface must accept the arguments. Its device arrays are among `imports`."""
        inputs = interface.values(arguments)
        used = set(map(id, inputs))
        imported = [x for x in imports.values() if id(x.stand_in) in used]
        with devices.importing(None):  # for the functions that Python may call meanwhile
            try:
                return self._run(self._entry, interface, inputs, imported)
            except Miss:
                if imported and _may_have_changed(imported, interface, inputs, current_log()):
                    current_log().irreversible = "a device array may have been written"
                raise

    def _run(
        self,
        entry: Callable[..., Any],
        interface: Interface,
        inputs: list[Any],
        imports: Sequence[Imported],
    ) -> Any:
        if self._has_shared_arrays and imports:
            cause = "device arrays cannot be passed to a function that shares an array with Python"
            raise compile_error(cause, interface.path, "pass NumPy arrays")
        unmirrored = _entangled(interface, inputs, {id(x.stand_in): x for x in imports})
        if self._has_shared_arrays:
            unmirrored.update(interface.outline.arrays)
        return _run(entry, interface, inputs, imports, unmirrored)


def _may_have_changed(
    imports: Sequence[Imported], interface: Interface, inputs: Sequence[Any], log: Log
) -> bool:
    """Whether the program or Python can have written to one. The log keeps only host memory."""
    assert interface.boundary is not None
    if interface.boundary.reach(log.arguments).has_any(id(x.original) for x in imports):
        return True
    written = [
        *(inputs[k] for k in interface.outline.written),
        *(x.array for x in log.arrays.now()),
    ]
    return any(np.may_share_memory(x.stand_in, array) for x in imports for array in written)


def _entangled(
    interface: Interface, inputs: Sequence[Any], imports: dict[int, Imported]
) -> set[int]:
    """The inputs that may share memory where one is written. They get no mirror."""
    outline, found = interface.outline, set()
    if outline.written:
        require_one_mapping_each(
            interface.path, len(outline.written), *(inputs[k] for k in outline.arrays)
        )
    for first, second in itertools.product(outline.written, outline.arrays):
        a, b = (imports.get(id(inputs[k])) for k in (first, second))
        if first == second:
            continue
        if a and b and a.array.may_overlap(b.array):
            cause = "device arrays that share memory cannot be written"
            raise compile_error(cause, interface.path, "pass copies")
        if outline.may_overlap and np.may_share_memory(inputs[first], inputs[second]):
            found |= {first, second}
    return found


def _run(
    entry: Callable[..., Any],
    interface: Interface,
    inputs: list[Any],
    imports: Sequence[Imported],
    unmirrored: set[int],
) -> Any:
    outline, by_stand_in = interface.outline, {id(x.stand_in): x for x in imports}
    if len(numbers := {x.device_number for x in imports} or {0}) > 1:
        raise ValueError(f"the arrays are on several GPUs: {sorted(numbers)}")
    mirrors, blocks = Mirrors(device_numbered(*numbers)), dict[int, int]()

    def add_inputs(given: Sequence[int]) -> None:
        positions = (k for k, x in enumerate(outline.parameters) if type(x) is Ref)
        blocks.update(zip(positions, given, strict=True))
        for position, block in blocks.items():
            if known := by_stand_in.get(id(array := inputs[position])):
                mirrors.add_device_input(block, array, known.array.address, known)
            elif position not in unmirrored:
                mirrors.add_input(block, array)

    outer = dict(vars(current))
    current.mirrors, current.released, current.add_inputs = mirrors, mirrors.released, add_inputs
    current.results = Results(mirrors, imports)
    try:
        with mirrors.device.in_use():
            try:
                return entry(*inputs)
            finally:
                mirrors.close()
    finally:
        vars(current).clear()
        vars(current).update(outer)
