"""Adds `backend="onnx"` to anfir, and exports functions as ONNX models.

anfir imports every installed plugin, so onnx and onnxruntime are only imported once they are used.
"""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import anfir
from anfir import ir
from anfir.passes import Pipeline

if TYPE_CHECKING:
    import onnx

Program = Callable[..., tuple[Any, ...]]


def _build(graph: ir.FuncGraph) -> Program:
    from anfir_onnx.runtime import Session

    return Session(graph)


@anfir.hookimpl
def anfir_backends() -> dict[str, Callable[[ir.FuncGraph], Program]]:
    return {"onnx": _build}


@anfir.hookimpl
def anfir_pipeline(pipeline: Pipeline, backend: str) -> None:
    if backend == "onnx":
        pipeline.remove("fuse")


def export(
    function: Callable[..., Any], *args: Any, path: str | os.PathLike[str] | None = None
) -> "onnx.ModelProto":
    """The model of `function` for arguments of these dtypes and shapes, saved at `path` if given.

    The function is not run.
    """
    import onnx

    from anfir_onnx.translator import Translator

    compiled = anfir.compile(function, backend="onnx", plugins=[sys.modules[__name__]])
    *_, graph = compiled.stages(*args).values()
    model = Translator(graph).model()
    if path is not None:
        onnx.save(model, path)
    return model
