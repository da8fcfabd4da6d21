"""Normalisation, embedding and attention."""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.nn.activations import peak
from anfir.nn.dispatch import layer


@definition()
def _rows(input: Any, normalized_shape: Any, parameter: Any) -> Any:
    """With the normalised axes as one. `parameter` is the weight or the bias, if there is one."""
    is_one = isinstance(normalized_shape, (int, np.integer))
    trailing = (normalized_shape,) if is_one else tuple(normalized_shape)
    if len(trailing) == 0 or np.shape(input)[-len(trailing) :] != trailing:
        raise ValueError("normalized_shape must be the end of the input's shape")
    if parameter is not None and np.shape(parameter) != trailing:
        raise ValueError("the weight and the bias must have the shape normalized_shape")
    if len(trailing) == 1:
        return input
    return input.reshape(*input.shape[: -len(trailing)], math.prod(trailing))


@layer
def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """Mean 0 and variance 1 over the trailing axes, then scaled and shifted."""
    rows = _rows(input, normalized_shape, bias)
    centred = rows - np.mean(rows, axis=-1, keepdims=True)
    result = rms_norm(centred.reshape(input.shape), normalized_shape, weight, eps)
    return result if bias is None else np.asarray(result + bias, input.dtype)


@layer
def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    """Mean square 1 over the trailing axes, then scaled. `eps` defaults to the dtype's epsilon."""
    rows = _rows(input, normalized_shape, weight)
    floor = float(np.finfo(input.dtype).eps if eps is None else eps)
    scale = 1 / np.sqrt(np.mean(rows * rows, axis=-1, keepdims=True) + floor)
    result = (rows * scale).reshape(input.shape)
    return result if weight is None else np.asarray(result * weight, input.dtype)


@layer
def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Any:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient."""
    if np.ndim(weight) != 2:
        raise ValueError("the weight of an embedding must be a matrix")
    indices, count = np.asarray(input), len(weight)
    if indices.dtype.kind not in "iu":
        raise TypeError("the indices of an embedding must be integers")
    if np.any((indices < 0) | (indices >= count)):
        raise IndexError("an index of the embedding is out of range")
    flat = indices.reshape(-1)
    rows = weight[flat]
    if padding_idx is not None:
        if not -count <= padding_idx < count:
            raise IndexError("padding_idx is out of range")
        rows = np.where((flat == padding_idx % count)[:, None], stop_gradient(rows), rows)
    return rows.reshape(*indices.shape, weight.shape[1])


@definition()
def _masked(scores: Any, mask: Any) -> Any:
    if mask.dtype.kind not in "bf":
        raise TypeError("attn_mask must hold bools or floats")
    if np.broadcast_shapes(mask.shape, scores.shape) != scores.shape:
        raise ValueError("attn_mask must broadcast to the shape of the scores, (..., L, S)")
    if mask.dtype.kind == "b":
        return np.where(mask, scores, -np.inf)
    return scores + np.asarray(mask, scores.dtype)


@layer
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Any:
    """In a bool mask True means "attend"; a float mask is added. A fully masked row gives zeros."""
    if dropout_p != 0:
        raise ValueError("dropout_p must be 0")
    if min(np.ndim(query), np.ndim(key), np.ndim(value)) < 2:
        raise ValueError("query, key and value must each have at least two axes")
    factor = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else float(scale)
    scores = query @ np.swapaxes(key, -1, -2) * factor
    if is_causal:
        is_seen = np.arange(key.shape[-2]) <= np.arange(query.shape[-2])[:, None]
        scores = np.where(is_seen, scores, -np.inf)
    if attn_mask is not None:
        scores = _masked(scores, np.asarray(attn_mask))
    top = peak(scores, -1)
    weights = np.exp(scores - np.where(np.isfinite(top), top, 0))
    total = np.sum(weights, axis=-1, keepdims=True)
    return weights @ value / np.where(total == 0, 1, total)
