"""What `compile` and the transforms mean when compiled code calls them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import attrs

from anfir import ops
from anfir.api import transforms
from anfir.api.compile import compile
from anfir.calling.transforms import Transformed
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import RULES, Rule, rule
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Record, Value, is_record


@rule(compile)
def _inner_compile(
    fn: Value, *, backend: Value | None = None, strict: Value | None = None
) -> Value:
    return fn


@attrs.frozen
class _FunctionValue(transforms.InCompiledCode):
    value: Value

    def transformed(self, *layers: object) -> Value:
        value = self.value
        for options in layers:
            value = Record(Transformed, (value,), options, home=ops.current_builder().graph)
        return value


def _constant(value: Value, name: str) -> Any:
    if isinstance(value, Record) and is_record(value, tuple, list, dict):
        parts = [_constant(item, name) for item in value.items]
        return dict(zip(value.keys, parts, strict=True)) if value.form is dict else parts
    return known(value, f"`{name}`")


def _rule_of(transform: Callable[..., Any]) -> Rule:
    """The public function itself runs at compile time, on the value of `fn`."""

    @functools.wraps(transform)
    def build(*args: Value, **kwargs: Value) -> Value:
        given = inspect.signature(transform).bind(*args, **kwargs).arguments
        options = {name: _constant(x, name) for name, x in given.items() if name != "fn"}
        return cast("Value", ask(transform, _FunctionValue(given["fn"]), **options))

    return Rule(build, takes_unions=False)


RULES.update((transform, _rule_of(transform)) for transform in transforms.TRANSFORMS)
