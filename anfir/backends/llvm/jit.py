"""From LLVM text to linked machine code."""

import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from anfir.backends.llvm.code import Module
from anfir.cache import disk

_PASSES = "sroa", "instruction_combine", "simplify_cfg", "loop_rotate"
_BASELINES = {"x86-64": 128, "x86-64-v3": 256}  # and the bits of their vectors
_names = itertools.count()


def keep_forever(value: object) -> None:
    """For what threads and arrays may still use while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@functools.cache
def _features() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    if _cpu() != llvm.get_host_cpu_name():
        features.clear()  # those of the named model are implied
    return features


@functools.cache
def _cpu() -> str:
    """ANFIR_CPU asks for code that an older x86-64 could run."""
    given = os.environ.get("ANFIR_CPU")
    if given and (given not in _BASELINES or not llvm.get_process_triple().startswith("x86_64")):
        raise ValueError(f"ANFIR_CPU must be one of {', '.join(_BASELINES)}, on an x86-64")
    return given or str(llvm.get_host_cpu_name())


def vector_bits() -> int:
    features = _features()
    native = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    return _BASELINES.get(_cpu(), native)


def _new_machine(level: int) -> Any:
    features = _features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        _cpu(), features, opt=level, reloc="pic", codemodel="small", jit=True
    )


_machine = functools.cache(_new_machine)


@functools.cache
def _linker() -> Any:
    linker = llvm.create_lljit_compiler(_new_machine(0), use_jit_link=True)
    keep_forever(linker)
    return linker


def _optimize(parsed: Any, machine: Any) -> None:
    """Loops arrive vectorised and hoisted, so a few cheap passes do as well as -O2."""
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    NewPassManager._dispose(passes)  # the subclass's own leaks it
    passes.detach()


@functools.cache
def target() -> str:
    """All that the machine code for a given text depends on."""
    return repr((llvmlite.__version__, llvm.get_process_triple(), _cpu(), _features().flatten()))


class Object(NamedTuple):
    """The machine code of a module, and what the linker must supply."""

    image: bytes
    python_objects: dict[str, object]  # kept alive as long as the code
    addresses: dict[str, int]
    other_symbols: list[str]


def compile_object(module: Module, is_hot: bool, is_cached: bool = True) -> Object:
    """Code that is not hot is translated as it stands, which is many times quicker."""
    text = module.text()
    key = disk.key_of(target(), str(is_hot), *_PASSES, text)
    if not (image := is_cached and disk.load(key)):
        # Level 2 adds a second scheduler, whose time grows with the square of a block's length.
        machine, parsed = _machine(1 if is_hot else 0), llvm.parse_assembly(text)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        if is_hot:
            _optimize(parsed, machine)
            parsed.verify()  # a fault of LLVM's is then an exception, not an abort
        image = machine.emit_object(parsed)
        if is_cached:
            disk.store(key, image)
    objects = dict(module.objects.values())
    addresses = {name: at for name, at in module.imports.items() if name not in objects}
    others = [name for name in module.declarations if name not in module.imports]
    return Object(image, objects, addresses, others)


class Library:
    """Linked code. It is unmapped when this object dies."""

    def __init__(
        self, objects: Iterable[Object], exports: Iterable[str], known: Callable[[str], int | None]
    ) -> None:
        """`known` finds the symbols of other libraries."""
        builder, self._objects = llvm.JITLibraryBuilder().add_current_process(), list(objects)
        symbols: dict[str, int | None] = {}
        for one in self._objects:
            builder.add_object_img(one.image)
            symbols |= {name: id(value) for name, value in one.python_objects.items()}
            symbols |= {name: known(name) for name in one.other_symbols} | one.addresses
        for name, address in symbols.items():
            if address:
                builder.import_symbol(name, address)
        names = list(exports)
        for name in names:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"anfir{next(_names)}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in names}
