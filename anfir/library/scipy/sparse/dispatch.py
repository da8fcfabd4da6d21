"""Sends each call on a sparse matrix to its model. See Note [Sparse matrices].

Without a derivative, matrices stay with Python. Only their products and solves are taken, to spare
a time loop the cost of a general call.
"""

import functools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from anfir.calling.origins import module_name, package_of
from anfir.calling.replay.profile import NDArray
from anfir.errors import Unsupported
from anfir.library.abstract.asking import rarely, usually_gives
from anfir.library.abstract.interception import DIFFERENTIATED_NAMES, INTERCEPTORS
from anfir.library.abstract.registry import (
    check_arguments,
    definition,
    without_inner_unions,
    without_unions,
)
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import (
    NONE,
    Array,
    Held,
    Known,
    Method,
    Opaque,
    Record,
    Union,
    Value,
    dict_of,
    is_foreign,
    is_numeric,
    is_record,
    tuple_of,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.scipy.sparse import building, dense, operations, records, solvers, tables
from anfir.library.scipy.sparse.operands import (
    CLASSES,
    FORMATS,
    as_factor,
    as_operand,
    class_like,
    holds,
    is_held,
    is_sparse,
)
from anfir.library.scipy.sparse.operations import Model, is_scalar
from anfir.library.scipy.sparse.results import Call, in_format
from anfir.library.scipy.sparse.runtime import matrices
from anfir.library.scipy.sparse.table_operations import class_of_table, natively
from anfir.library.scipy.sparse.twins import (
    class_of,
    entries_of,
    field,
    is_sequence,
    shape_of,
    truth_from,
)

Keywords = Mapping[str, Value]
_FORMS = (records.Sparse, tables.Table, dense.DenseMatrix, solvers.Factorisation)
_IN_PLACE: dict[object, Any] = {
    getattr(operator, f"i{name}"): getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "matmul", "pow")
}
_AS_METHOD: dict[object, str] = {np.sum: "sum", np.mean: "mean", np.transpose: "transpose"}
_READING = (
    *("max", "min", "argmax", "argmin", "maximum", "minimum"),
    *("nonzero", "count_nonzero", "getnnz", "getformat"),
)
_STRUCTURE = ("indices", "indptr", "row", "col", "offsets")
_LOOKING = (hasattr, len, type, vars, delattr, hash, int, float, complex, round, reversed, iter)
_UNSUPPORTED = "this operation on a sparse matrix is not supported"


def call_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a method of one of our records is bound to."""
    return getattr(owner, name)(*args, **kwargs)


@usually_gives(None)
def _on_copy(name: str, owner: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return getattr(owner, name)(*args, **kwargs)


@usually_gives(NDArray(np.dtype(np.int32), (0,), True, True, False))
def _indices(real: matrices.Real, name: str) -> Any:
    return getattr(real.matrix, name)


@functools.cache
def _named(name: str) -> Callable[..., Any]:
    return functools.partial(matrices.attribute_or_method, name)


def _bound(owner: Value, name: str) -> Value:
    return Record(Method, (Record(Method, (Known(call_method), Known(name))), owner))


def _is_ours(value: Value) -> bool:
    return is_record(value, *_FORMS)


def _is_modelled(value: Value) -> bool:
    if isinstance(value, Held):
        return value.cls in CLASSES or value.cls is np.matrix or solvers.is_superlu(value.cls)
    return any(map(_is_modelled, value.options)) if isinstance(value, Union) else _is_ours(value)


def _is_sparse_input(value: Value) -> bool:
    return isinstance(value, Opaque) and value.kind in CLASSES


def _is_unknown(value: Value) -> bool:
    return is_foreign(value) and not _is_modelled(value)


def _modelled(
    model: Model, function: Any, args: Sequence[Value], kwargs: Keywords, convert: Any = as_operand
) -> Value:
    check_arguments(model, getattr(function, "__name__", "a method"), [NONE, *args], kwargs)

    def on_operands(given: Value) -> Value:
        assert isinstance(given, Record)
        leading, named = given.items[: len(args)], given.items[len(args) :]
        op = Call(function, leading, dict(zip(kwargs, named, strict=True)))
        return model(op, *op.args, **op.kwargs)

    operands = tuple_of(call(convert, x) for x in (*args, *kwargs.values()))
    return without_inner_unions(operands, on_operands)


def _is_dense_product(target: Any, args: Sequence[Value]) -> bool:
    matrices_ = list(filter(is_sparse, args))
    if len(args) != 2 or len(matrices_) != 1 or any(map(is_scalar, args)):
        return False
    if target is operator.mul:
        return not issubclass(_class(matrices_[0]), sparse.sparray)
    return target in (operator.matmul, "dot")


def _class(matrix: Value) -> Any:
    """Its class, or that of `csr` in its family."""
    if isinstance(matrix, Held):
        return matrix.cls
    if is_record(matrix, tables.Table):
        return class_of_table(matrix)
    return known(call(_class_of_record, matrix), "a class")


@definition()
def _class_of_record(matrix: records.Sparse) -> Any:
    return matrix.operand_.cls


def _dense_product(args: Sequence[Value]) -> Value:
    result = _modelled(operations.matmul, operator.matmul, args, {}, as_factor)
    return call(dense.DenseMatrix, result) if any(map(dense.is_matrix, args)) else result


def _view(base: Value, operand: Value, format_: object) -> Value:
    def one(found: Sequence[Value]) -> Value:
        if format_ in ("lil", "dok") or not is_record(base, records.Sparse):
            return in_format(found[0], Known(format_))
        return call(records.new_view, found[0], base)

    return without_unions([operand], one)


def _change(key: object, args: Sequence[Value], kwargs: Keywords) -> Value:
    owner, model = args[0], operations.CHANGES[key]
    if not is_record(owner, records.Sparse):
        raise Unsupported(_UNSUPPORTED)
    check_arguments(model, str(key), args, kwargs)

    def changed(op: Call, /, matrix: Value, *rest: Value, **named: Value) -> Value:
        is_array = issubclass(class_of(matrix), sparse.sparray)
        kind = is_array, len(shape_of(matrix)), entries_of(matrix).dtype.name
        return call(records.replace, owner, op.operand(kind, model(matrix, *rest, **named)))

    function = _named(key) if isinstance(key, str) else key
    return _modelled(changed, _changing(function), args, kwargs)


@functools.cache
def _changing(function: Any) -> Any:
    return functools.partial(matrices.changed, function)


def _method(name: str, args: Sequence[Value], kwargs: Keywords) -> Value | None:
    owner = args[0]
    if dense.is_matrix(owner):
        if name not in dense.METHODS or not _is_ours(owner):
            return None
        return dense.apply(getattr(np.matrix, name), args, kwargs, _array_method(name))
    if not is_sparse(owner):  # a factorisation
        check_arguments(solvers.solve, name, args, kwargs)
        lu = owner if _is_ours(owner) else solvers.of_held(owner)
        return without_unions([lu], lambda one: solvers.solve(*one, *args[1:], **kwargs))
    if not kwargs and _is_dense_product(name, args):
        return _dense_product(args)
    if is_held(owner) and not _is_worth_taking(name, args):
        return None
    if name in operations.METHODS:
        return _modelled(operations.METHODS[name], _named(name), args, kwargs)
    if name in operations.VIEWS:
        given = [*args[1:2], *filter(None, [kwargs.get("format")])]
        format_ = known(given[0], "a format") if name == "asformat" and given else name[2:]
        is_same = is_record(owner, tables.Table) and format_ == class_of_table(owner)._format
        if is_same and len(args) + len(kwargs) == 1 + (name == "asformat"):
            return owner
        return _view(owner, _modelled(operations.VIEWS[name], _named(name), args, kwargs), format_)
    if name == "setdiag" and is_record(owner, tables.Table):
        return call(tables.set_diagonal, *map(dense.as_array, args), **kwargs)
    if name in operations.CHANGES:
        return _change(name, args, kwargs)
    return call(_on_copy, name, owner, tuple_of(args[1:]), dict_of(kwargs))


def _array_method(name: str) -> Value:
    return Record(Method, (Known(_call_on_array), Known(name)))


@definition()
def _call_on_array(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _is_worth_taking(name: str, args: Sequence[Value]) -> bool:
    """A new matrix made from one that Python holds may be given differentiated entries later."""
    if not current.stage.serves_derivative:
        return False
    if name in ("tolil", "todok"):
        return bool(_class(args[0])._format != name[2:])
    return name in ("copy", "multiply", "dot", "power")


@definition()
def _shape(matrix: Any, is_table: bool) -> Any:
    return matrix.shape_ if is_table else matrix.operand_.shape


@definition()
def _dtype(matrix: Any, is_table: bool) -> Any:
    return matrix.zero_.dtype if is_table else matrix.operand_.entries.dtype


@definition()
def _lacks_flat_data(matrix: records.Sparse) -> bool:
    return rarely(not truth_from(matrices.has_flat_data, matrix.operand_.real))


def _on_real(matrix: Value, use: Callable[[Value], Value]) -> Value:
    return without_unions([as_operand(matrix)], lambda one: use(field(one[0], "real")))


def _attribute(owner: Value, name: str) -> Value:
    if is_record(owner, solvers.Factorisation):
        if name == "solve":
            return _bound(owner, name)
        if name == "shape":
            return tuple_of([call(getattr, owner, "size_")] * 2)
        return call(_attribute_of_copy, owner, name)
    if dense.is_matrix(owner):
        return _bound(owner, name) if name in dense.METHODS else dense.attribute(owner, name)
    is_table = is_record(owner, tables.Table)
    if name in ("shape", "ndim"):
        shape = call(_shape, owner, is_table)
        return shape if name == "shape" else call(len, shape)
    if name == "dtype":
        return call(_dtype, owner, is_table)
    if name == "format" and is_table:
        return Known(class_of_table(owner)._format)
    if name in ("nnz", "size", "format"):
        like = "" if name == "format" else 0
        return _on_real(owner, lambda x: python_call(matrices.attribute, [x, name], like=like))
    if name in _STRUCTURE and not is_table:
        return _on_real(owner, lambda real: call(_indices, real, name))
    if name == "data" and not is_table and call(_lacks_flat_data, owner) == Known(False):
        return call(records.data_of, owner)
    if name in ("T", "real", "imag"):
        return _method(name, [owner], {}) or NONE
    tables_ = operations.METHODS, operations.VIEWS, operations.CHANGES, _READING
    if any(name in names for names in tables_) and hasattr(_class(owner), name):
        return _bound(owner, name)
    raise Unsupported(f"`{name}` of a sparse matrix is not supported")


@usually_gives(None)
def _attribute_of_copy(owner: Any, name: str) -> Any:
    return getattr(owner, name)


def _is_instance(matrix: Value, classes: Value) -> Value:
    wanted: Any = known(classes, "the class")
    own = _class(matrix)
    possible = [class_like(own, x) for x in FORMATS] if is_record(matrix, records.Sparse) else [own]
    if len(answers := {issubclass(cls, wanted) for cls in possible}) == 1:
        return Known(answers.pop())
    return _on_real(matrix, lambda x: python_call(matrices.is_instance, [x, classes], like=True))


def _operator(target: Any, args: Sequence[Value]) -> Value | None:
    first = args[0]
    if is_record(first, tables.Table) and (result := natively(target, args)) is not None:
        return result
    is_scaling = target in (operator.imul, operator.itruediv) and is_scalar(args[1])
    if is_sparse(first) and (target is operator.setitem or is_scaling):
        if is_held(first):
            return None
        _change(target, args, {})
        return first if is_scaling else NONE
    if target in _IN_PLACE:
        is_table = is_sparse(first) and _class(first)._format in ("lil", "dok")
        if isinstance(first, Array) or dense.is_matrix(first) or is_table:
            return None
        target = _IN_PLACE[target]
    if not all(is_sparse(x) or dense.is_matrix(x) or not _is_unknown(x) for x in args):
        return None
    if _is_dense_product(target, args):
        return _dense_product(args)
    is_selection = target is operator.getitem
    if is_selection and not (is_sparse(first) and _is_ours(first)):
        return None
    if target not in operations.OPERATORS or not (
        current.stage.serves_derivative or any(map(_is_ours, args))
    ):
        return None
    return _modelled(operations.OPERATORS[target], target, args, {})


def _function(target: Any, args: Sequence[Value], kwargs: Keywords) -> Value | None:
    """A function or a class of `scipy.sparse`."""
    name, values = target.__name__, [*args, *kwargs.values()]
    first = values[0] if values else NONE
    if name.startswith("isspmatrix") and is_sparse(first) and len(values) == 1:
        cls = getattr(sparse, f"{name.partition('_')[2]}_matrix", sparse.spmatrix)
        return _is_instance(first, Known(cls))
    if not current.stage.facts.is_open and any(holds(x, _is_sparse_input) for x in values):
        current.stage.ask_python(
            matrices.snapshot, []
        )  # restarts as an open program, in which such an input is held
    if any(holds(x, _is_unknown) for x in [*args, *(kwargs[k] for k in kwargs if k != "M")]):
        return None
    is_solver = getattr(sys.modules.get("scipy.sparse.linalg"), name, None) is target
    if is_solver and name == "factorized" and is_sparse(first) and len(values) == 1:
        return _bound(_modelled(solvers.splu, target, [first], {}, as_factor), "solve")
    if not (current.stage.serves_derivative or any(holds(x, _is_ours) for x in values)):
        return None
    if is_solver and name in solvers.FUNCTIONS and (name != "norm" or _is_ours(first)):
        return _modelled(solvers.FUNCTIONS[name], target, args, kwargs, as_factor)
    if target in CLASSES and is_sparse(first):
        format_ = target._format
        is_copy = format_ in ("lil", "dok") and _class(first)._format != format_
        if not (is_copy or (_is_ours(first) and format_ not in ("lil", "dok"))):
            return None
        return _view(first, _modelled(building.conversion, target, args, kwargs), format_)
    if target in CLASSES:
        return _modelled(building.construct, target, args, kwargs)
    if name in building.FUNCTIONS and getattr(sparse, name, None) is target:
        return _modelled(building.FUNCTIONS[name], target, args, kwargs)
    return None


def _is_in_scipy(target: Any) -> bool:
    return isinstance(target, FunctionType | type) and module_name(target).startswith(
        "scipy.sparse"
    )


def _is_method(target: Any) -> bool:
    """Of a sparse matrix, or `SuperLU.solve`."""
    if solvers.is_superlu(getattr(target, "__objclass__", None)):
        return True
    return isinstance(target, FunctionType) and _is_in_scipy(target) and "." in target.__qualname__


def _on_modelled(target: Any, args: Sequence[Value], kwargs: Keywords) -> Value | None:
    """A call with a matrix or a factorisation among its arguments."""
    first, values = (args or [NONE])[0], [*args, *kwargs.values()]
    if target is call_method:
        name = str(known(first, "a name"))
        if isinstance(args[1], Held):  # as where a loop starts from one that Python holds
            return call(call(getattr, args[1], name), *args[2:], **kwargs)
        return _method(name, args[1:], kwargs)
    name = getattr(target, "__name__", "")
    if _is_method(target) and _is_modelled(first):
        return None if any(map(_is_unknown, values)) else _method(name, args, kwargs)
    if target is getattr and _is_ours(first) and len(args) == 2:
        return _attribute(first, str(known(args[1], "the name of an attribute")))
    if target is setattr and is_record(first, records.Sparse) and args[1] == Known("data"):
        is_vector = isinstance(args[2], Array) and args[2].ndim == 1
        return call(records.set_data, first, args[2]) if is_vector else None
    if not any(map(is_sparse, values)):
        has_floats = any(isinstance(x, Array) or _is_ours(x) or is_numeric(x) for x in values)
        is_wanted = any(map(_is_ours, values)) or (current.stage.serves_derivative and has_floats)
        is_matrix = any(map(dense.is_matrix, values)) and dense.is_modelled(target, args)
        if target is isinstance or not (is_wanted and is_matrix):
            return None
        if target is operator.getitem and not _is_ours(first):
            return None
        return dense.apply(target, args, kwargs)
    if _is_ours(first) and is_sparse(first):
        if target is isinstance:
            return _is_instance(*args)
        if target in _AS_METHOD:
            return _method(_AS_METHOD[target], args, kwargs)
        if target in (np.shape, np.ndim):
            return _attribute(first, target.__name__)
    is_operator = package_of(target) == "_operator" or target in (abs, pow)
    return _operator(target, args) if is_operator and not kwargs else None


def _looks_into(target: Any, args: Sequence[Value]) -> bool:
    """As against a call that only stores the object, or reads a field of our own."""
    first = (args or [NONE])[0]
    if target in (getattr, setattr):
        name = str(args[1].value) if isinstance(args[1], Known) else ""
        return _is_modelled(first) and (name.endswith("__") or not name.endswith("_"))
    if target in (operator.getitem, operator.setitem, operator.delitem, isinstance, *_LOOKING):
        return _is_modelled(first) or isinstance(first, Array)
    if package_of(target) == "_operator":
        return target not in (operator.is_, operator.is_not, operator.contains)
    is_library = package_of(target) in ("numpy", "scipy", "math", "copy")
    is_other = isinstance(target, np.ufunc) or target in (call_method, abs, pow)
    return is_library or is_other or _is_method(target)


def _is_sparse_class(value: Value) -> Value:
    if _is_unknown(value):
        raise Unsupported(_UNSUPPORTED)
    return Known(is_sparse(value))


def _intercept(target: Any, args: Sequence[Value], kwargs: Keywords) -> Value | None:
    if solvers.is_superlu(type(owner := getattr(target, "__self__", None))):
        return _method("solve", [Known(owner), *args], kwargs)
    if target is sparse.issparse and len(args) == 1:
        (given,) = args
        if _is_modelled(given) or is_numeric(given) or is_sequence(given):
            return without_unions(args, lambda one: _is_sparse_class(*one))
    values, is_scipys = [*args, *kwargs.values()], _is_in_scipy(target) and not _is_method(target)
    if not (is_scipys or (any(map(_is_modelled, values)) and _looks_into(target, args))):
        return None

    def on_options(options: Sequence[Value]) -> Value:
        named = dict(zip(kwargs, options[len(args) :], strict=True))
        return current.stage.call(Known(target), options[: len(args)], named)

    if any(isinstance(value, Union) for value in values):
        return without_unions(values, on_options)
    result = (_function if is_scipys else _on_modelled)(target, args, kwargs)
    is_asking_class = target is isinstance
    if result is None and not is_asking_class and any(holds(x, _is_ours) for x in values):
        raise Unsupported(_UNSUPPORTED)
    return result


INTERCEPTORS.append(_intercept)
DIFFERENTIATED_NAMES.update(
    (f"scipy.sparse.{name}" for name in (*building.FUNCTIONS, *(x.__name__ for x in CLASSES))),
    (f"scipy.sparse.linalg.{name}" for name in (*solvers.FUNCTIONS, "factorized")),
)
