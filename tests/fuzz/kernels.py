"""Statements aimed at the array optimiser: chains of reductions, and loops over elements."""

from fuzz.expressions import expression, position, tuple_of
from fuzz.program import Shape
from fuzz.scope import BOOL, FLOAT, Scope

Lines = list[str]
_FOLDS = ["sum", "sum", "mean", "mean", "max", "min", "var"]
_JOINS = ["{} - {}", "{} * np.cos({})", "{} / np.sqrt(np.square({}) + 1)", "np.tanh({} + {})"]
_AHEAD = ["np.exp(-abs({}))", "np.log(1 + abs({}))", "math.sin({})", "np.cos({})", "np.tanh({})"]
_AHEAD += ["math.exp(math.cos({}))", "np.log1p(abs({}))"]


def _partly_unit(s: Scope, shape: Shape) -> Shape:
    return tuple("1" if s.chance(0.12) else n for n in shape)


def _reduced_and_restored(s: Scope, x: str, rank: int) -> str:
    """It broadcasts against `x` again."""
    first = s.randrange(rank)
    axes = s.choice(
        [range(first, rank), range(first + 1), [first], sorted({first, s.randrange(rank)})]
    )
    call = f"{x}.{s.choice(_FOLDS)}(axis={tuple_of(list(axes))}"
    if s.chance(0.5):
        return f"{call}, keepdims=True)"
    if list(axes) == list(range(len(axes))):
        return f"{call})"
    return f"{call})[{', '.join('None' if k in axes else ':' for k in range(rank))}]"


def reduction_chain(s: Scope, depth: int) -> Lines:
    """Each link reduces an earlier array and spreads the result over another."""
    shape = s.shape(2) if s.chance(0.5) else tuple(s.extent() for _ in range(s.randint(2, 4)))
    shape, rank = _partly_unit(s, shape), len(shape)
    lines, names = [], []
    value = expression(s, shape, FLOAT, s.choice([0, 0, 1]))
    for _ in range(s.randint(2, 4)):
        names.append(s.declare(shape, FLOAT))
        lines.append(f"{names[-1]} = {value}")
        small = _reduced_and_restored(s, s.choice(names), rank)
        if s.chance(0.3):
            small = f"({small} * {_reduced_and_restored(s, s.choice(names), rank)})"
        value = s.choice(_JOINS).format(names[-1], small)
    if s.chance(0.25):
        return [*lines, f"{s.choice(names)}[...] = {value}"]
    kept = sorted(s.sample(range(rank), s.choice([rank, s.randrange(rank)])))
    if folded := [axis for axis in range(rank) if axis not in kept]:
        value = f"({value}).{s.choice(_FOLDS)}(axis={tuple_of(folded)})"
    return [*lines, f"{s.declare(tuple(shape[axis] for axis in kept), FLOAT)} = {value}"]


def stretching(s: Scope, depth: int) -> Lines:
    """Only run time knows whether an axis of the second operand has length 1."""
    shape = s.shape(1)
    axis = s.randrange(len(shape))
    end = f"1 if {expression(s, (), BOOL, 1)} else {shape[axis]}"
    left, right = (expression(s, shape, FLOAT, k) for k in (1, 0))
    part = f"{right}[{':, ' * axis}:({end})]"
    return [f"{s.declare(shape, FLOAT)} = {s.choice(_JOINS).format(left, part)}"]


def element_loop(s: Scope, depth: int) -> Lines:
    """Its functions can be computed ahead, even for trips that fail or never come."""
    n, i, total = s.extent(), s.fresh("i"), s.fresh("v")
    shapes = [s.choice([(n,), (n,), (n, s.extent()), (s.extent(), n)]) for _ in range(2)]
    arrays = [(s.fresh("v"), shape) for shape in shapes]
    lines = [f"{name} = {expression(s, shape, FLOAT, 0)}" for name, shape in arrays]
    limits, offsets = s.choice(
        [(n, [""]), (n, [""]), (f"1, {n}", ["", " - 1"]), (f"{n} - 1", ["", " + 1"])]
        + [(n, ["", " + 1"]), (n, [" + 1", " - 1"])] * (not s.is_smooth)
    )

    def element() -> str:
        name, shape = s.choice(arrays)
        indices = [position(s, extent) for extent in shape]
        indices[shape.index(n)] = i + s.choice(offsets)
        return f"{name}[{', '.join(indices)}]"

    def term() -> str:
        inner = s.choice(["{}", "{} * {}", "{} - {}", f"{{}} / ({i} + 1)"])
        return s.choice(_AHEAD).format(inner.format(element(), element()))

    out = s.declare((n,), FLOAT)
    changes = [f"{total} += {term()}", f"{total} = 0.5 * {total} + {term()} * {term()}"]
    changes += [f"{out}[{i}] = {term()}", f"{total} = max({total}, {term()})"]
    changes += [f"{element()} = {term()}"] * s.chance(0.3)
    for name, shape in [*arrays, (total, ())]:
        s.declare(shape, FLOAT, name)
    lines += [f"{total}, {out} = 0.0, np.zeros({n})", f"for {i} in range({limits}):"]
    return lines + [f"    {line}" for line in s.sample(changes, s.randint(1, 3))]
