"""Sums of products over labelled axes, as products of matrices wherever they can be."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.values import Array
from anfir.library.emit import arrays
from anfir.ops.matrix_products import times


class Labelled(NamedTuple):
    """A value with a distinct label on each axis. Axes of one label have one extent."""

    node: Node
    labels: Sequence[Hashable]

    def size(self, label: Hashable) -> Node:
        return ops.size(self.node, self.labels.index(label))

    def arranged(self, labels: Sequence[Hashable]) -> Node:
        return ops.transpose(self.node, tuple(map(self.labels.index, labels)))

    def summed_to(self, kept: Collection[Hashable]) -> "Labelled":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        return Labelled(ops.reduce_sum(self.node, axes), [x for x in self.labels if x in kept])


def stand_in(array: Array) -> Any:
    """To ask NumPy about dtypes and errors: identity matrices of 2 rows, which fit any others."""
    model = np.ones((2,) * array.ndim, array.dtype)
    if array.ndim > 1:
        model[...] = np.eye(2)
    return model


def _spread(x: Labelled, labels: Sequence[Hashable], sizes: Sequence[Node]) -> Node:
    if not x.labels:
        return x.node
    node = x.arranged([label for label in labels if label in x.labels])
    for axis, label in enumerate(labels):
        if label not in x.labels:
            node = ops.expand_dims(node, axis)
    return arrays.stretched(node, sizes)


def _regrouped(node: Node, sizes: Sequence[Node]) -> Node:
    return node if ops.shape(node) == list(sizes) else ops.reshape(node, *sizes)


def contract(x: Labelled, y: Labelled, kept: Collection[Hashable]) -> Labelled:
    """The product, summed over every label that is not `kept`."""
    x, y = x.summed_to({*kept, *y.labels}), y.summed_to({*kept, *x.labels})
    stack = [label for label in x.labels if label in y.labels and label in kept]
    inner = [label for label in x.labels if label not in kept]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]
    size = {label: side.size(label) for side in (y, x) for label in side.labels}
    if not inner or not (rows or columns):
        labels = [*x.labels, *columns]
        factors = (_spread(side, labels, [size[label] for label in labels]) for side in (x, y))
        return Labelled(ops.multiply(*factors), labels).summed_to(kept)

    def matrices(side: Labelled, *groups: Sequence[Hashable]) -> Node:
        node = side.arranged([*stack, *groups[0], *groups[1]])
        merged = (arrays.product([side.size(label) for label in group]) for group in groups)
        return _regrouped(node, [*map(side.size, stack), *merged])

    node = times(matrices(x, rows, inner), matrices(y, inner, columns))
    labels = [*stack, *rows, *columns]
    return Labelled(_regrouped(node, [size[label] for label in labels]), labels)
