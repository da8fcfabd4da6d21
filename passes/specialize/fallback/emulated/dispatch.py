"""Sends an operation on a Series or a masked array to its model. See Note [Emulated objects]."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from anfir.calling.origins import package_of
from anfir.errors import Unsupported
from anfir.library.abstract.registry import LIBRARY_CLASSES, without_unions
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import (
    Array,
    Held,
    Known,
    Method,
    Number,
    Record,
    Union,
    Value,
    is_complex_value,
    is_numeric,
    is_record,
    python_type,
)
from anfir.library.python.classes import guarded_defining_class
from anfir.passes.specialize.fallback import protocols
from anfir.passes.specialize.fallback.emulated import masked, masked_functions, series
from anfir.passes.specialize.fallback.emulated.operands import (
    DECLINED,
    as_arrays,
    is_frame,
    models_of,
    registered,
    with_unpacked,
)
from anfir.passes.specialize.fallback.handing import holds_floats, is_code, is_plain_data, within
from anfir.passes.specialize.fallback.live import Emulated, is_always_real
from anfir.passes.specialize.fallback.operations import (
    ALL_OF_PYTHON,
    PURE,
    Manner,
    as_real_object,
    await_result,
    in_python,
)
from anfir.passes.specialize.state import Keywords, Specializer

Model = Callable[..., Value]  # takes the unpacked arguments

_CAUSE = "this operation on a Series or a masked array is not compiled"
_ON_THE_FIRST: tuple[object, ...] = (
    *(getattr, setattr, delattr, hasattr, vars, len, reversed, hash, int, float, complex, bool),
    *(round, operator.contains, operator.delitem, operator.truth, operator.not_, operator.index),
)
_IN_PLACE: dict[object, Any] = {
    getattr(operator, f"i{name}"): getattr(operator, f"__{name}__")
    for name in (*series.ARITHMETIC, "floordiv", "matmul", "and", "or", "xor", "lshift", "rshift")
}
_AS_METHOD: dict[object, str] = {
    **{f: f.__name__ for f in (np.sum, np.prod, np.mean, np.var, np.std, np.cumsum, np.clip)},
    **dict.fromkeys([np.min, np.amin], "min"),
    **dict.fromkeys([np.max, np.amax], "max"),
}
_FIELDS = [Known(x) for x in ("values_", "labels_", "column_", "mask_", "has_mask_", "fill_")]
_COMPUTING = ("numpy", "scipy", "math", "cmath", "statistics")
_CONVERTING_IN_SCIPY = ("logsumexp", "softmax", "log_softmax", "solve", "solve_triangular", "norm")
_OF_THE_ARRAY = ("shape", "ndim", "size", "dtype")
_IGNORING_MASKS = (np.asarray, np.array, np.where, np.shape, np.ndim, np.size, len)
_IGNORING_LABELS = (
    *(*_IGNORING_MASKS, np.dot, np.inner, np.outer, np.linalg.norm, np.zeros_like, np.ones_like),
    *(np.stack, np.vstack, np.hstack, np.column_stack, np.concatenate, np.diff, np.interp),
    *(np.nansum, np.nanmean, np.average, np.median, np.cov, np.corrcoef, np.polyval),
)
# Beside operators and reductions, these give no view of a masked array and write nothing to it.
_READING_MASKED = (
    *("hasattr", "bool", "int", "float", "round", "all", "any", "argmin", "argmax", "argsort"),
    *("count", "item", "tolist", "nonzero", "allclose", "isclose", "array_equal", "is_masked"),
)
_WRITING = (
    *("setitem", "delitem", "setattr", "delattr", "vars", "update", "pop", "insert", "pipe"),
    *("copyto", "put", "putmask", "place", "at", "shuffle"),
)


def on_emulated(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """The call, if it works on an emulated object, or is to make one."""
    is_making = specializer.derivative_order > 0 and masked_functions.is_maker(target)
    if not (is_making or specializer.facts.is_open or specializer.inputs.has_held):
        return None
    values = [*args, *kwargs.values()]
    parts = [part for value in values for part in within(value)]
    is_any_emulated = any(is_record(part, Emulated) for part in parts)
    if not (is_any_emulated or (specializer.derivative_order and any(map(holds_floats, values)))):
        return None
    found = set(filter(None, map(models_of, parts)))
    if is_making and not is_always_real(specializer, masked.Masked):
        specializer.require_fallback(_CAUSE)
        specializer.open_up()
        found.add(registered(masked))
    elif is_making or not (found and values and _looks_into(target, values)):
        return None
    if any(isinstance(value, Union) for value in values):
        each = functools.partial(_call_option, specializer, target)
        return without_unions(values, _with_keywords(each, kwargs))
    if target is getattr:
        return _attribute(specializer, *args)
    if any(isinstance(part, Held) and part.is_guess for part in parts):
        await_result(specializer)
    model = _model(found.pop(), target, args, kwargs) if len(found) == 1 and args else None
    if model is None:
        return _in_python(specializer, target, args, kwargs) if is_any_emulated else None

    def finished(results: Sequence[Value]) -> Value:
        (one,) = results
        if one == DECLINED:
            specializer.await_rare_case()  # it may have declined an operand's presumed dtype
            return _in_python(specializer, target, args, kwargs)
        is_boxed = is_record(one, Emulated) and is_always_real(specializer, python_type(one))
        return as_real_object(specializer, one) if is_boxed else one

    try:
        result = with_unpacked(values, _with_keywords(model, kwargs))
    except (Raises, Unsupported):
        specializer.await_rare_case()  # for the same reason
        raise
    return without_unions([result], finished)


def _call_option(specializer: Specializer, target: Any, /, *args: Value, **kwargs: Value) -> Value:
    """A refusal for the option that is held would send the emulated one to Python too."""
    if not (args and isinstance(args[0], Held) and _is_method(target, args[0])):
        return call(target, *args, **kwargs)
    if (modelled := on_emulated(specializer, target, args, kwargs)) is not None:
        return modelled
    specializer.await_rare_case()  # as where a loop that starts from it makes no trip
    return _in_python(specializer, target, args, kwargs)


def _with_keywords(function: Model, kwargs: Keywords) -> Callable[[Sequence[Value]], Value]:
    def spread(values: Sequence[Value]) -> Value:
        count = len(values) - len(kwargs)
        return function(*values[:count], **dict(zip(kwargs, values[count:], strict=True)))

    return spread


def _is_modelled(value: Value) -> bool:
    return any(map(models_of, value.options if isinstance(value, Union) else [value]))


def _real_class(value: Value) -> Any:
    return value.cls if isinstance(value, Held) else LIBRARY_CLASSES.get(python_type(value))


def _is_method(target: Any, owner: Value) -> bool:
    name = getattr(target, "__name__", "")
    return models_of(owner) is not None and getattr(_real_class(owner), name, None) is target


def _looks_into(target: Any, values: Sequence[Value]) -> bool:
    """As against a call that only stores the object, iterates over it or asks for its class."""
    first = values[0]
    if target in (getattr, setattr) and len(values) > 1 and values[1] in _FIELDS:
        return False
    if target in _ON_THE_FIRST:
        return any(is_record(x, Emulated) for x in getattr(first, "options", [first]))
    if target in (operator.getitem, operator.setitem):
        return isinstance(first, Array) or _is_modelled(first)
    if target in (operator.is_, operator.is_not):
        return False
    if package_of(target) == "_operator" or target in (abs, pow, divmod):
        return any(isinstance(x, Array | Number) or _is_modelled(x) for x in values)
    if isinstance(target, np.ufunc) or package_of(target) in _COMPUTING:
        return True
    is_routine = isinstance(target, FunctionType | MethodDescriptorType)
    owners = first.options if isinstance(first, Union) else [first]
    is_method = any(_is_method(target, owner) for owner in owners)
    return is_routine and (package_of(target) == "pandas" or is_method)


def _attribute(
    specializer: Specializer, owner: Any, attribute: Value, *default: Value
) -> Value | None:
    name = attribute.value if isinstance(attribute, Known) else None
    if default or not isinstance(name, str):
        return None
    cls = _real_class(owner)
    found = vars(guarded_defining_class(cls, name) or cls).get(name)
    if isinstance(found, FunctionType | MethodDescriptorType):
        return Record(Method, (Known(found), owner))
    if is_record(owner, series.Column, masked.Masked):
        models: Any = models_of(owner)
        if name in models.ATTRIBUTES:
            return call(models.ATTRIBUTES[name], owner)
        if name in _OF_THE_ARRAY:
            return call(getattr, as_arrays(owner, models), name)
        if models is series and name in ("index", "name"):
            labels = call(getattr, owner, "labels_")
            return in_python(specializer, getattr, [labels, attribute], {}, Manner(name, _CAUSE))
    return in_python(specializer, getattr, [owner, attribute], {}, Manner("getattr", _CAUSE))


def _is_operand(value: Value) -> bool:
    if isinstance(value, Held):
        return models_of(value) is not None
    is_real = is_numeric(value) and not is_complex_value(value)
    return is_real or is_record(value, series.Column, masked.Masked)


def _model(
    models: ModuleType, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Model | None:
    first, values = args[0], [*args, *kwargs.values()]
    parts = [part for value in values for part in within(value)]
    if "out" in kwargs or any(isinstance(x, Held) and not models_of(x) for x in parts):
        return None
    if _only_converts(models, target, args):
        return lambda *given, **named: call(
            target,
            *(as_arrays(x, models) for x in given),
            **{name: as_arrays(x, models) for name, x in named.items()},
        )
    is_method = _is_method(target, first) or (
        models is masked and masked_functions.calls_method(target)
    )
    name = target.__name__ if is_method else None
    if models is series and name in series.OPERATOR_METHODS:
        target, name = series.OPERATOR_METHODS[name], None
    frames = list(filter(is_frame, parts))
    if frames and not (target is operator.matmul and frames == [first]):
        return None
    if target is operator.getitem:
        return _subscript(first)
    if models is masked and (function := masked_functions.function_model(target)):
        is_taken = all(map(_is_operand, values)) and _takes(function, args, kwargs, 0)
        return functools.partial(call, function) if is_taken else None
    if models is masked and masked_functions.is_unary_operation(target):
        is_taken = len(values) == 1 and _is_operand(first) and isinstance(target.f, np.ufunc)
        if not is_taken:
            return None
        domain = masked.DOMAINS.get(target.f)
        return functools.partial(call, masked.unary_operation, target.f, domain)
    if name is not None or target in _AS_METHOD:
        return _method(models, name, target, args, kwargs)
    if kwargs or not all(map(_is_operand, args)):
        return None
    if target in _IN_PLACE:
        if is_numeric(first) and not isinstance(first, Array):
            target = _IN_PLACE[target]
        elif is_record(first, Emulated) and _IN_PLACE[target].__name__ in series.ARITHMETIC:
            return functools.partial(call, models.in_place, _IN_PLACE[target])
    target = operator.pow if target is pow else target
    is_ufunc = isinstance(target, np.ufunc)
    if is_ufunc and (target.signature or target.nout != 1 or not len(args) == target.nin <= 2):
        return None
    found = models.elementwise(target)
    return functools.partial(call, *found) if found and _takes(found[0], args, {}) else None


def _takes(model: Any, args: Sequence[Value], kwargs: Keywords, leading: int = 1) -> bool:
    try:
        inspect.signature(model).bind(*[None] * leading, *args, **kwargs)
    except TypeError:
        return False
    return True


def _only_converts(models: ModuleType, target: Any, args: Sequence[Value]) -> bool:
    """Whether NumPy does no more with the objects than take their arrays."""
    if target in (operator.getitem, operator.setitem):
        return isinstance(args[0], Array)
    if any(is_record(x, series.ByLabel, series.ByPosition) for x in args):
        return False
    if package_of(target) == "scipy" and models is series:
        return getattr(target, "__name__", "") in _CONVERTING_IN_SCIPY
    return target in (_IGNORING_LABELS if models is series else _IGNORING_MASKS)


def _subscript(owner: Value) -> Model:
    if models_of(owner) is masked:
        return lambda array, key: call(masked.get_item, array, as_arrays(key, masked))
    if is_record(owner, series.ByLabel):
        return functools.partial(call, series.get_by_label)
    is_by_position = is_record(owner, series.ByPosition)
    return functools.partial(call, series.get_by_position if is_by_position else series.get_item)


def _method(
    models: ModuleType, name: str | None, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Model | None:
    """`name` is None for a function of NumPy's that calls the method."""
    defaults: dict[str, Value] = {}
    if name is None:
        if not kwargs.keys() <= inspect.signature(target).parameters.keys():
            return None
        name = _AS_METHOD[target]
        defaults = {"ddof": Known(0)} if target in (np.var, np.std) else {}
    model, is_owner = models.METHODS.get(name), _is_operand(args[0]) and models_of(args[0])
    if not (model and is_owner and _takes(model, args, kwargs, 0)):
        return None
    return functools.partial(call, model, **defaults)


def _only_reads(target: Any, args: Sequence[Value], kwargs: Keywords) -> bool:
    """Whether copies of the emulated objects will do."""
    values, name = [*args, *kwargs.values()], getattr(target, "__name__", "")
    if target in _IN_PLACE or name in _WRITING or name.startswith("_"):
        return target in (*_IN_PLACE, operator.setitem) and not is_record(args[0], Emulated)
    if kwargs.keys() & {"out", "inplace", "copy"} or any(map(is_code, values)):
        return False
    if isinstance(target, np.ufunc):
        return len(args) <= target.nin
    if not any(is_record(x, masked.Masked) for value in values for x in within(value)):
        return True
    is_reduction = (target in _AS_METHOD or name in _AS_METHOD.values()) and len(args) <= 2
    return is_reduction or name in _READING_MASKED or package_of(target) in ("_operator", "math")


def _in_python(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value:
    only_reads = _only_reads(target, args, kwargs)
    is_pure = only_reads and all(map(is_plain_data, [*args, *kwargs.values()]))
    manner = Manner(
        cause=_CAUSE,
        presumed=protocols.RESULTS.get(target),
        is_used=not specializer.is_result_dropped,
        only_reads=only_reads,
        channel=PURE if is_pure else ALL_OF_PYTHON,
    )
    return in_python(specializer, target, args, kwargs, manner)
