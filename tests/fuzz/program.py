"""A program with its inputs, and the file that holds both."""

import ast
import dataclasses
import math
import pprint
from typing import Any, NamedTuple

import numpy as np

# An extent is an expression in the size symbols, such as "n", "3" or "(m + 1)".
Shape = tuple[str, ...]
Sizes = dict[str, int]

HEADER = "import math\n\nimport numpy as np\nfrom scipy import special\n\nimport anfir\n\n\n"
_INPUTS = "\nINPUTS = "
_EDGE_FLOATS = [np.inf, -np.inf, np.nan, -0.0, 0.0, 1.0, -1.0, 0.5, 1e30, 1e-30]


def extents(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(max(0, eval(extent, {}, sizes)) for extent in shape)


class Parameter(NamedTuple):
    """layout: "C", "F", "permuted", "strided", "reversed" or "list"; for one number also "numpy"
    and "python"; or the name of an earlier parameter, to pass that array again."""

    name: str
    shape: Shape
    dtype: str
    layout: str
    has_edges: bool

    def value(self, sizes: Sizes, seed: int) -> Any:
        random = np.random.default_rng([seed, *self.name.encode()])
        shape, dtype = extents(self.shape, sizes), np.dtype(self.dtype)
        count = math.prod(shape)
        if dtype.kind == "f":
            flat, edges = random.normal(size=count).astype(dtype), _EDGE_FLOATS
        elif dtype.kind == "b":
            flat, edges = random.random(count) < 0.5, [True]
        else:
            flat = random.integers(-9 * (dtype.kind == "i"), 10, count).astype(dtype)
            edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 3, 0]
        if self.has_edges and count:
            flat[random.integers(count, size=3)] = random.choice(np.array(edges, dtype), 3)
        return self._laid_out(flat.reshape(shape))

    def _laid_out(self, array: np.ndarray) -> Any:
        match self.layout:
            case "python":
                return array.item()
            case "list":
                return array.tolist()
            case "numpy":
                return array[()]
            case "F":
                return array.copy("F")
            case "permuted":
                return np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0)
            case "strided":
                return np.repeat(array, 2, axis=-1)[..., ::2]
            case "reversed":
                return array[::-1].copy()[::-1]
        return array


@dataclasses.dataclass(frozen=True)
class Program:
    """`source` defines `f`, which is called once for each item of `calls`.

    is_smooth: `f` takes float64 and gives one number, so its derivatives are checked too.
    kind: a key of `kinds.KINDS`. All but "arrays" make their own inputs, and have no `parameters`.
    """

    source: str
    parameters: tuple[Parameter, ...]
    calls: tuple[Sizes, ...]
    seed: int
    is_smooth: bool
    kind: str = "arrays"

    def arguments(self, sizes: Sizes) -> list[Any]:
        values: dict[str, Any] = {}
        for parameter in self.parameters:
            alias = values.get(parameter.layout)
            values[parameter.name] = parameter.value(sizes, self.seed) if alias is None else alias
        return list(values.values())

    def text(self) -> str:
        inputs = {
            "parameters": [tuple(parameter) for parameter in self.parameters],
            "calls": self.calls,
            "seed": self.seed,
            "is_smooth": self.is_smooth,
            "kind": self.kind,
        }
        return f"{HEADER}{self.source}\n\n{_INPUTS}{pprint.pformat(inputs, sort_dicts=False)}\n"

    @classmethod
    def from_text(cls, text: str) -> "Program":
        code, _, literal = text.partition(_INPUTS)
        inputs = ast.literal_eval(literal)
        parameters = tuple(Parameter(*fields) for fields in inputs.pop("parameters"))
        return cls(code.rpartition(HEADER)[2].strip(), parameters, **inputs)
