"""The default back end: the whole program, control flow and guards included, as machine code."""

from anfir.backends.native.entry.callable import NativeCallable, slow_path
from anfir.backends.native.program import DECLINED, MachineCode, NativeProgram

__all__ = ["DECLINED", "MachineCode", "NativeCallable", "NativeProgram", "slow_path"]
