"""Programs that ask one question of two values of mixed types: `==`, `in`, truth or a class."""

import ast
import random
from collections.abc import Callable
from typing import Any

from conformance.compare import Mismatch

import anfir
from fuzz.lookalikes import CLASSES, FAMILIES
from fuzz.program import Program
from fuzz.reference import Invalid
from fuzz.trial import Trial

_CALLS = 4
_QUESTIONS = """\
{a} == {b}
{a} == {b}
{a} != {b}
{a} < {b}
{a} >= {b}
{a} in {b}
{a} in ({b}, None)
{a} not in [{b}]
{a} in {{{b}}}
{a} in {{{b}: 1}}
{{{b}: 1}}.get({a}, 0)
len({{{a}, {b}}})
({a}, 1) == ({b}, 1)
[{a}] != [{b}]
{{'k': {a}}} == {{'k': {b}}}
[{a}, {b}].count({b})
({a}, {b}).index({b})
bool({a}), not {b}
1 if {a} and {b} else 0
any([{a}, {b}]), all(({a}, {b}))
{a} is None, {b} is True
type({a}) is type({b})
type({a}) == {cls}
isinstance({a}, {cls}), isinstance({b}, ({cls}, {other}))
isinstance({a}, {cls} | {other})
isinstance({a}, type({b}))""".splitlines()
_ROUTES = ["{0}"] * 5 + ["({0}, 0)[0]", "[{0}][0]", "same({0})", "({0} if x[0] > 0 else {1})"]
_PROGRAM = """\
import enum, numbers
from collections import OrderedDict, abc, deque
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

from fuzz.lookalikes import *

{globals}

def same(value):
    return value


def arguments(call):
    x = np.array([1, 2], 'uint8') if call % 2 else np.array([0.0, 1.0])
    return (*{pairs}[call], x)


def f(a, b, x):
    return {question}"""


def _fits_in_the_body(value: str) -> bool:
    """Other values are made outside, as compiled code cannot make all of them."""
    names = {node.id for node in ast.walk(ast.parse(value)) if isinstance(node, ast.Name)}
    return not names or "x" in names


def generate(seed: int) -> Program:
    """Each operand is an argument that changes from call to call, a global or an expression."""
    pick = random.Random(seed).choice
    family, constants = pick(FAMILIES), []

    def value() -> str:
        return pick(pick([family] * 5 + [pick(FAMILIES)]))

    def atom(parameter: str) -> str:
        if pick([True, False]):
            return parameter
        if _fits_in_the_body(chosen := value()):
            return f"({chosen})"
        constants.append(f"G{len(constants)} = {chosen}\n")
        return f"G{len(constants) - 1}"

    a, b = (pick(_ROUTES).format(atom(name), atom(name)) for name in "ab")
    question = pick(_QUESTIONS).format(a=a, b=b, cls=pick(CLASSES), other=pick(CLASSES))
    pairs = ", ".join(f"({value()}, {value()})" for _ in range(_CALLS))
    used = "".join(line for line in constants if line.split()[0] in question)
    source = _PROGRAM.format(globals=used, pairs=f"[{pairs}]", question=question)
    return Program(
        source, (), tuple({"call": k} for k in range(_CALLS)), seed, False, "comparisons"
    )


def _answer(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    """As text, which tells `True` from `np.True_` and 1."""
    try:
        return repr(function(*args))
    except (anfir.CompileError, anfir.InternalError):
        raise
    except Exception as error:
        return type(error).__name__


class ComparisonTrial(Trial):
    def _prepare(self) -> None:
        try:
            self._calls = [self._module.arguments(**call) for call in self._program.calls]
        except Exception as error:  # shrinking has cut into the arguments
            raise Invalid(repr(error)) from None
        self._answers = [_answer(self._module.f, args) for args in self._calls]
        if "NameError" in self._answers:
            raise Invalid("NameError")

    def _run(self, way: str) -> None:
        """A call that is refused does not hide the later ones."""
        compiled = anfir.compile(self._module.f, backend=way, strict=True, plugins=self._plugins)
        refusals = []
        for call, (args, wanted) in enumerate(zip(self._calls, self._answers, strict=True)):
            self._begin(way, call)
            try:
                if (found := _answer(compiled, args)) != wanted:
                    raise Mismatch(f"answer: got {found}, want {wanted}, for {args}")
            except anfir.CompileError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
