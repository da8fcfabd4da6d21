"""The default back end: the whole program, control flow and guards included, as machine code."""

from anfir.backends.native.entry.callable import NativeCallable, slow_path
from anfir.backends.native.program import MachineCode, NativeProgram

__all__ = ["MachineCode", "NativeCallable", "NativeProgram", "slow_path"]
