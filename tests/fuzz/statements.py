"""Random statements. Each production gives lines of source, or None if it does not apply.

Every loop and recursion counts towards a fixed limit, so every program ends.
"""

from fuzz.expressions import condition, decomposed, expression, literal, operand, position, tuple_of
from fuzz.kernels import Lines, element_loop, reduction_chain, stretching
from fuzz.program import Parameter, Shape
from fuzz.scope import BOOL, FLOAT, INT, Scope, Variable

_UPDATES = {FLOAT: ["+=", "+=", "-=", "*="], INT: ["+=", "-=", "*=", "^="], BOOL: ["|=", "&="]}


def statement(s: Scope, depth: int) -> Lines:
    return s.first_of(_SIMPLE | _COMPOUND if depth > 0 else _SIMPLE, depth - 1)


def indented(lines: Lines) -> Lines:
    return [f"    {line}" for line in lines]


def _body(s: Scope, depth: int) -> Lines:
    """It ends with a change, as a block that only makes names is dead code."""
    with s.block():
        lines = statement(s, depth) if s.chance(0.6) else []
        return indented(lines + s.first_of(_CHANGES, depth))


def _outer(s: Scope, *, least_rank: int = 0, to_rebind: bool = False) -> Variable | None:
    if to_rebind and s.in_function:
        return None
    fitting = [
        v for v in s.variables() if len(v.shape) >= least_rank and (v.can_rebind or not to_rebind)
    ]
    return s.recent(fitting) if fitting else None


def _view(s: Scope, variable: Variable) -> tuple[str, Shape]:
    items, shape = [], []
    for n in variable.shape:
        if s.chance(0.8 if any(limit == n for _, limit in s.indices) else 0.2):
            items.append(position(s, n))
            continue
        item, extent = s.choices(
            [(":", n), ("::-1", n), ("1:", f"({n} - 1)"), ("::2", f"(({n} + 1) // 2)")],
            [8, 1, n != "1", 0.5],
        )[0]
        items.append(item)
        shape.append(extent)
    return f"{variable.name}[{', '.join(items)}]", tuple(shape)


def assignment(s: Scope, depth: int = 0) -> Lines:
    shape, kind = s.shape(), s.kind()
    value = expression(s, shape, kind, s.choice([1, 2, 2, 3]))
    return [f"{s.declare(shape, kind)} = {value}"]


def _softmax(s: Scope, depth: int) -> Lines:
    shape = s.shape(1)
    axis, scores = s.randrange(-1, len(shape)), expression(s, shape, FLOAT, 1)
    x, e, y = (s.declare(shape, FLOAT) for _ in range(3))
    return [
        f"{x} = {scores}",
        f"{e} = np.exp({x} - {x}.max(axis={axis}, keepdims=True))",
        f"{y} = {e} / {e}.sum(axis={axis}, keepdims=True)",
    ]


def _pairwise(s: Scope, depth: int) -> Lines:
    n, m, width = s.extent(), s.extent(), s.extent()
    left, right = (expression(s, (rows, width), FLOAT, 0) for rows in (n, m))
    s.note_work((n, m, width))
    apart, distance = s.declare((n, m, width), FLOAT), s.declare((n, m), FLOAT)
    pull = s.declare((n, width), FLOAT)
    return [
        f"{apart} = {left}[:, None, :] - {right}[None, :, :]",
        f"{distance} = np.sqrt(({apart} ** 2).sum(axis=-1) + 0.1)",
        f"{pull} = ({apart} / {distance}[..., None]).sum(axis=1)",
    ]


def _factorised(s: Scope, depth: int) -> Lines | None:
    """Their derivatives have primitives of their own."""
    if not s.is_smooth:
        return None
    shape = (s.extent(),) * 2
    value = decomposed(s, shape, FLOAT, 0)
    return [f"{s.declare(shape, FLOAT)} = {value}"]


def _twin_write(s: Scope, depth: int) -> Lines | None:
    """The caller passes one array twice, so a write to one name shows through the other."""
    arrays = [p for p in s.parameters if p.shape and p.layout != "list" and "float" in p.dtype]
    if s.is_smooth or not arrays:
        return None
    first = s.choice(arrays)
    s.parameters.append(twin := first._replace(name=s.fresh("a"), layout=first.name))
    s.arguments.append(Variable(twin.name, twin.shape, FLOAT))
    place, shape = _view(s, s.arguments[-1])
    write = f"{place} += {operand(s, shape, FLOAT)}"
    before, after = (s.declare(first.shape, FLOAT) for _ in range(2))
    return [f"{before} = {first.name} * 2", write, f"{after} = {before} - {first.name}"]


def _revisiting(s: Scope, depth: int) -> Lines:
    """One place is read before it is written and afterwards, and a copy is from before."""
    shape, i = s.shape(1), s.fresh("i")
    value, x = expression(s, shape, FLOAT, 0), s.fresh("v")
    place, part = _view(s, Variable(x, shape, FLOAT))
    if s.chance(0.5):
        place, part = f"{x}[{', '.join(position(s, n) for n in shape)}]", ()
    n = s.extent()
    with s.block((i, n)):
        write = f"{place} = np.cos({place}) + {operand(s, part, FLOAT)}"
    s.declare(shape, FLOAT, x)
    before, old, change = s.declare(part, FLOAT), s.fresh("v"), s.declare(shape, FLOAT)
    return [
        f"{x} = {value}.copy()" if s.chance(0.5) else f"{x} = {value}",
        f"{before}, {old} = {place} * 2, {x}.copy()",
        f"for {i} in range({n}):",
        f"    {write}",
        f"{change} = {x} - 0.5 * {old}",
    ]


def _alias(s: Scope, depth: int) -> Lines | None:
    if not (variable := _outer(s, least_rank=1)):
        return None
    name, shape = variable.name, variable.shape
    flat = f"{name}.reshape(-1)", (f"({' * '.join(shape)})",)
    text, shape = s.choice(
        [_view(s, variable)] * 3 + [(name, shape), (f"{name}.T", shape[::-1]), flat]
    )
    return [f"{s.declare(shape, variable.kind)} = {text}"]


def _rebinding(s: Scope, depth: int) -> Lines | None:
    if not (variable := _outer(s, to_rebind=True)):
        return None
    name, shape, kind, _ = variable
    if s.chance(0.3):
        return [f"{name} = {expression(s, shape, kind)}"]
    update, change = s.choice(_UPDATES[kind]), operand(s, shape, kind, 2)
    if s.chance(0.4):
        return [f"{name} {update} {change}"]
    return [f"{name} = {name} {update[0]} {change}"]


def _swap(s: Scope, depth: int) -> Lines | None:
    if not (first := _outer(s, to_rebind=True)):
        return None
    twins = [v.name for v in s.variables() if v[1:] == first[1:] and v != first]
    if not twins:
        return None
    second = s.choice(twins)
    value = first.name if s.chance(0.5) else expression(s, first.shape, first.kind, 1)
    return [f"{first.name}, {second} = {second}, {value}"]


def _write(s: Scope, depth: int) -> Lines | None:
    if not (variable := _outer(s, least_rank=1)):
        return None
    place, shape = _view(s, variable)
    update = s.choice(["=", "=", "=", *_UPDATES[variable.kind]])
    return [f"{place} {update} {operand(s, shape, variable.kind, 2)}"]


def _overlapping_write(s: Scope, depth: int) -> Lines | None:
    if not (variable := _outer(s, least_rank=1)):
        return None
    x, shape, kind, _ = variable
    before = ":, " * s.randrange(len(shape))
    pairs = [("1:", ":-1"), (":-1", "1:"), (":", "::-1"), (":", ":1"), ("2:", ":-2")]
    place, source = (f"{x}[{before}{index}]" for index in s.choice(pairs))
    if shape == shape[::-1] and len(shape) > 1 and s.chance(0.5):
        place, source = f"{x}[...]", f"{x}.T"
    update = s.choice(_UPDATES[kind])
    stencil = f"{x}[{before}1:-1] = {x}[{before}2:] {update[0]} {x}[{before}:-2]"
    scaled = f"{place} = {source} {update[0]} {literal(s, kind)}"
    return [s.choice([f"{place} = {source}", f"{place} {update} {source}", scaled, stencil])]


def _indirect_write(s: Scope, depth: int) -> Lines | None:
    variable = _outer(s, least_rank=1)
    if not variable or variable.kind == BOOL:
        return None
    x, shape, kind, _ = variable
    if s.chance(0.25):
        s.note_slow_work(shape)
        return [f"{x}[{expression(s, shape, BOOL, 1)}] = {operand(s, (), kind)}"]
    if s.chance(0.2):
        s.note_slow_work(shape)
        return [f"np.add.at({x}, np.arange({shape[0]}) // 2, {operand(s, shape, kind)})"]
    function = s.choice(["add", "subtract", "multiply", "maximum"])
    return [f"np.{function}({expression(s, shape, kind, 0)}, {operand(s, shape, kind)}, out={x})"]


def _container(s: Scope, depth: int) -> Lines:
    types = [(s.shape(), s.kind()) for _ in range(2)]
    values = [expression(s, *type_, 1) for type_ in types]
    form, places = s.choice(
        [
            ("({}, {})", ["[0]", "[1]"]),
            ("[{}, {}]", ["[0]", "[1]"]),
            ("{{'u': {}, 'w': {}}}", ["['u']", "['w']"]),
            ("Box({}, {})", [".first", ".second"]),
        ]
    )
    name = s.fresh("c")
    for place, type_ in zip(places, types, strict=True):
        s.declare(*type_, name + place, can_rebind=form[0] != "(")
    return [f"{name} = {form.format(*values)}"]


def _jump(s: Scope, depth: int) -> Lines | None:
    if not s.can_jump:
        return None
    jumps = ["break", "continue"] * 2
    if not s.in_function and s.chance(0.5):
        jumps = [*jumps, f"return {expression(s, (), FLOAT, 1)}"]
    lines = [f"if {condition(s)}:", f"    {s.choice(jumps)}"]
    return [*lines, "else:", *_body(s, 0)] if s.chance(0.5) else lines


def _list_argument(s: Scope, depth: int) -> Lines | None:
    """The caller's list, which must show the changes also when the call raises."""
    if s.is_smooth:
        return None
    name, value = s.fresh("a"), expression(s, (), FLOAT, 1)
    s.parameters.append(Parameter(name, ("3",), "float64", "list", s.has_edges))
    change = s.choice(["{}.append({})", "{}[1] = {}", "{}[-1] += {}", "{}.insert(1, {})"])
    return [change.format(name, value), f"{s.declare((), FLOAT)} = {name}[1]"]


def _tallying(s: Scope, depth: int) -> Lines:
    """A dict whose keys are computed."""
    totals, i, n = s.fresh("totals"), s.fresh("i"), s.extent()
    shape, kind = s.choice([(), s.shape()]), s.choice([FLOAT, FLOAT, INT])
    start = expression(s, shape, kind, 0)
    with s.block((i, n)):
        key, value = expression(s, (), BOOL, 1), expression(s, shape, kind, 1)
    return [
        f"{totals} = {{0: {start}}}",
        f"for {i} in range({n}):",
        f"    key = {i} % 3 if {key} else 0",
        f"    {totals}[key] = {totals}.get(key, {totals}[0]) + {value}",
        f"{s.declare(shape, kind)} = {totals}.get(1, {totals}[0]) - len({totals})",
    ]


def _iteration(s: Scope, depth: int) -> Lines | None:
    """A loop over the rows of an array, which are views."""
    if not (variable := _outer(s, least_rank=1)):
        return None
    name, (n, *rest), kind, _ = variable
    i = s.fresh("i")
    with s.block((i, n), can_jump=True):
        row, body = s.declare(tuple(rest), kind), _body(s, depth)
    forms = ["enumerate({0})", "zip(range({1}), {0}[::-1])", "enumerate(x + x for x in {0})"]
    return [f"for {i}, {row} in {s.choice(forms).format(name, n)}:", *body]


def _printing(s: Scope, depth: int) -> Lines | None:
    return None if s.is_smooth else [f"print({expression(s, (), INT, 1)})"]


def _branch(s: Scope, depth: int) -> Lines:
    lines = [f"if {condition(s)}:", *_body(s, depth)]
    return [*lines, "else:", *_body(s, depth)] if s.chance(0.5) else lines


def _loop(s: Scope, depth: int) -> Lines:
    i, n = s.fresh("i"), s.choice([s.extent(), "3", "2"])
    with s.block((i, n), can_jump=True):
        leaving = _jump(s, depth) if s.chance(0.25) else None
        body = indented(leaving or []) + _body(s, depth)
    if s.chance(0.25):
        lines = [f"{i} = -1", f"while {i} + 1 < {n}:", f"    {i} += 1", *body]
    else:
        counts = s.choice([f"range({n})"] * 4 + [f"range({n} - 1, -1, -1)", f"range(1, {n}, 2)"])
        lines = [f"for {i} in {counts}:", *body]
    return [*lines, "else:", *_body(s, 0)] if s.chance(0.1) else lines


def _filling(s: Scope, depth: int) -> Lines:
    shape, kind = s.shape(1), s.kind()
    counters = [s.fresh("i") for _ in shape[: s.choice([1, 2, 2, 3])]]
    out, maker = s.fresh("v"), s.choice(["empty", "zeros"])
    s.note_work(shape)

    def nest(axis: int) -> Lines:
        if axis == len(counters):
            value = expression(s, shape[axis:], kind)
            return [f"{out}[{', '.join(counters)}] = {value}"]
        with s.block((counters[axis], shape[axis])):
            return [f"for {counters[axis]} in range({shape[axis]}):", *indented(nest(axis + 1))]

    lines = [f"{out} = np.{maker}({tuple_of(shape)}, {kind})", *nest(0)]
    s.declare(shape, kind, out)
    return lines


def _collecting(s: Scope, depth: int) -> Lines:
    (n, *rest), kind = s.shape(1), s.kind()
    items, i = s.fresh("items"), s.fresh("i")
    with s.block((i, n), can_jump=False):
        body = _body(s, 0) if s.chance(0.5) else []
        value = expression(s, tuple(rest), kind, s.choice([0, 2]))
    lines = [f"{items} = []", f"for {i} in range({n}):", *body, f"    {items}.append({value})"]
    if s.chance(0.2):
        lines += [f"{items}[0] = {items}[-1]"]
    if s.chance(0.3):
        total = s.choice([f"{items}.pop()", f"{items}[{n} // 2]", f"sum({items}[1:], {items}[0])"])
        return [*lines, f"{s.declare(tuple(rest), kind)} = {total}"]
    return [*lines, f"{s.declare((n, *rest), kind)} = np.{s.choice(['array', 'stack'])}({items})"]


def _handler(s: Scope, depth: int) -> Lines:
    error = s.choice(["ValueError", "IndexError", "ZeroDivisionError"])
    fault = [f"    if {condition(s)}:", f"        raise {error}('fault')"]
    lines = ["try:", *_body(s, depth), *fault, *_body(s, 0)]
    caught = s.choice([error, error, "Exception", "(ValueError, IndexError, ArithmeticError)"])
    lines += [f"except {caught}:", *_body(s, 0)]
    if s.chance(0.3):
        with s.block(can_jump=False):
            lines += [s.choice(["else:", "finally:"]), *_body(s, 0)]
    return lines


def _matching(s: Scope, depth: int) -> Lines:
    subject = f"int({expression(s, (), INT, 0)}) % 3, bool({expression(s, (), BOOL, 1)})"
    patterns = ["(0, True)", "(1 | 2, _)", "(_, False)", "[rest, *_] if rest > 1", "(int(), True)"]
    lines = [f"match {subject}:"]
    for pattern in [*s.sample(patterns, 2), *["_"] * s.chance(0.5)]:
        lines += indented([f"case {pattern}:", *_body(s, 0)])
    return lines


def _managed(s: Scope, depth: int) -> Lines:
    """The manager counts its exits, and may swallow an error."""
    name = s.fresh("manager")
    fault = [f"    if {condition(s)}:", "        raise ValueError('fault')"]
    lines = [f"{name} = Counting({s.chance(0.8)})", f"with {name}:", *_body(s, depth), *fault]
    return [*lines, *_body(s, 0), f"{s.declare((), FLOAT)} = {name}.exits"]


def _remembering(s: Scope, depth: int) -> Lines:
    """A set and a string that grow in a loop."""
    seen, text, i, n = s.fresh("seen"), s.fresh("text"), s.fresh("i"), s.extent()
    with s.block((i, n)):
        test = condition(s)
    return [
        f"{seen}, {text} = {{1}}, 'a'",
        f"for {i} in range({n}):",
        f"    if {i} % 5 not in {seen} and ({test}):",
        f"        {seen}.add({i} % 5)",
        f"        {text} += f'{{{i}:02d}}'",
        f"{s.declare((), FLOAT)} = len({seen}) + 0.5 * len({text}) + {text}.endswith('2')",
    ]


def _drawing(s: Scope, depth: int) -> Lines:
    shape, method = s.shape(1), s.choice(["normal", "random", "exponential"])
    draw = f"np.random.default_rng({s.randrange(9)}).{method}(size={tuple_of(shape)})"
    return [f"{s.declare(shape, FLOAT)} = {draw}"]


def _function(s: Scope, depth: int) -> Lines | None:
    """A closure, which may recurse or assign to a variable outside it."""
    if s.in_function:
        return None
    name, shape, kind = s.fresh("g"), s.shape(), s.kind()
    argument, outer = expression(s, shape, kind, 0), _outer(s, to_rebind=True)
    with s.block(("level", "3"), can_jump=False, in_function=True):
        x = s.declare(shape, kind)
        body = statement(s, depth)
        if outer and outer.name.isidentifier() and s.chance(0.3):
            value = expression(s, outer.shape, outer.kind, 1)
            body = [f"nonlocal {outer.name}", *body, f"{outer.name} = {value}"]
        if s.chance(0.5):
            body += ["if level <= 0:", f"    return {x}"]
            inner = f"{name}({expression(s, shape, kind, 1)}, level - 1)"
            body += [f"{s.declare(shape, kind)} = {inner}"]
        body += [f"return {expression(s, shape, kind)}"]
    call = f"{s.declare(shape, kind)} = {name}({argument}, 2)"
    return [f"def {name}({x}, level):", *indented(body), call]


_CHANGES = {_rebinding: 8, _write: 5, _swap: 2, _overlapping_write: 1, _indirect_write: 1}
_CHANGES |= {assignment: 0.01}
_SIMPLE = {
    assignment: 26,
    _rebinding: 5,
    _write: 6,
    _overlapping_write: 3,
    _indirect_write: 3,
    _alias: 5,
    _swap: 1,
    _softmax: 2,
    _factorised: 1.5,
    _twin_write: 3,
    reduction_chain: 7,
    stretching: 3,
    _pairwise: 1.5,
    _container: 2,
    _jump: 15,
    _printing: 0.5,
    _list_argument: 1,
    _drawing: 0.5,
}
_COMPOUND = {_loop: 10, _branch: 4, _filling: 4, _collecting: 2.5, _handler: 1.5, _function: 2}
_COMPOUND |= {_iteration: 3, _tallying: 1, element_loop: 6, _revisiting: 5}
_COMPOUND |= {_matching: 1, _managed: 1, _remembering: 0.7}
