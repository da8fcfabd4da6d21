"""Builds a call's results, with each array where its caller wants it."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.backends.cuda.dlpack import Imported
from anfir.backends.cuda.mirrors import Mirror, Mirrors
from anfir.backends.cuda.strided import Strided
from anfir.backends.cuda.work.moves import Copy
from anfir.backends.cuda.work.workspace import Workspace
from anfir.ops import layouts
from anfir.ops.boxing import Assembler, Leaves
from anfir.ops.layouts import Layout

_ARRAYS = layouts.Leaf, layouts.View, layouts.ReadOnly, layouts.Stretched


class _Lease:
    """Device memory that a result keeps."""

    def __init__(self, mirrors: Mirrors, address: int) -> None:
        weakref.finalize(self, mirrors.device.returned.append, address).atexit = False


class Results(Assembler):
    """If the call was given device arrays, new arrays are of the first one's library."""

    def __init__(self, mirrors: Mirrors, imports: Sequence[Imported]) -> None:
        super().__init__()
        self._mirrors, self._imports, self._is_for_python = mirrors, imports, False
        self._given = {id(x.stand_in): (x.stand_in, x.original) for x in imports}
        self._uploaded: dict[int, tuple[Any, int, _Lease]] = {}

    def build(self, layout: Layout, leaves: Leaves) -> Any:
        if isinstance(layout, layouts.Invoke) and not self._is_for_python:
            self._is_for_python = True  # as for `str(x)`, which must see an ndarray
            try:
                return super().build(layout, leaves)
            finally:
                self._is_for_python = False
        result = super().build(layout, leaves)
        if not (type(result) is np.ndarray and isinstance(layout, _ARRAYS)):
            return result
        self._mirrors.forget_released()
        mirror = self._mirrors.find(result)
        is_callers = mirror is not None and mirror.array is not None
        if self._imports and not (is_callers or self._is_for_python):
            if id(result) not in self._given:
                self._given[id(result)] = result, self._exported(result, mirror)
            return self._given[id(result)][1]
        if mirror is not None:
            self._mirrors.current_on_host(mirror)
        return result

    def _exported(self, array: Any, mirror: Mirror | None) -> Any:
        view, model, device = Strided.of(array), self._imports[0], self._mirrors.device
        if mirror is None:
            offset, owner = self._upload(
                array.base if isinstance(array.base, np.ndarray) else array
            )
        else:
            self._mirrors.current_on_device(mirror)
            mirror.owner = mirror.owner or _Lease(self._mirrors, mirror.host.start + mirror.offset)
            offset, owner = mirror.offset, mirror.owner  # type: ignore[assignment]
        view = view.at(view.address + offset)
        if not model.can_show(view):
            view = _COPIES.setdefault(view.dtype, Copy(view.dtype)).dense(Workspace(device), view)
            owner = _Lease(self._mirrors, view.address)
        device.wait()
        return model.sibling(view, owner)

    def _upload(self, whole: Any) -> tuple[int, _Lease]:
        if id(whole) not in self._uploaded:
            span, device = Strided.of(whole).span, self._mirrors.device
            lease = _Lease(self._mirrors, address := device.allocate(len(span)))
            device.upload(address, span.start, len(span))
            self._uploaded[id(whole)] = whole, address - span.start, lease
        return self._uploaded[id(whole)][1:]


_COPIES: dict[object, Copy] = {}
