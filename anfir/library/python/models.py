"""What the methods of models cannot say in plain Python. See Note [Models]."""

from typing import Any

from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Record, Value


def another(instance: Any, *fields: Any) -> Any:
    """An instance of the same model. In compiled code `type` would give the real class."""
    return type(instance)(*fields)


@rule(another, takes_unions=True)
def _another(instance: Record, *fields: Value) -> Value:
    return call(instance.form, *fields)
