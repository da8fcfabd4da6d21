"""The primitives of the typed IR, and the builder that emits them."""

from anfir.ops.arithmetic import absolute, add, add_overflows, bitwise_and, bitwise_or, bitwise_xor, divide, divide_ints, equal, floor_divide, greater, greater_equal, invert, left_shift, less, less_equal, maximum, minimum, multiply, multiply_overflows, negative, not_equal, remainder, right_shift, scale, sign, subtract, subtract_overflows
from anfir.ops.builder import Builder, constant, current_builder, dim, shape, size
from anfir.ops.control import Control, FOREVER, branch, cond, fused, j, loop, repeat
from anfir.ops.effects import check, print_, raise_
from anfir.ops.elementwise import Elementwise, cast, copy, select
from anfir.ops.memory import Read, Write, empty, filler, get, load, new, overlaps, rows_append, rows_get, rows_length, rows_new, rows_set, set_, store, undefined, zeros_like
from anfir.ops.primitive import PRIMITIVES, Primitive, Term, constant_or
from anfir.ops.reductions import Reduction, argmax, argmin, matmul, nonzero, reduce_max, reduce_min, reduce_sum
from anfir.ops.shapes import broadcast_size, broadcast_to, can_reshape, expand_dims, index, inverse_order, iota, is_contiguous, regroup, reshape, slice_, squeeze, sum_to, transpose
from anfir.ops.transcendental import arccos, arcsin, arctan, arctan2, ceil, cos, cosh, exp, expm1, floor, hypot, isfinite, isinf, isnan, log, log10, log1p, log2, power, rint, sin, sinh, sqrt, tan, tanh, trunc

__all__ = ['Builder', 'Control', 'Elementwise', 'FOREVER', 'PRIMITIVES', 'Primitive', 'Read', 'Reduction', 'Term', 'Write', 'absolute', 'add', 'add_overflows', 'arccos', 'arcsin', 'arctan', 'arctan2', 'argmax', 'argmin', 'bitwise_and', 'bitwise_or', 'bitwise_xor', 'branch', 'broadcast_size', 'broadcast_to', 'can_reshape', 'cast', 'ceil', 'check', 'cond', 'constant', 'constant_or', 'copy', 'cos', 'cosh', 'current_builder', 'dim', 'divide', 'divide_ints', 'empty', 'equal', 'exp', 'expand_dims', 'expm1', 'filler', 'floor', 'floor_divide', 'fused', 'get', 'greater', 'greater_equal', 'hypot', 'index', 'inverse_order', 'invert', 'iota', 'is_contiguous', 'isfinite', 'isinf', 'isnan', 'j', 'left_shift', 'less', 'less_equal', 'load', 'log', 'log10', 'log1p', 'log2', 'loop', 'matmul', 'maximum', 'minimum', 'multiply', 'multiply_overflows', 'negative', 'new', 'nonzero', 'not_equal', 'overlaps', 'power', 'print_', 'raise_', 'reduce_max', 'reduce_min', 'reduce_sum', 'remainder', 'repeat', 'regroup', 'reshape', 'right_shift', 'rint', 'rows_append', 'rows_get', 'rows_length', 'rows_new', 'rows_set', 'scale', 'select', 'set_', 'shape', 'sign', 'sin', 'sinh', 'size', 'slice_', 'sqrt', 'squeeze', 'store', 'subtract', 'subtract_overflows', 'sum_to', 'tan', 'tanh', 'transpose', 'trunc', 'undefined', 'zeros_like']
