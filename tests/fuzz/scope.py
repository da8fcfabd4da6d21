"""What the generator knows at one line of the program that it is writing."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fuzz.program import Parameter, Shape

SYMBOLS = ("n", "m", "k", "p")
FLOAT, INT, BOOL = "float", "int", "bool"
_DTYPES = {
    FLOAT: ["float64"] * 4 + ["float32"],
    INT: ["int64"] * 6 + ["int32", "int32", "int16", "uint8"],
    BOOL: ["bool"],
}


class Variable(NamedTuple):
    """`name` is anything that can be assigned to, such as `v1` or `box2.first`."""

    name: str
    shape: Shape
    kind: str
    can_rebind: bool = True


class Scope(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.is_smooth = self.chance(0.25)
        self.has_edges = not self.is_smooth and self.chance(0.25)
        self.only_dtype = "float64" if self.is_smooth else self.choice(["float64", "float32", None])
        self.extents = self.sample([*SYMBOLS, "n", "m", "2", "3", "4"], self.randint(2, 4))
        self.parameters: list[Parameter] = []
        self.arguments: list[Variable] = []
        self.locals: list[Variable] = []
        self.indices: list[tuple[str, str]] = []  # each enclosing loop's counter and extent
        self.work: set[tuple[Shape, Shape]] = set()  # the extents of loops, and of an array in them
        self.can_jump = self.in_function = False
        self._numbers = itertools.count()

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def first_of(self, options: dict[Callable[..., Any], float], *args: Any) -> Any:
        """The result of a weighted choice among the options that do not decline with None."""
        options = dict(options)
        while True:
            (option,) = self.choices(list(options), list(options.values()))
            if (result := option(self, *args)) is not None:
                return result
            del options[option]

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def extent(self) -> str:
        return "1" if self.chance(0.03) else self.choice(self.extents)

    def shape(self, least_rank: int = 0) -> Shape:
        known = [v.shape for v in self.variables() if len(v.shape) >= max(least_rank, 1)]
        if known and self.chance(0.6):
            return self.choice(known)
        (rank,) = self.choices(range(least_rank, 5), [3, 5, 8, 3, 1][least_rank:])
        return tuple(self.extent() for _ in range(rank))

    def kind(self) -> str:
        return FLOAT if self.is_smooth else self.choices([FLOAT, INT, BOOL], [12, 3, 1])[0]

    def variables(self) -> list[Variable]:
        return self.arguments + self.locals

    def recent(self, variables: list[Variable]) -> Variable:
        """Later variables are likelier, so that results feed further work."""
        return self.choices(variables, [(k + 1) ** 2 for k in range(len(variables))])[0]

    def note_work(self, shape: Shape) -> None:
        self.work.add((tuple(extent for _, extent in self.indices), shape))

    def note_slow_work(self, shape: Shape) -> None:
        """For an operation that the NumPy back end runs one element at a time."""
        self.note_work((*shape, "250"))

    def declare(self, shape: Shape, kind: str, name: str = "", can_rebind: bool = True) -> str:
        self.locals.append(Variable(name or self.fresh("v"), shape, kind, can_rebind))
        return self.locals[-1].name

    def add_parameter(self, shape: Shape, kind: str) -> str:
        dtype = (kind == FLOAT and self.only_dtype) or self.choice(_DTYPES[kind])
        twins = [p for p in self.parameters if (p.shape, p.dtype) == (shape, dtype)]
        twins = [p for p in twins if p.layout != "list"]
        if not shape:
            layout = self.choice(["python", "python", "numpy", "C"])
        elif twins and not self.is_smooth and self.chance(0.2):
            layout = self.choice(twins).name
        else:
            layout = self.choice(["C"] * 8 + ["F", "F", "permuted", "strided", "reversed"])
        name = self.fresh("a")
        has_edges = self.has_edges and self.chance(0.6)
        self.parameters.append(Parameter(name, shape, dtype, layout, has_edges))
        self.arguments.append(Variable(name, shape, kind))
        self.note_work(shape)
        return name

    @contextlib.contextmanager
    def block(self, index: tuple[str, str] | None = None, **flags: bool) -> Iterator[None]:
        """Names made inside are forgotten at the end, as the block may not have run."""
        saved = {name: getattr(self, name) for name in ("locals", "indices", *flags)}
        self.locals, self.indices = list(self.locals), self.indices + ([index] if index else [])
        vars(self).update(flags)
        yield
        vars(self).update(saved)
