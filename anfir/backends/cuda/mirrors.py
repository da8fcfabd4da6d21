"""Keeps the blocks of one call and their copies on the device in step. See Note [GPU].

A block's *state* is in the word of its header that names its destructor. It is null if the block
has no mirror. Otherwise it is one of two functions, which both tell us that the block is gone.
"""

import ctypes
import enum
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from anfir.backends.cuda.devices.base import Device
from anfir.backends.cuda.strided import Strided
from anfir.backends.cuda.work.workspace import Workspace
from anfir.backends.native.runtime.memory import HEADER, IMMORTAL, Block

_Header = ctypes.c_int64 * (Block.DESTRUCTOR + 2)
_BYTES_IN_A_WAIT = 1 << 17  # that a transfer moves in the time that it takes to start one


class Use(enum.IntEnum):
    READ = 0
    UPDATE = 1  # it may read, and may write
    OVERWRITE = 2  # a kernel writes all of the block, or the host all of a part
    KEEP = 3  # Python gets the block, and may read or write it at any later call


@attrs.define(eq=False)
class Mirror:
    header: Any
    host: range  # the addresses that it covers
    offset: int = 0  # from a host address to the device's
    is_ahead: bool = False  # the host's copy is out of date
    patches: list[range] = attrs.Factory(list)  # parts that only the host has up to date
    fetched: set[range] = attrs.Factory(set)  # parts that are up to date on the host as well
    visits: int = 0  # by the host, since the last kernel
    array: Any = None  # the ndarray, if it is the caller's
    owner: object = None  # what keeps the device's memory, if we are not to free it
    is_writeable: bool = True

    @property
    def has_gaps(self) -> bool:
        """Whether it covers bytes that are not ours to write."""
        return self.array is not None and self.array.nbytes < len(self.host)


class Mirrors:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.released: list[int] = []  # blocks, which native code appends
        self._live: dict[int, Mirror] = {}
        self._inputs: dict[int, Mirror] = {}
        self._homeward: list[tuple[Strided, Strided]] = []

    # The inputs

    def begin(self, states: Sequence[int]) -> None:
        self._in_step, self._ahead = states

    def add_input(self, block: int, array: Any) -> None:
        mirror = self._inputs[block] = Mirror(_Header.from_address(block), Strided.of(array).span)
        mirror.array = array

    def add_device_input(self, block: int, stand_in: Any, address: int, owner: object) -> None:
        """`stand_in` has the layout of the array at `address`, and no contents."""
        host = Strided.of(stand_in)
        mirror = self._inputs[block] = Mirror(_Header.from_address(block), host.span)
        mirror.offset, mirror.owner = address - host.address, owner
        mirror.is_writeable = stand_in.flags.writeable
        self._live[block] = mirror
        self._set(mirror, is_ahead=True)

    def close(self) -> None:
        """Give the caller what was written, and free the rest. The blocks may be gone by now."""
        try:
            for mirror in self._inputs.values():
                if mirror.array is not None:
                    self.current_on_host(mirror)
                else:
                    self._return_to_device(mirror)
        finally:
            while self._live:
                self._free(self._live.popitem()[1])

    def _return_to_device(self, mirror: Mirror) -> None:
        if not mirror.is_writeable:
            mirror.patches.clear()
        self.current_on_device(mirror)

    # For kernels

    def on_device(self, block: int, array: Strided, use: Use, space: Workspace) -> Strided:
        mirror = self._live.get(block) or self._new(block, use)
        if mirror is None:
            return self._loose(array, use, space)
        if mirror.patches:
            self.current_on_device(mirror)
        mirror.visits = 0
        if use:
            mirror.fetched.clear()
            self._set(mirror, is_ahead=True)
        return array.at(array.address + mirror.offset)

    def _new(self, block: int, use: Use) -> Mirror | None:
        """None for memory that others can reach behind our back, or that has no header."""
        if (mirror := self._inputs.get(block)) is None:
            header = _Header.from_address(block)
            if header[Block.COUNT] > IMMORTAL // 2 or header[Block.NDARRAY]:
                return None
            mirror = Mirror(header, range(block + HEADER, block + HEADER + header[Block.LENGTH]))
        if mirror.owner is None:
            mirror.offset = self.device.allocate(len(mirror.host)) - mirror.host.start
        self._live[block] = mirror
        mirror.patches = [] if use is Use.OVERWRITE else [mirror.host]
        self._set(mirror, is_ahead=use is Use.OVERWRITE)
        return mirror

    def _loose(self, array: Strided, use: Use, space: Workspace) -> Strided:
        """A copy for one operation."""
        span = array.span
        start = space.allocate(len(span))
        if use is not Use.OVERWRITE:
            self.device.upload(start, span.start, len(span))
        copy = array.at(array.address - span.start + start)
        if use:
            self._homeward.append((array, copy))
        return copy

    def settle(self, has_run: bool) -> None:
        """After an operation, bring back what it wrote to loose copies."""
        while self._homeward:
            pair = self._homeward.pop()
            if has_run:
                self._download_elements(*pair)

    def forget_released(self) -> None:
        """This comes before all else, since a block's address may be in use again."""
        while self.released:
            self._free(self._live.pop(self.released.pop()))

    # For the host

    def to_host(self, block: int, part: range, use: Use) -> None:
        """Of the blocks that one operation uses, the one that it writes must come last.

        A few small parts are moved alone, so that `u[source] += pulse` in a time loop is cheap.
        """
        mirror = self._live[block]
        mirror.visits += 1
        is_rare = mirror.visits <= len(mirror.host) // _BYTES_IN_A_WAIT
        if (
            is_rare
            and 2 * len(part) < len(mirror.host)
            and use is not Use.KEEP
            and not mirror.has_gaps
        ):
            is_stale = mirror.is_ahead and part not in mirror.fetched
            mirror.fetched.add(part)
            if is_stale and use is not Use.OVERWRITE and part:
                self.current_on_device(mirror)
                self.device.download(part.start, part.start + mirror.offset, len(part))
            if use:
                mirror.patches.append(part)
                self._set(mirror, is_ahead=True)
            return
        self.current_on_host(mirror)
        self._set(mirror, is_ahead=False)
        if use:
            mirror.header[Block.DESTRUCTOR] = 0
            mirror.patches = [mirror.host]  # for an input that must go back to its device
            self._free(self._live.pop(block))

    def hand_over(self, everything: bool) -> None:
        """Before Python runs. It can reach the caller's arrays, and any in a list that it gets."""
        for block, mirror in self._inputs.items():
            if mirror.array is None:  # Python reaches it on the device
                self._return_to_device(mirror)
                self._live[block], mirror.fetched = mirror, set()
                self._set(mirror, is_ahead=True)
        inputs = (block for block, mirror in self._inputs.items() if mirror.array is not None)
        for block in self._live.keys() & (self._live if everything else inputs):
            self.to_host(block, range(0), Use.KEEP)

    def find(self, array: Any) -> Mirror | None:
        """The mirror behind an ndarray that native code has made."""
        owner = array.base if isinstance(array.base, np.ndarray) else array
        if mirror := self._live.get(Strided.of(owner).address - HEADER):
            return mirror
        address = Strided.of(array).address
        return next((x for x in self._inputs.values() if address in x.host), None)

    # Transfers

    def _set(self, mirror: Mirror, is_ahead: bool) -> None:
        mirror.is_ahead = is_ahead
        mirror.header[Block.DESTRUCTOR] = self._ahead if is_ahead else self._in_step

    def _free(self, mirror: Mirror) -> None:
        if mirror.owner is None:
            self.device.free(mirror.host.start + mirror.offset)

    def current_on_device(self, mirror: Mirror) -> None:
        for part in filter(None, mirror.patches):
            self.device.upload(part.start + mirror.offset, part.start, len(part))
        mirror.patches.clear()

    def current_on_host(self, mirror: Mirror) -> None:
        if not (mirror.is_ahead and mirror.host):
            return
        self.current_on_device(mirror)
        if mirror.has_gaps:
            host = Strided.of(mirror.array)
            self._download_elements(host, host.at(host.address + mirror.offset))
        else:
            start = mirror.host.start
            self.device.download(start, start + mirror.offset, len(mirror.host))
        mirror.is_ahead = False

    def _download_elements(self, target: Strided, source: Strided) -> None:
        span = source.span
        staged = np.empty(len(span), np.uint8)
        self.device.download(start := staged.ctypes.data, span.start, len(span))
        target.as_ndarray()[...] = source.at(source.address - span.start + start).as_ndarray()
