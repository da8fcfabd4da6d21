"""Runs a graph in onnxruntime."""

from typing import Any

import numpy as np
import onnxruntime

from anfir import ir
from anfir.ir.types import Scalar
from anfir_onnx.errors import refusal
from anfir_onnx.translator import Translator


class Session:
    """A callable from the values of a graph's arguments to the tuple of its results."""

    def __init__(self, graph: ir.FuncGraph) -> None:
        self._graph, self._translator = graph, Translator(graph)
        model = self._translator.model().SerializeToString()
        options = onnxruntime.SessionOptions()
        # Gradients rely on signed zeros and NaNs, which a rewrite of the arithmetic need not keep.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        translator = self._translator
        given: dict[ir.Node, Any] = dict(zip(self._graph.arguments, values, strict=True))
        for argument, node in translator.memory.assumed_contiguous.items():
            if not given[argument].flags.c_contiguous:
                raise refusal(node, "it depends on the strides of an argument not in C order")
        feeds = {
            x.name: np.asarray(given[argument], x.dtype, order="C")
            for argument, x in translator.inputs.items()
        }
        *results, status = self._session.run(None, feeds)
        number, *details = status.tolist()
        if number:
            raise translator.failures[number - 1].exception(details)
        return tuple(
            x[()] if isinstance(node.type, Scalar) else x
            for node, x in zip(self._graph.results, results, strict=True)
        )
