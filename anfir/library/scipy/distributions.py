"""The distributions of `scipy.stats` as objects: frozen ones, and methods that SciPy computes."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import method_stand_in, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Method, Record, Value, dict_of, tuple_of
from anfir.library.numpy.long_tail import call_pure

_OF_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
_PURE = (*_OF_A_POINT, "interval", "mean", "median", "var", "std", "entropy")


class Frozen:
    """The form of `norm(0, 1)`: the family, then its positional and its named parameters."""


def is_family(found: Any) -> bool:
    stats = sys.modules.get("scipy.stats")
    if stats is None or not isinstance(found, stats.rv_continuous | stats.rv_discrete):
        return False
    return getattr(stats, found.name, None) is found


def family_of(found: Any) -> Any:
    """Of a frozen distribution, which holds a copy of its family. Otherwise None."""
    if type(found).__module__ != "scipy.stats._distn_infrastructure" or not hasattr(found, "kwds"):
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
    return call_pure(getattr(family, name.as_a(str)), args, kwargs)


rule(call_method)(call_method)


def method(owner: Value, name: str) -> Value | None:
    """A method of a family or of a frozen distribution, bound."""
    family = owner.items[0] if isinstance(owner, Record) and owner.form is Frozen else owner
    if not (isinstance(family, Known) and is_family(family.value)):
        return None
    if name not in _PURE or not hasattr(family.value, name):
        hint = "draw from a `np.random.Generator`" if name == "rvs" else ""
        raise Unsupported(f"`scipy.stats.{example(family).name}.{name}` is not supported", hint)
    return Record(Method, (Record(Method, (Known(call_method), Known(name))), owner))
