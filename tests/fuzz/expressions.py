"""Random expressions of a given shape and kind.

Each production takes the scope, the shape, the kind and the depth left, and gives source text, or
None if it does not apply.
"""

import re

from fuzz.program import Shape
from fuzz.scope import BOOL, FLOAT, INT, Scope, Variable

COMPARISONS = ["<", "<", ">", ">", "<=", ">=", "==", "!="]
# Arguments are kept inside each function's domain.
_COMMON_FUNCTIONS = [
    *("(-{})", "np.abs({})", "np.tanh({})", "np.sin({})", "np.cos({})", "np.exp(-np.abs({}))"),
    *("np.sqrt(np.square({}) + 1)", "np.log(np.abs({}) + 0.5)", "({} ** 2)", "np.maximum({}, 0)"),
    *("(1 / (1 + np.exp(-{})))", "np.clip({}, -1, 1.5)"),
]
_RARE_FUNCTIONS = [
    *(f"np.{name}({{}})" for name in ("arctan", "arcsinh", "floor", "ceil", "trunc", "rint")),
    *(f"np.{name}(np.sin({{}}) / 2)" for name in ("arcsin", "arccos", "arctanh", "tan", "sinh")),
    *(f"np.{name}(np.cos({{}}))" for name in ("cosh", "expm1", "exp2")),
    *(f"np.{name}(np.abs({{}}) + 2)" for name in ("log1p", "log2", "log10", "arccosh", "cbrt")),
    *("np.sign({})", "({} ** 3)", "((np.abs({}) + 1) ** 0.7)", "np.ldexp({}, 2)", "({} * 1)"),
    *("(-(-{}))", "({} / 1)", "({} + 0)", "({} * 0)", "np.abs(np.abs({}))"),
]
_SPECIAL_FUNCTIONS = [
    *(f"special.{name}(np.sin({{}}) / 3 + 0.5)" for name in "erfinv erfcinv ndtri logit".split()),
    *(
        f"special.{name}(np.cos({{}}) + 2)"
        for name in "erfcx log_ndtr dawsn exp1 expi entr".split()
    ),
    *(f"special.{name}(np.cos({{}}) + 2)" for name in "j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e".split()),
    *(f"special.{name}(1.5, np.cos({{}}) + 2)" for name in "jv yv iv kv ive".split()),
    *(f"special.{name}(0.5, np.cos({{}}) + 2)" for name in "gammainc gammaincc".split()),
    *(f"special.{name}(np.cos({{}}) + 2, 0.5)" for name in "rel_entr kl_div".split()),
    *(f"special.{name}({{}})" for name in "erf erfc expit".split()),
]
_COMPLEX_DETOURS = [
    *("np.abs({} + 2j)", "np.angle(2 + 1j * np.sin({}))", "(1.5 * np.exp(1j * np.sin({})).imag)"),
    "(1.5 * np.conj({} - 0.5j).real)",
]
_ROUGH_FUNCTIONS = [
    *("np.exp({})", "np.log({})", "np.sqrt({})", "np.round({}, 1)", "np.frexp({})[0]"),
    *("np.float32({})", "np.float64({})", "np.nan_to_num({}, posinf=9.0, neginf=-9.0)"),
]
_SCALAR_FUNCTIONS = [
    *("float({})", "abs({})", "math.sin({})", "math.tanh({})", "math.erf({})", "math.erfc({})"),
    *("math.gamma(2 + math.sin({}))", "math.lgamma(3 + abs({}))", "math.sqrt(1 + abs({}))"),
    *("max({}, 0.25)", "min(0.75, {})", "round(float({}), 2)", "({} * 0.0)"),
]
_UNARY = {
    INT: ["(-{})", "abs({})", "(~{})", "(~~{})", "np.sign({})", "({} << 2)", "({} >> 1)"]
    + ["({} % 5)", "({} // 3)", "np.int32({})", "({} + 0)", "({} | 0)"],
    BOOL: ["np.logical_not({})", "({} & True)", "({} & False)", "({} | True)", "({} | False)"],
}
_EXTREMA = ["np.maximum({}, {})", "np.minimum({}, {})"]
_ARITHMETIC = ["({} + {})", "({} - {})", "({} * {})"] * 4 + _EXTREMA
_BITWISE = ["({} & {})", "({} | {})", "({} ^ {})"]
_BINARY = {
    FLOAT: [*_ARITHMETIC, "({} / (np.abs({}) + 1))", "({} / (2 + np.cos({})))"],
    INT: [*_ARITHMETIC, *_BITWISE, "({} // {})", "({} % {})"],
    BOOL: _BITWISE,
}
_ROUGH_BINARY = ["({} / {})"] * 4 + ["({} // {})", "({} % {})"]
_ROUGH_BINARY += [f"np.{f}({{}}, {{}})" for f in "hypot arctan2 copysign fmod logaddexp".split()]
_REDUCTIONS = {
    FLOAT: ["sum"] * 5 + ["mean", "mean", "mean", "max", "max", "max", "min", "min", "var"],
    INT: ["sum", "sum", "max", "min"],
    BOOL: ["any", "all"],
}
# Functions of one array along one axis, which use it more than once.
_NORMALISERS = [
    "({x} - {x}.mean({axis}, keepdims=True)) / np.sqrt({x}.var({axis}, keepdims=True) + 0.1)",
    "np.exp({x} - {x}.max({axis}, keepdims=True))",
    "np.exp(np.sin({x})) / np.exp(np.sin({x})).sum({axis}, keepdims=True)",
    "{x} / np.sqrt(({x} * {x}).sum({axis}, keepdims=True) + 1)",
    "{x} - np.expand_dims({x}.min({axis}), {axis})",
    "np.where({x} == {x}.max({axis}, keepdims=True), {x}, 0.5)",
]


def expression(s: Scope, shape: Shape, kind: str, depth: int = 2) -> str:
    s.note_work(shape)
    if depth <= 0:
        return s.first_of({_variable: 30, _parameter: 1, _constant: 1}, shape, kind, 0)
    return s.first_of(_PRODUCTIONS, shape, kind, depth - s.choice([1, 1, 2]))


def operand(s: Scope, shape: Shape, kind: str, depth: int = 1) -> str:
    """An expression that broadcasts to the shape."""
    if s.chance(0.2):
        return literal(s, kind)
    if s.chance(0.5):
        shape = tuple(n if s.chance(0.6) else "1" for n in shape[s.choice([0, 0, 0, 1, 1, 4]) :])
    return expression(s, shape, kind, depth)


def condition(s: Scope) -> str:
    test = expression(s, (), BOOL, 1)
    if s.indices and s.chance(0.4):
        return f"{s.choice(s.indices)[0]} {s.choice(['% 2 == 0', '> 1', '== 1', '< 2'])}"
    if s.chance(0.2):
        return f"{test} {s.choice(['and', 'or', 'and not'])} {expression(s, (), BOOL, 1)}"
    return test


def literal(s: Scope, kind: str) -> str:
    if kind == BOOL:
        return s.choice(["True", "False"])
    if kind == INT:
        is_big = s.has_edges and s.chance(0.2)
        return s.choice(["2147483647", "4611686018427387904"] if is_big else "012357")
    if s.has_edges and s.chance(0.3):
        return s.choice(["np.inf", "(-np.inf)", "np.nan", "(-0.0)", "0.0"])
    return s.choice(["0.5", "2.0", "(-1.5)", "0.1", "1.0", "3.25"])


def position(s: Scope, extent: str) -> str:
    """An index that is in range unless the axis is empty."""
    counters = [name for name, limit in s.indices if limit == extent]
    if counters and s.chance(0.9):
        return s.choice(["{}"] * 5 + ["{} - 1", "-1 - {}", "{} // 2"]).format(s.choice(counters))
    return s.choice(["0", "-1", f"{extent} // 2"])


def tuple_of(items: Shape | list[str] | list[int]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def _subscript(axis: int, index: str) -> str:
    return f"[{':, ' * axis}{index}]"


def _replaced(shape: Shape, axis: int, *extents: str) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _reduced(s: Scope, text: str, kind: str, axes: list[int], rank: int, keeps: bool) -> str:
    name = s.choice(_REDUCTIONS[kind])
    axes = [axis - rank if s.chance(0.3) else axis for axis in axes]
    options = [f"axis={axes[0] if len(axes) == 1 else tuple_of(axes)}"] * (len(axes) < rank)
    options += ["keepdims=True"] * keeps
    if s.chance(0.3):
        return f"np.{name}({', '.join([text, *options])})"
    return f"{text}.{name}({', '.join(options)})"


def _fitted(s: Scope, variable: Variable, shape: Shape) -> str:
    """Reduces or indexes the axes that the shape lacks, and arranges the others."""
    text, rank, spare = variable.name, len(variable.shape), list(range(len(variable.shape)))
    if variable.shape == shape and (len(set(shape)) == rank or s.chance(0.7)):
        return text
    kept = []
    for extent in (n for n in shape if n != "1"):
        kept.append(s.choice([axis for axis in spare if variable.shape[axis] == extent]))
        spare.remove(kept[-1])
    if spare:
        is_looped = any(variable.shape[a] == limit for a in spare for _, limit in s.indices)
        if s.chance(0.85 if is_looped else 0.15):
            items = [position(s, n) if a in spare else ":" for a, n in enumerate(variable.shape)]
            text += f"[{', '.join(items)}]"
        else:
            s.note_work(variable.shape)
            keeps = shape == tuple("1" if a in spare else n for a, n in enumerate(variable.shape))
            text = _reduced(s, text, variable.kind, spare, rank, keeps)
            if keeps:
                return text
    order = [sorted(kept).index(axis) for axis in kept]
    if order != sorted(order):
        text += ".T" if order == sorted(order, reverse=True) else f".transpose{tuple_of(order)}"
    if "1" in shape and not kept:
        return f"np.reshape({text}, {tuple_of(shape)})"
    if "1" in shape:
        text += f"[{', '.join('None' if n == '1' else ':' for n in shape)}]"
    return text


def _variable(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    fitting = [
        v
        for v in s.variables()
        if v.kind == kind and all(v.shape.count(n) >= shape.count(n) for n in shape if n != "1")
    ]
    exact = [v for v in fitting if v.shape == shape]
    if not fitting:
        return None
    return _fitted(s, s.recent(exact if exact and s.chance(0.6) else fitting), shape)


def _parameter(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind != FLOAT and (s.is_smooth or (kind == BOOL and s.chance(0.7))):
        return None
    return s.add_parameter(shape, kind)


def _constant(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind == BOOL:
        return f"({expression(s, shape, FLOAT, 0)} > {literal(s, FLOAT)})"
    if kind == FLOAT and s.chance(0.7):
        return None
    if not shape:
        counts = [*s.extents, *(name for name, _ in s.indices)] if kind == INT else []
        return s.choice([f"({literal(s, kind)})", *counts])
    ramp = f"np.arange({' * '.join(shape)})" + f".reshape{tuple_of(shape)}" * (len(shape) > 1)
    options = [f"np.full({tuple_of(shape)}, {literal(s, kind)})"]
    options += [f"np.{s.choice(['ones', 'zeros'])}({tuple_of(shape)}, {kind})"]
    options += [ramp if kind == INT else f"({ramp} * 0.01)"] * 2
    options += [f"np.eye{tuple_of(shape)}"] * (len(shape) == 2 and kind == FLOAT)
    return s.choice(options)


def _unary(s: Scope, shape: Shape, kind: str, depth: int) -> str:
    tables, weights = zip(
        (_COMMON_FUNCTIONS, 6),
        (_RARE_FUNCTIONS, 3),
        (_SPECIAL_FUNCTIONS, 1),
        (_COMPLEX_DETOURS, 0.4 * (not s.has_edges)),
        (_ROUGH_FUNCTIONS, 2 * (not s.is_smooth)),
        (_SCALAR_FUNCTIONS, 6 * (not shape)),
        strict=True,
    )
    forms = _UNARY.get(kind) or s.choices(tables, weights)[0]
    return s.choice(forms).format(expression(s, shape, kind, depth))


def _operands(s: Scope, shape: Shape, kind: str, depth: int) -> list[str]:
    """Two that broadcast to exactly the shape."""
    if len(shape) > 1 and s.chance(0.25):
        first, second = s.sample(range(len(shape)), 2)
        return [expression(s, _replaced(shape, a, "1"), kind, depth) for a in (first, second)]
    other = INT if kind == FLOAT and s.chance(0.07) else kind
    return s.sample([expression(s, shape, kind, depth), operand(s, shape, other, depth)], 2)


def _binary(s: Scope, shape: Shape, kind: str, depth: int) -> str:
    if kind == BOOL and s.chance(0.8):
        left, right = _operands(s, shape, s.choice([FLOAT, FLOAT, INT]), depth)
        return f"({left} {s.choice(COMPARISONS)} {right})"
    is_rough = kind == FLOAT and not s.is_smooth and s.chance(0.15)
    form = s.choice(_ROUGH_BINARY if is_rough else _BINARY[kind])
    return form.format(*_operands(s, shape, kind, depth))


def _conversion(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind == BOOL:
        test = s.choice(["isnan", "isinf", "isfinite", "signbit"])
        return f"np.{test}({expression(s, shape, FLOAT, depth)})"
    if kind == FLOAT and s.chance(0.5):
        return f"({expression(s, shape, INT, depth)} / {s.choice(['4', *s.extents])})"
    if kind == INT and s.chance(0.4):
        axis = s.randint(0, len(shape))
        source = expression(s, (*shape[:axis], s.extent(), *shape[axis:]), FLOAT, depth)
        return f"np.{s.choice(['argmax', 'argmin'])}({source}, axis={axis})"
    source = expression(s, shape, s.choice([BOOL, INT]), depth)
    return f"{source}.astype({kind})" if shape else f"{kind}({source})"


def _choice(s: Scope, shape: Shape, kind: str, depth: int) -> str:
    if s.chance(0.25 if shape else 0.8):
        first, second = (expression(s, shape, kind, depth) for _ in range(2))
        return f"({first} if {condition(s)} else {second})"
    first, second = _operands(s, shape, kind, depth)
    return f"np.where({operand(s, shape, BOOL, 1)}, {first}, {second})"


def _reduction(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    units = [axis for axis, n in enumerate(shape) if n == "1"]
    if units and s.chance(0.7):
        source, axes = tuple(s.extent() if n == "1" else n for n in shape), units
    elif len(shape) < 4:
        rank = min(4, len(shape) + s.choice([1, 1, 1, 2, 2, 3]))
        axes, rest = sorted(s.sample(range(rank), rank - len(shape))), iter(shape)
        source = tuple(s.extent() if axis in axes else next(rest) for axis in range(rank))
    else:
        return None
    text = expression(s, source, kind, depth + s.chance(0.4))
    return _reduced(s, text, kind, axes, len(source), len(source) == len(shape))


def _normalised(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    names = [v for v in s.variables() if (v.shape, v.kind) == (shape, FLOAT)]
    if kind != FLOAT or not shape or not names:
        return None
    axis = s.randrange(-1, len(shape))
    return f"({s.choice(_NORMALISERS).format(x=s.recent(names).name, axis=axis)})"


def _permuted(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if len(shape) < 2:
        return None
    order = s.sample(range(len(shape)), len(shape))
    source = tuple(shape[order.index(axis)] for axis in range(len(shape)))
    return f"{expression(s, source, kind, depth)}.transpose{tuple_of(order)}"


def _reshaped(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if not shape:
        return None
    axis = s.randrange(len(shape))
    if s.chance(0.3) and len(shape) < 4:
        source = (*shape[:axis], "1", *shape[axis:])
        return f"np.squeeze({expression(s, source, kind, depth)}, {axis})"
    merged = (*shape[:axis], f"({' * '.join(shape[axis:])})") if shape[axis + 1 :] else shape
    source = s.choice([merged, tuple(s.sample(shape, len(shape)))])
    target = _replaced(shape, axis, "-1") if s.chance(0.3) else shape
    return f"{expression(s, source, kind, depth)}.reshape{tuple_of(target)}"


def _sliced(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if not shape:
        return None
    axis = s.randrange(len(shape))
    n = shape[axis]
    extent, index = s.choice(
        [
            *((n, "::-1"), (n, "::-1"), (f"({n} + 1)", "1:"), (f"({n} + 1)", ":-1")),
            *((f"(2 * {n})", "::2"), (f"({n} + 2)", "1:-1"), (n, f"np.arange({n}) // 2")),
        ]
    )
    if "arange" in index:
        s.note_slow_work(shape)
    return expression(s, _replaced(shape, axis, extent), kind, depth) + _subscript(axis, index)


def _windowed(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if not shape or len(shape) > 3 or kind == BOOL:
        return None
    axis, width = s.randrange(len(shape)), s.choice([2, 3, 9])
    s.note_slow_work((*shape, str(width)))
    source = expression(s, _replaced(shape, axis, f"({shape[axis]} + {width - 1})"), kind, depth)
    view = f"np.lib.stride_tricks.sliding_window_view({source}, {width}, {axis})"
    return s.choice([f"{view}.sum(-1)", f"{view}.max(-1)", f"({view} * 2)[..., 1]"])


def _along_axis(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if not shape or kind == BOOL:
        return None
    forms = ["np.cumsum({}, axis={})", "np.sort({}, axis={})", "np.roll({}, 1, axis={})"]
    forms += ["np.flip({}, {})", "{}.copy()", "np.asfortranarray({})", "np.ascontiguousarray({})"]
    forms += ["np.argsort({}, axis={}, kind='stable')"] * (kind == INT)
    forms += ["np.triu({})", "np.tril({}, -1)"] * (len(shape) > 1)
    if kind == FLOAT and not s.has_edges:
        forms += ["np.cumprod(np.cos({}), axis={})", "np.fft.fft({}, axis={}).real.copy()"]
    if "np.cum" in (form := s.choice(forms)):
        s.note_slow_work(shape)
    return form.format(expression(s, shape, kind, depth), s.randrange(len(shape)))


def _assembled(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    axes = [axis for axis, n in enumerate(shape) if re.fullmatch("[1-4]", n)]
    if not axes:
        return None
    axis = s.choice(axes)
    parts = [expression(s, _replaced(shape, axis), kind, depth) for _ in range(int(shape[axis]))]
    items = f"[{', '.join(parts)}]"
    return f"np.array({items})" if axis == 0 and s.chance(0.8) else f"np.stack({items}, {axis})"


def _concatenated(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if not shape:
        return None
    axis = s.randrange(len(shape))
    head, tail = (expression(s, shape, kind, depth) + _subscript(axis, i) for i in (":1", "1:"))
    return f"np.concatenate([{tail}, {head}], axis={axis})"


def _product(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind == BOOL or (kind == INT and s.chance(0.7)):
        return None
    inner = s.extent()
    if not shape:
        shapes = (inner,), (inner,)
    elif len(shape) == 1 or s.chance(0.15):
        shapes = s.choice(
            [((*shape, inner), (inner,)), ((inner,), (*shape[:-1], inner, shape[-1]))]
        )
    else:
        stacks = s.sample([shape[:-2], s.choice([(), shape[:-2]])], 2)
        shapes = (*stacks[0], shape[-2], inner), (*stacks[1], inner, shape[-1])
    if max(map(len, shapes)) > 4:
        return None
    left, right = (expression(s, part, kind, depth) for part in shapes)
    is_dot = max(map(len, shapes)) < 3 and s.chance(0.2)
    product = f"np.dot({left}, {right})" if is_dot else f"({left} @ {right})"
    return f"({product} + {expression(s, shape, kind, 0)})" if s.chance(0.25) else product


def _linear_algebra(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind != FLOAT or len(shape) > 3:
        return None
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    if not is_square and len(shape) in (1, 2) and s.chance(0.7):
        matrix = _dominant(s, (shape[0], shape[0]), depth)
        return f"np.linalg.solve({matrix}, {expression(s, shape, kind, depth)})"
    if is_square and s.chance(0.5):
        return f"np.linalg.inv({_dominant(s, shape, depth)})"
    if is_square:
        matrix = _dominant(s, shape, depth)
        return f"np.linalg.cholesky((lambda a: a @ np.swapaxes(a, -1, -2))({matrix}))"
    if len(shape) == 3:
        return None
    n = s.choice(["2", "3", s.extent()])
    return f"np.linalg.det({_dominant(s, (*shape, n, n), depth)})"


def decomposed(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if kind != FLOAT or s.has_edges or len(shape) not in (1, 2) or shape[0] != shape[-1]:
        return None
    # A rising diagonal keeps the eigenvalues apart, which their derivatives need.
    matrix = f"({_dominant(s, (shape[0], shape[0]), depth)} + 2 * np.diag(np.arange({shape[0]})))"
    vectors = ["np.linalg.eigvalsh({})", "np.linalg.svd({})[1]"]
    matrices = ["np.linalg.pinv({})", "np.abs(np.linalg.qr({})[0])", "np.linalg.eigh({})[1] ** 2"]
    return f"({s.choice(matrices if len(shape) == 2 else vectors).format(matrix)}).copy()"


def _dominant(s: Scope, shape: Shape, depth: int) -> str:
    """Diagonally dominant, and so well conditioned."""
    n = shape[-1]
    s.note_slow_work((*shape, n))
    return f"(np.sin({expression(s, shape, FLOAT, depth)}) / (2 * {n} + 1) + np.eye({n}))"


def _masked_total(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    if shape or kind == BOOL:
        return None
    source = s.shape(1)
    s.note_slow_work(source)
    return f"{expression(s, source, kind, depth)}[{expression(s, source, BOOL, 1)}].sum()"


def _called(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    """A lambda, called directly or through a transform that keeps its value."""
    is_mapped = bool(shape) and kind == FLOAT and s.chance(0.5)
    inner, argument = shape[is_mapped:], expression(s, shape, kind, 0)
    with s.block(("0", shape[0]) if is_mapped else None):
        name = s.declare(inner, kind)
        function = f"(lambda {name}: {name} * {operand(s, inner, kind, depth + 1)})"
    if is_mapped:
        forms = ["anfir.vmap({})({}).copy()", "np.array([{}(row) for row in {}])"]
        forms += ["anfir.shard(anfir.vmap({}), parts=2)({}).copy()"]
        return s.choice(forms).format(function, argument)
    if kind == FLOAT and not s.is_smooth and s.chance(0.3):
        return f"anfir.stop_gradient({function}({argument}))"
    return f"{'anfir.checkpoint' * (s.is_smooth and kind == FLOAT)}{function}({argument})"


def _marked(s: Scope, shape: Shape, kind: str, depth: int) -> str | None:
    """Calls that tell reverse mode what to do."""
    if not s.is_smooth or kind != FLOAT:
        return None
    x = expression(s, shape, kind, depth)
    if shape and s.chance(0.5):
        return f"anfir.grad_into({x} * 1.5, np.zeros({tuple_of(shape)}))"
    return f"wave({x})"


_PRODUCTIONS = {
    _marked: 1.5,
    _binary: 34,
    _unary: 14,
    _reduction: 12,
    _product: 8,
    _assembled: 6,
    _normalised: 6,
    _choice: 5,
    _permuted: 4,
    _reshaped: 4,
    _sliced: 3,
    _variable: 3,
    _conversion: 2,
    _along_axis: 2,
    _windowed: 0.5,
    _linear_algebra: 1.5,
    decomposed: 0.7,
    _masked_total: 1,
    _called: 1,
    _concatenated: 0.7,
}
