"""`np.einsum`, with subscripts that are known at compile time."""

import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, known, require
from anfir.library.abstract.values import FALSE, Array, Known, Value, checked_dtype, python_type
from anfir.library.emit import arrays, orders
from anfir.library.numpy.contraction import Labelled, contract, stand_in
from anfir.library.numpy.matrices import diagonal_view
from anfir.ops.stacks import main_diagonal

Labels = list[Hashable]


def _labels(term: str, ndim: int) -> Labels:
    """The axes of an ellipsis are numbered from its right, as broadcasting aligns them."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - ndim, 0), *after]


def _parse(subscripts: str, ranks: Sequence[int], rank: int) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if not arrow:
        once = (letter for letter, n in Counter(given).items() if n == 1 and letter.isalpha())
        wanted = "..." + "".join(sorted(once))
    return list(map(_labels, given.split(","), ranks)), _labels(wanted, rank)


def _repeated(node: Node, labels: Labels) -> tuple[int, int] | None:
    """Two axes that share a label, once they are checked to share an extent."""
    for second, label in enumerate(labels):
        if (first := labels.index(label)) != second:
            sizes = ops.size(node, first), ops.size(node, second)
            message = f"dimensions for collapsing index '{label}' don't match ({{}} != {{}})"
            require(arrays.same_size(*sizes), ValueError, message, *sizes)
            return first, second
    return None


def _collapsed(node: Node, labels: Labels) -> Labelled:
    while pair := _repeated(node, labels):
        others = [axis for axis in range(len(labels)) if axis not in pair]
        node = main_diagonal(ops.transpose(node, (*others, *pair)))
        labels = [labels[axis] for axis in (*others, pair[0])]
    return Labelled(node, labels)


def _view(array: Array, labels: Labels, wanted: Labels) -> Array:
    """With one operand and nothing to sum, NumPy gives a view, through which one can write."""
    while pair := _repeated(array.node, labels):
        others = [axis for axis in range(len(labels)) if axis not in pair]
        diagonal = diagonal_view(arrays.permuted(array, (*others, *pair)), ops.constant(0))
        array = attrs.evolve(diagonal, writeable=array.writeable)
        labels = [labels[axis] for axis in (*others, pair[0])]
    return arrays.permuted(array, list(map(labels.index, wanted)))


def _broadcast(terms: Sequence[Labelled]) -> list[Labelled]:
    sizes: dict[Hashable, Node] = {}
    for term in terms:
        for label in term.labels:
            sizes[label] = ops.broadcast_size(sizes.get(label, term.size(label)), term.size(label))
    stretched = []
    for node, labels in terms:
        target = [sizes[label] for label in labels]
        message = "operands could not be broadcast together"
        require(arrays.fits(ops.shape(node), target), ValueError, message)
        stretched.append(Labelled(arrays.stretched(node, target), labels))
    return stretched


def _evaluate(terms: list[Labelled], wanted: Labels) -> Node:
    """Extents are not known yet, so the pair that leaves the fewest axes goes first."""

    def needed(pair: tuple[int, int]) -> set[Hashable]:
        others = (term.labels for k, term in enumerate(terms) if k not in pair)
        return {*terms[pair[0]].labels, *terms[pair[1]].labels} & set(wanted).union(*others)

    while len(terms) > 1:
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        i, j = min(pairs, key=lambda pair: len(needed(pair)))
        terms[i] = contract(terms[i], terms[j], needed((i, j)))
        del terms[j]
    return terms[0].summed_to(wanted).arranged(wanted)


def _letters(sublist: Value) -> str:
    axes: Any = known(call(tuple, sublist), "the subscripts")
    if not all(axis is ... or (isinstance(axis, int) and 0 <= axis < 52) for axis in axes):
        raise Unsupported("a subscript of `einsum` must be `...` or an int from 0 to 51")
    alphabet = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if axis is ... else alphabet[axis] for axis in axes)


def _from_sublists(given: Sequence[Value]) -> tuple[str, tuple[Value, ...]]:
    """Each operand is followed by the numbers of its axes, and last may come the result's."""
    terms = list(map(_letters, given[1::2]))
    if not terms:
        raise Unsupported("`einsum` needs subscripts")
    result = f"->{_letters(given[-1])}" if len(given) % 2 else ""
    return ",".join(terms) + result, tuple(given[: 2 * len(terms) : 2])


@rule(
    np.einsum,
    samples=[
        "f('ij,jk', square, matrix)",
        "f(stack, [..., 0], line, [0], [...])",
        "f('ij,kj->k', waves, waves)",
    ],
)
def _einsum(subscripts: Value, /, *operands: Value, optimize: Value = FALSE) -> Value:
    if python_type(subscripts) is str:
        text = str(known(subscripts, "the subscripts"))
    else:
        text, operands = _from_sublists([subscripts, *operands])
    given = list(map(arrays.as_array, operands))
    path = known(optimize, "`optimize`")
    model = np.asarray(ask(np.einsum, text, *map(stand_in, given), optimize=path))
    labels, wanted = _parse(text, [array.ndim for array in given], model.ndim)
    if len(given) == 1 and wanted and set(labels[0]) == set(wanted):
        return _view(given[0], labels[0], wanted)
    nodes = [arrays.contents(array, checked_dtype(model.dtype)) for array in given]
    terms = _broadcast(list(map(_collapsed, nodes, labels)))
    order = (
        orders.of_result(np.einsum, text, *given, optimize=Known(path)) if model.ndim > 1 else ()
    )
    return arrays.result(_evaluate(terms, wanted), order)
