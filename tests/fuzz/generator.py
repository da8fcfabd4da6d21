"""A whole random program, and extents for which it is quick to run."""

import math
import re

from fuzz.program import Program, Sizes, extents
from fuzz.scope import FLOAT, SYMBOLS, Scope
from fuzz.statements import assignment, indented, statement

_BOX = """\
class Box:
    def __init__(self, first, second):
        self.first, self.second = first, second


"""
_COUNTING = """\
class Counting:
    def __init__(self, swallows):
        self.swallows, self.exits = swallows, 0.0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.exits += 1.0 if error is None else 2.0
        return self.swallows


"""
_WAVE = """\
@anfir.custom_vjp
def wave(x):
    return np.sin(x)


wave.defvjp(lambda x: (np.sin(x), np.cos(x)), lambda slope, g: (g * slope,))


"""
_HELPERS = {"Box(": _BOX, "Counting(": _COUNTING, "wave(": _WAVE}
_TINY = (1, 2, 2, 3, 3, 4, 5, 6, 7, 8)
_AWKWARD = (9, 9, 16, 17, 17, 33, 70)
_THREADED = (257, 300, 300, 1100, 70001)
_LOPSIDED = (1, 2, 3, 3, 70, 700, 4000, 5000)  # very short rows, or very few
_MOST_ELEMENTS, _MOST_TRIPS = 250_000, 300


def generate(seed: int) -> Program:
    s = Scope(seed)
    s.add_parameter(s.shape(1), FLOAT)
    body = assignment(s) if s.chance(0.7) else []
    for _ in range(s.choice([1, 1, 2, 2, 3, 4])):
        body += statement(s, 2)
    body.append(_returning(s))
    symbols = _symbols_in(" ".join([*body, *(n for p in s.parameters for n in p.shape)]))
    body = [_measuring(s, symbol) for symbol in _symbols_in(" ".join(body))] + body
    lines = [f"def f({', '.join(p.name for p in s.parameters)}):", *indented(body)]
    source = "\n".join(lines)
    calls = tuple({n: sizes[n] for n in symbols} for sizes in _calls(s))
    helpers = "".join(helper for use, helper in _HELPERS.items() if use in source)
    return Program(helpers + source, tuple(s.parameters), calls, seed, s.is_smooth)


def _symbols_in(text: str) -> list[str]:
    return [symbol for symbol in SYMBOLS if re.search(rf"\b{symbol}\b", text)]


def _returning(s: Scope) -> str:
    """Some variables are left out, so that they need not exist in memory."""
    *others, last = s.variables()
    results = [v for v in others if s.chance(0.15 if v in s.arguments else 0.45)] + [last]
    if s.is_smooth:
        return f"return {' + '.join(f'np.sum(np.sin({v.name} + 0.5))' for v in results)}"
    return f"return {', '.join(v.name for v in results)}"


def _measuring(s: Scope, symbol: str) -> str:
    if not any(symbol in p.shape for p in s.parameters):
        s.add_parameter((symbol,), FLOAT)
    parameter = s.choice([p for p in s.parameters if symbol in p.shape])
    return f"{symbol} = {parameter.name}.shape[{parameter.shape.index(symbol)}]"


def _calls(s: Scope) -> list[Sizes]:
    """The second call changes every tiny extent, so later ones mostly share its compilation."""
    first = _sizes(s, s.choice([_TINY, _TINY, _TINY + _AWKWARD, _AWKWARD + _THREADED, _LOPSIDED]))
    second = _sizes(s, tuple(n for n in _TINY + _AWKWARD if n not in (1, *first.values())))
    later = [_THREADED + _AWKWARD[-3:], _AWKWARD, _LOPSIDED] + [(0, 1, 2, 5, 9)] * s.chance(0.25)
    return [first, second, *(_sizes(s, choices) for choices in later)]


def _sizes(s: Scope, choices: tuple[int, ...]) -> Sizes:
    sizes = {symbol: s.choice(choices) for symbol in SYMBOLS}
    while excess := _excessive_symbols(s, sizes):
        (symbol,) = s.choices(excess, [sizes[symbol] for symbol in excess])
        sizes[symbol] = max(n for n in _TINY + _AWKWARD + _THREADED if n < sizes[symbol])
    return sizes


def _excessive_symbols(s: Scope, sizes: Sizes) -> list[str]:
    for loops, shape in sorted(s.work):
        trips = math.prod(max(n, 1) for n in extents(loops, sizes))
        elements = math.prod(max(n, 1) for n in extents(shape, sizes))
        if trips > _MOST_TRIPS or trips * elements > _MOST_ELEMENTS:
            culprits = _symbols_in(" ".join(loops if trips > _MOST_TRIPS else loops + shape))
            if reducible := [symbol for symbol in culprits if sizes[symbol] > 1]:
                return reducible
    return []
