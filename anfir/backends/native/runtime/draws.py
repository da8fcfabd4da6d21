"""Draws from a NumPy generator without Python, by the C routines that NumPy exports.

There is one function for each method: `drew = function(generator, count, out, parameters)`.

It needs the GIL. NumPy takes a generator's lock, and gives it back, only while it has the GIL.
So while the lock is free, holding the GIL is as good as holding the lock. Otherwise the function
draws nothing, and the caller goes through Python, which waits.
"""

import ctypes
import functools
import importlib
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.forms import F64, I8, I32, I64, PTR, WORD

PREFIX = "anfir_draw_"
_NEXT_DOUBLE = 3  # the word of a `bitgen_t`
_BINOMIAL_WORDS = 32  # more than a `binomial_t` has


class Words(NamedTuple):
    """Where a generator keeps its parts."""

    bits: int  # its own copy of the `bitgen_t`
    lock: int
    held: int  # of the lock: it is zero while the lock is free
    spare: int  # a `RandomState`'s second normal draw. The word before says if there is one


def _words_in(found: object) -> list[int]:
    return list((ctypes.c_size_t * (type(found).__basicsize__ // WORD)).from_address(id(found)))


@functools.cache
def words_of(family: str) -> Words | None:
    """Found by looking at a scratch generator. None if it is not built as we know it."""
    bits = np.random.PCG64(0)
    source, marker = getattr(np.random, family)(bits), 0.123
    if family == "RandomState":
        source.set_state(source.get_state(legacy=False) | {"has_gauss": 1, "gauss": marker})
    before = _words_in(bits.lock)
    with bits.lock:
        during = _words_in(bits.lock)
    own, after = _words_in(source), _words_in(bits.lock)
    changes = [not a and bool(b) and not c for a, b, c in zip(before, during, after, strict=True)]
    try:
        spare = own.index(_as_word(marker)) if family == "RandomState" else 0
        start = own.index(bits.ctypes.state_address)
        found = Words(start, own.index(id(bits.lock)), changes.index(True), spare)
    except ValueError:
        return None
    next_double = ctypes.cast(bits.ctypes.next_double, ctypes.c_void_p).value
    is_known = own[start + _NEXT_DOUBLE] == next_double and (not spare or own[spare - 1] == 1)
    return found if is_known else None


def _as_word(number: float) -> int:
    return int(struct.unpack("Q", struct.pack("d" if type(number) is float else "q", number))[0])


@functools.cache
def exported(symbol: str) -> int | None:
    if not symbol.startswith("random_"):
        return None
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    found = getattr(library, symbol, None)
    return found and ctypes.cast(found, ctypes.c_void_p).value


class _Source(NamedTuple):
    code: Code
    bits: Val
    spare: Val

    def uniform(self) -> Val:
        return self.code.call(F64, self.bits.load(PTR, _NEXT_DOUBLE), self.bits.load(PTR))


class Routine(NamedTuple):
    parameters: str  # a letter for each: `f` for a float, and `i` for an int
    write: Callable[..., Val]  # takes the `_Source` and the parameters
    symbol: str = ""  # that NumPy must export


def _numpys(name: str, count: int, result: Any = F64) -> Routine:
    symbol = f"random_{name}"
    return Routine("f" * count, lambda s, *xs: s.code.call(result, symbol, s.bits, *xs), symbol)


def _uniform(s: _Source, low: Val, high: Val) -> Val:
    return s.code.call(F64, "random_uniform", s.bits, low, high - low)


def _binomial(s: _Source, n: Val, p: Val) -> Val:
    setup = s.code.words(_BINOMIAL_WORDS)
    setup.store(0)  # its first field says that nothing is cached
    return s.code.call(I64, "random_binomial", s.bits, p, n, setup)


def _whole_numbers(is_masked: bool) -> dict[str, Routine]:
    symbol = "random_bounded_uint64_fill"

    def between(s: _Source, low: Val, high: Val, includes_high: Val | int = 0) -> Val:
        out, span = s.code.words(1), high - low - 1 + includes_high
        s.code.do(symbol, s.bits, low, span, 1, s.code.const(is_masked, I32), out)
        return out.load()

    ranged = {"randint": "ii"} if is_masked else {"integers": "iii"}
    choice = Routine("i", lambda s, count: between(s, s.code.const(0), count), symbol)
    return {name: Routine(x, between, symbol) for name, x in ranged.items()} | {"choice": choice}


# NumPy has frozen the streams of `RandomState`, and exports no routine for these two.


def _polar_normal(s: _Source) -> Val:
    """Marsaglia's polar method. It makes two draws, and the generator keeps one for later."""
    code, has_spare = s.code, s.spare + -WORD
    result, had_spare = code.variable(s.spare.load(F64)), has_spare.load(I32) != 0
    s.spare.store(0)
    with code.when(~had_spare):
        with code.forever() as inside:
            x, y = (s.uniform() * 2 - 1 for _ in range(2))
            square = x * x + y * y
            code.jump_if((square < 1) & (square > 0), inside)
        stretch = code.call(F64, "llvm.sqrt.f64", code.call(F64, "log", square) * -2 / square)
        s.spare.store(stretch * x)
        result.set(stretch * y)
    has_spare.store((~had_spare).to(I32))
    return result.get()


def _inverted_exponential(s: _Source) -> Val:
    return -s.code.call(F64, "log", 1 - s.uniform())


def _legacy_normal(s: _Source, location: Val, scale: Val) -> Val:
    return location + scale * _polar_normal(s)


_SHARED = {
    "random": _numpys("standard_uniform", 0),
    "uniform": Routine("ff", _uniform, "random_uniform"),
    "poisson": _numpys("poisson", 1, I64),
    "triangular": _numpys("triangular", 3),
    **{name: _numpys(name, 2) for name in ("laplace", "logistic", "gumbel")},
}
_BY_COUNT = (
    "standard_normal standard_exponential standard_cauchy",
    "exponential rayleigh standard_gamma standard_t chisquare pareto power weibull",
    "normal lognormal gamma beta f wald vonmises",
)
ROUTINES = {
    "Generator": {
        **_SHARED,
        **_whole_numbers(is_masked=False),
        **{x: _numpys(x, count) for count, names in enumerate(_BY_COUNT) for x in names.split()},
        "geometric": _numpys("geometric", 1, I64),
        "binomial": Routine("if", _binomial, "random_binomial"),
    },
    "RandomState": {
        **_SHARED,
        **_whole_numbers(is_masked=True),
        **dict.fromkeys(["rand", "random_sample"], _SHARED["random"]),
        **dict.fromkeys(["randn", "standard_normal"], Routine("", _polar_normal)),
        "normal": Routine("ff", _legacy_normal),
        "lognormal": Routine("ff", lambda s, *xs: s.code.call(F64, "exp", _legacy_normal(s, *xs))),
        "standard_exponential": Routine("", _inverted_exponential),
        "exponential": Routine("f", lambda s, scale: scale * _inverted_exponential(s)),
    },
}


def symbol_of(family: str, name: str) -> str:
    return f"{PREFIX}{family}_{name}"


def define(module: Module, symbol: str) -> None:
    family, _, name = symbol.removeprefix(PREFIX).partition("_")
    routine, words = ROUTINES[family][name], words_of(family)
    assert words is not None
    code = module.function(symbol, I8, [PTR, I64, PTR, PTR])
    generator, count, out, packed = code.parameters
    with code.when(generator.load(PTR, words.lock).load(I64, words.held) != 0, rare=True):
        code.return_(0)
    source = _Source(code, generator + words.bits * WORD, generator + words.spare * WORD)
    given = [packed.load(F64 if x == "f" else I64, k) for k, x in enumerate(routine.parameters)]
    with code.count(0, count) as i:
        out.store(routine.write(source, *given), i)
    code.return_(1)


_TRIALS: dict[str, list[tuple[float, ...]]] = {
    "f": [(0.25, 0.75, 2.5), (12.5, 40.0, 70.0)],
    "i": [(3, 1000, 0), (500, 2**40, 0)],
}


def agrees_with_numpy(family: str, name: str, address: int) -> bool:
    """Whether the function gives the method's draws, and leaves the generator as that does."""
    signature = ctypes.c_bool, ctypes.py_object, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
    function, letters = ctypes.PYFUNCTYPE(*signature)(address), ROUTINES[family][name].parameters
    for trial in range(2):
        given = [_TRIALS[letter][trial][k] for k, letter in enumerate(letters)]
        if name in ("binomial", "geometric"):
            given[-1] = 0.25
        ours, theirs = (getattr(np.random, family)(np.random.PCG64(trial)) for _ in range(2))
        positional = given[:2] if name == "integers" else given
        wanted = np.array([getattr(theirs, name)(*positional) for _ in range(33)])
        found, packed = np.zeros_like(wanted), np.array([*map(_as_word, given)], np.uint64)
        drew = function(ours, len(found), found.ctypes.data, packed.ctypes.data)
        is_same = drew and np.array_equal(found, wanted)
        if not is_same or ours.standard_normal() != theirs.standard_normal():
            return False
    return True
