"""From a kernel's code to PTX, with NVIDIA's libdevice for its math."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from anfir.backends.cuda.devices.base import KERNEL, THREADS, Grid
from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.elements import Elements
from anfir.backends.llvm.forms import I32, I64, PTR, Form
from anfir.backends.llvm.vector_math import library
from anfir.backends.native.runtime.memory import define_int_power
from anfir.cache import disk

_TRIPLE = "nvptx64-nvidia-cuda"
# The driver translates PTX for an older GPU to a newer one. 8.1 allows 32 KiB of arguments.
_OLDEST_GPU, _PTX_VERSION = "sm_75", "+ptx81"
_LIBDEVICE_PREFIX = "__nv_"


class _DeviceElements(Elements):
    def from_library(self, name: str, *operands: Val) -> Val:
        prefix = _LIBDEVICE_PREFIX if operands[0].kind == "f" else ""
        return library.call(prefix + name, operands)


class _Entry(Code):
    def op(self, form: Form, text: str) -> Val:
        """LLVM's `frem` for a GPU is a division and a product, which is not exact."""
        if not text.startswith("frem "):
            return super().op(form, text)
        operands = text.removeprefix(f"frem {form} ").split(", ")
        return library.call(_LIBDEVICE_PREFIX + "fmod", [Val(self, form, x) for x in operands])

    def text(self) -> str:
        head = super().text().replace("define", "define ptx_kernel", 1)
        return head.replace("#0 {", f'convergent nounwind "nvvm.maxntid"="{THREADS}" {{', 1)


class _DeviceGrid(Grid):
    def __init__(self, code: Code) -> None:
        self.code, self.elements = code, _DeviceElements(code)
        self.block, self._thread = self._register("ctaid"), self._register("tid")
        self._has_run = False

    def _register(self, name: str) -> Val:
        return self.code.call(Form("u", 32), f"llvm.nvvm.read.ptx.sreg.{name}.x").to(I64)

    def next_word(self) -> Val:
        self.code.parameters.append(Val(self.code, I64, f"%p{len(self.code.parameters)}"))
        return self.code.parameters[-1]

    def pointer(self, address: Val) -> Val:
        in_global = self.code.op(PTR, f"inttoptr {address} to ptr addrspace(1)")
        return self.code.op(PTR, f"addrspacecast ptr addrspace(1) {in_global.text} to ptr")

    def shared(self, length: int) -> Val:
        module, kind = self.code.module, f"internal addrspace(3) global [{length} x i8]"
        symbol = module.data(f"shared{len(module.declarations)}", f"{kind} undef, align 16")
        return self.code.op(PTR, f"addrspacecast ptr addrspace(3) {symbol} to ptr")

    @contextlib.contextmanager
    def threads(self) -> Iterator[Val]:
        if self._has_run:
            self.code.do("llvm.nvvm.barrier.cta.sync.aligned.all", self.code.const(0, I32))
        self._has_run = True
        yield self._thread


def kernel_text(write: Callable[[Grid], None]) -> str:
    module = Module("kernel")
    module.functions.append(code := _Entry(module, KERNEL, None, [], private=False))
    write(_DeviceGrid(code))
    define_int_power(module, private=True)
    return module.text()


@functools.cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_GPU, _PTX_VERSION, opt=3)


def ptx_of(text: str, libdevice: bytes = b"") -> bytes:
    """Without `libdevice`, the math functions are only declared."""
    libdevice = libdevice if _LIBDEVICE_PREFIX in text else b""
    key = disk.key_of(llvmlite.__version__, _OLDEST_GPU, _PTX_VERSION, text, libdevice)
    if not (ptx := disk.load(key)):
        disk.store(key, ptx := _translated(text, libdevice))
    return ptx


def _translated(text: str, libdevice: bytes) -> bytes:
    machine = _machine()
    module, *libraries = (
        llvm.parse_assembly(text),
        *map(llvm.parse_bitcode, filter(None, [libdevice])),
    )
    for part in (module, *libraries):
        part.triple, part.data_layout = _TRIPLE, str(machine.target_data)
    module.verify()
    for math in libraries:
        for function in math.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"  # so only those that are called come along
        module.link_in(math)
    for function in module.functions:
        if not function.is_declaration and function.name != KERNEL:
            function.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    return str(machine.emit_assembly(module)).encode()
