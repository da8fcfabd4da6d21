"""From LLVM text to linked machine code."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from anfir.backends.native.code import Module

_names = itertools.count()


def keep_forever(value: object) -> None:
    """For what threads and arrays may still use while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@functools.cache
def _features() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features()


def vector_bits() -> int:
    features = _features()
    return 512 if features.get("avx512f") else 256 if features.get("avx2") else 128


def _new_machine(level: int) -> Any:
    features = _features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        llvm.get_host_cpu_name(), features, opt=level, reloc="pic", codemodel="small", jit=True
    )


_machine = functools.cache(_new_machine)


@functools.cache
def _linker() -> Any:
    linker = llvm.create_lljit_compiler(_new_machine(0))
    keep_forever(linker)
    return linker


def _optimize(parsed: Any, machine: Any) -> None:
    """Loops arrive vectorised and hoisted, so a few cheap passes do as well as -O2."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    NewPassManager._dispose(passes)  # the subclass's own leaks it
    passes.detach()


def compile_object(module: Module, is_hot: bool) -> bytes:
    """Code that is not hot is translated as it stands, which is many times quicker."""
    machine = _machine(2 if is_hot else 0)
    parsed = llvm.parse_assembly(module.text())
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    if is_hot:
        _optimize(parsed, machine)
    return machine.emit_object(parsed)  # type: ignore[no-any-return]


class Library:
    """Linked code. It is unmapped when this object dies."""

    def __init__(
        self,
        modules: Iterable[tuple[Module, bool]],
        exports: Iterable[str],
        known: Callable[[str], int | None],
    ) -> None:
        """Each module comes with whether it is hot. `known` finds other libraries' symbols."""
        builder = llvm.JITLibraryBuilder().add_current_process()
        self._objects: list[object] = []
        for module, is_hot in modules:
            builder.add_object_img(compile_object(module, is_hot))
            self._objects += module.objects.values()
            for name in module.declarations:
                if address := module.imports.get(name) or known(name):
                    builder.import_symbol(name, address)
        names = list(exports)
        for name in names:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"anfir{next(_names)}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in names}
