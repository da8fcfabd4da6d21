"""Cutting an array into a list of views."""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Record,
    Value,
    is_record,
    python_number,
)
from anfir.library.emit import arrays, lists
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.axes import along, axis_of
from anfir.library.python.sequences import MAX_FIXED_LENGTH, is_sequence


@definition()
def _check_sections(length: int, sections: int, must_be_equal: bool) -> None:
    if must_be_equal and length % sections:
        raise ValueError("array split does not result in an equal division")
    if sections <= 0:
        raise ValueError("number sections must be larger than 0.")


@definition()
def _section(array: Any, axis: int, sections: int, k: int) -> Any:
    size, spare = divmod(array.shape[axis], sections)
    start = k * size + min(k, spare)
    return array[along(axis, slice(start, (k + 1) * size + min(k + 1, spare)))]


@definition()
def _sections(array: Any, axis: int, sections: int) -> list[Any]:
    return [_section(array, axis, sections, k) for k in range(sections)]


@definition()
def _between(array: Any, axis: int, cuts: Any) -> list[Any]:
    parts, start = [], 0
    for cut in cuts:
        parts.append(array[along(axis, slice(start, cut))])
        start = int(cut)
    parts.append(array[along(axis, slice(start, None))])
    return parts


def _splittable(ary: Value) -> Array:
    if not isinstance(ary, Array):
        raise Unsupported("only an array can be split", "pass `np.asarray` of it")
    return ary


def _split(
    must_be_equal: bool, /, ary: Value, indices_or_sections: Value, axis: Value = Known(0)
) -> Value:
    ary, cuts = _splittable(ary), indices_or_sections
    try:
        k = axis_of(axis, ary.ndim)
    except Raises:
        if must_be_equal and not is_sequence(cuts):
            raise Raises(IndexError("tuple index out of range")) from None
        raise Unsupported("splitting along an axis that the array lacks is not supported") from None
    if isinstance(cuts, Record) and is_sequence(cuts):
        spans = (call(slice, *ends) for ends in itertools.pairwise([NONE, *cuts.items, NONE]))
        return lists.make_list([call(operator.getitem, ary, call(along, k, s)) for s in spans])
    if is_sequence(cuts) or is_record(cuts, range) or (isinstance(cuts, Array) and cuts.ndim):
        return call(_between, ary, k, cuts)
    if arrays.as_array(cuts).dtype.kind == "f" or (isinstance(cuts, Array) and must_be_equal):
        raise Unsupported("the number of sections must be an int")
    count = python_number(index_node(cuts))
    call(_check_sections, call(operator.getitem, call(np.shape, ary), k), count, must_be_equal)
    if isinstance(count, Known) and count.as_a(int) <= MAX_FIXED_LENGTH:
        return lists.make_list([call(_section, ary, k, count, i) for i in range(count.as_a(int))])
    return call(_sections, ary, k, count)


def _split_axis(function: Any, axis: int, /, ary: Value, indices_or_sections: Value) -> Value:
    model = example(_splittable(ary))
    ask(function, model, 1)
    return _split(True, ary, indices_or_sections, Known(min(axis, np.ndim(model) - 1)))


rule(np.split)(functools.partial(_split, True))
rule(np.array_split)(functools.partial(_split, False))
for _axis, _function in enumerate((np.vsplit, np.hsplit, np.dsplit)):
    rule(_function)(functools.partial(_split_axis, _function, _axis))
