"""A program that Python enters: it fetches the inputs, and makes objects of the results."""

import abc
from collections.abc import Callable, Collection, Sequence
from typing import Any

from anfir.calling.interface import Interface
from anfir.calling.mapped_files import require_one_mapping_each
from anfir.calling.sources import Arguments
from anfir.ops import layouts
from anfir.ops.boxing import assemble
from anfir.ops.effects import PUBLISHED


class Program(abc.ABC):
    @abc.abstractmethod
    def evaluate(
        self, inputs: Sequence[Any], handled: Collection[type[BaseException]] = ()
    ) -> tuple[Any, ...]:
        """From the graph's arguments to its results."""

    def entered_by(self, interface: Interface) -> Callable[..., Any]:
        return lambda *arguments: self.call(interface, arguments)

    def call(self, interface: Interface, arguments: Arguments) -> Any:
        """The interface must accept the arguments."""
        inputs, outline = interface.values(arguments), interface.outline
        if outline.written:
            arrays = (inputs[k] for k in outline.arrays)
            require_one_mapping_each(interface.path, len(outline.written), *arrays)
        if interface.changes is None:
            return assemble(interface.result, *self.evaluate(inputs, interface.handled))
        published: list[Any] = []
        token = PUBLISHED.set(published)
        try:
            leaves = self.evaluate(inputs, interface.handled)
        except BaseException:
            if published:
                assemble(interface.changes, *published)
            raise
        finally:
            PUBLISHED.reset(token)
        return assemble(layouts.Then(interface.changes, interface.result), *published, *leaves)
