"""The distributions of `scipy.stats` as objects: frozen ones, and methods that SciPy computes."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import DEFINITIONS, method_stand_in, rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Known, Method, Record, Value, dict_of, is_record, tuple_of
from anfir.library.numpy.long_tail import call_pure

_OF_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
_PURE = (*_OF_A_POINT, "interval", "mean", "median", "var", "std", "entropy", "stats")
_INFRASTRUCTURE = "scipy.stats._distn_infrastructure"
_DENSITIES = "_pdf", "_logpdf", "_pmf", "_logpmf"
# The folder `stats/` fills these, once the program has imported `scipy.stats`.
TWINS: list[Callable[..., Value | None]] = []
FORMULAS: dict[tuple[str, str], Callable[..., Any]] = {}  # by family and private method


class Frozen:
    """The form of `norm(0, 1)`: the family, then its positional and its named parameters."""

    @staticmethod
    def rebuild(family: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        return family(*args, **named)


def is_family(found: Any) -> bool:
    stats = sys.modules.get("scipy.stats")
    if stats is None or not isinstance(found, stats.rv_continuous | stats.rv_discrete):
        return False
    return getattr(stats, found.name, None) is found


def family_of(found: Any) -> Any:
    """Of a frozen distribution, which holds a copy of its family. Otherwise None."""
    if type(found).__module__ != _INFRASTRUCTURE or not hasattr(found, "kwds"):
        return None
    family = getattr(sys.modules["scipy.stats"], found.dist.name, None)
    return family if type(family) is type(found.dist) else None


def freeze(family: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    ask(family.support, *(1 for _ in args), **dict.fromkeys(kwargs, 1))  # the names must fit
    named = dict_of(kwargs)
    return Record(Frozen, (Known(family), tuple_of(args), named))


def thawed(
    owner: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> tuple[Any, Sequence[Value], Mapping[str, Value]]:
    """The family, and the arguments for its own method: a frozen distribution adds parameters."""
    if not isinstance(owner, Record):
        return example(owner), args, kwargs
    family, leading, named = owner.items
    assert isinstance(leading, Record) and isinstance(named, Record)
    parameters = named.by_name
    return example(family), (*args, *leading.items), {**parameters, **kwargs}


def call_method(name: Known, owner: Value, /, *given: Value, **named: Value) -> Value:
    family, args, kwargs = thawed(owner, given, named)
    if (compiled := method_stand_in(family, name.as_a(str))) is not None:
        return call(compiled, *args, **kwargs)
    for twin in TWINS if current.stage.derivative_order else ():
        if (found := twin(family, name.as_a(str), args, kwargs)) is not None:
            return found
    return call_pure(getattr(family, name.as_a(str)), args, kwargs)


rule(call_method)(call_method)


def as_call_of_method(target: Any, args: Sequence[Value]) -> list[Value] | None:
    """The arguments for `call_method`, if this is a method that was looked up beforehand."""
    if (name := getattr(target, "__name__", None)) not in _PURE:
        return None
    if inspect.ismethod(target) and is_family(target.__self__):
        return [Known(name), Known(target.__self__), *args]
    is_of_frozen = getattr(target, "__module__", "") == _INFRASTRUCTURE and bool(args)
    return [Known(name), *args] if is_of_frozen and is_record(args[0], Frozen) else None


def _private(family: Any, name: str, args: Sequence[Value]) -> tuple[Any, Sequence[Value]]:
    """What is compiled for a private method, and its arguments."""
    if name in _DENSITIES and (compiled := method_stand_in(family, name[1:])) is not None:
        return compiled, args
    own = FORMULAS.get((family.name, name)) or inspect.getattr_static(type(family), name, None)
    if not inspect.isfunction(own):
        raise Unsupported(f"`scipy.stats.{family.name}.{name}` is not supported")
    return own, [Known(family), *args]


def private_method(family: Any, name: str, args: Sequence[Value]) -> Value | None:
    """Its call, or None if that cannot be compiled. See Note [Twins of distributions]."""
    if not hasattr(type(family), name):
        return None
    return current.stage.call_scipys_source(*_private(family, name, args))


def _call_private(name: Known, family: Known, /, *args: Value, **kwargs: Value) -> Value:
    function, given = _private(family.value, name.as_a(str), args)
    return call(function, *given, **kwargs)


rule(_call_private)(_call_private)


def method(owner: Value, name: str) -> Value | None:
    """A method of a family or of a frozen distribution, bound."""
    family = owner.items[0] if isinstance(owner, Record) and owner.form is Frozen else owner
    if isinstance(family, Known) and type(family.value).__module__ == "scipy.stats._multivariate":
        found = getattr(family.value, name, None)
        return (
            Known(DEFINITIONS[found]) if inspect.ismethod(found) and found in DEFINITIONS else None
        )
    if not (isinstance(family, Known) and is_family(family.value)):
        return None
    if current.stage.is_in_scipys_source and name in ("a", "b"):
        return Known(float(getattr(family.value, name)))
    if current.stage.is_in_scipys_source and name.startswith("_"):
        return Record(Method, (Record(Method, (Known(_call_private), Known(name))), family))
    if name not in _PURE or not hasattr(family.value, name):
        hint = "draw from a `np.random.Generator`" if name == "rvs" else ""
        raise Unsupported(f"`scipy.stats.{example(family).name}.{name}` is not supported", hint)
    return Record(Method, (Record(Method, (Known(call_method), Known(name))), owner))


def method_name(record: Record) -> Value | None:
    """Its name, if it is a bound method of a distribution."""
    inner = record.items[0] if record.form is Method else None
    if isinstance(inner, Record) and inner.form is Method and inner.items[0] == Known(call_method):
        return inner.items[1]
    return None
