"""`match` as tests and assignments."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from anfir.frontend import syntax
from anfir.frontend.trees import assign, call, expression, negation

Lowered = tuple[list[ast.expr], list[ast.stmt]]  # tests that must all hold, and then bindings
_MATCHES_AS_A_SEQUENCE = 1 << 5  # a flag of a type, which newer releases of NumPy set
_SEQUENCES = (Sequence, np.ndarray) if np.ndarray.__flags__ & _MATCHES_AS_A_SEQUENCE else Sequence


def conjunction(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else [*tests, expression(True)][0]


class Patterns:
    def __init__(self, refuse: Callable[[ast.AST, str], NoReturn]) -> None:
        self._refuse = refuse

    def lower(self, pattern: ast.pattern, subject: ast.expr) -> Lowered:
        return getattr(self, f"_{type(pattern).__name__.lower()}")(pattern, subject)  # type: ignore[no-any-return]

    def _each(self, tests: list[ast.expr], parts: list[tuple[Any, ast.expr]]) -> Lowered:
        lowered = [self.lower(*part) for part in parts]
        more = [test for found, _ in lowered for test in found]
        return [*tests, *more], [binding for _, found in lowered for binding in found]

    def _matchvalue(self, node: ast.MatchValue, subject: ast.expr) -> Lowered:
        return [call(operator.eq, subject, node.value)], []

    def _matchsingleton(self, node: ast.MatchSingleton, subject: ast.expr) -> Lowered:
        return [call(operator.is_, subject, node.value)], []

    def _matchas(self, node: ast.MatchAs, subject: ast.expr) -> Lowered:
        tests, bindings = self.lower(node.pattern, subject) if node.pattern else ([], [])
        return tests, [*bindings, *([assign(node.name, subject)] if node.name else [])]

    def _matchstar(self, node: ast.MatchStar, subject: ast.expr) -> Lowered:
        return [], [assign(node.name, subject)] if node.name else []

    def _matchor(self, node: ast.MatchOr, subject: ast.expr) -> Lowered:
        *others, last = (self.lower(pattern, subject) for pattern in node.patterns)
        bindings = last[1]
        for tests, own in reversed(others) if bindings else ():
            bindings = [ast.If(conjunction(tests), own, bindings)]
        return [
            ast.BoolOp(ast.Or(), [conjunction(tests) for tests, _ in [*others, last]])
        ], bindings

    def _matchsequence(self, node: ast.MatchSequence, subject: ast.expr) -> Lowered:
        count = len(node.patterns)
        star = next((k for k, p in enumerate(node.patterns) if isinstance(p, ast.MatchStar)), count)
        positions = (k - count if k > star else k for k in range(count))
        items = [call(operator.getitem, subject, k) for k in positions]
        if star < count:  # a deque cannot be sliced
            rest = call(slice, star, star + 1 - count or None)
            items[star] = call(operator.getitem, call(list, subject), rest)
        fits = call(
            operator.ge if star < count else operator.eq, call(len, subject), count - (star < count)
        )
        is_text = call(isinstance, subject, (str, bytes, bytearray))
        tests: list[ast.expr] = [call(isinstance, subject, _SEQUENCES), negation(is_text), fits]
        return self._each(tests, list(zip(node.patterns, items, strict=True)))

    def _matchmapping(self, node: ast.MatchMapping, subject: ast.expr) -> Lowered:
        if node.rest:
            self._refuse(node, "`**` in a pattern")
        present = [call(operator.contains, subject, key) for key in node.keys]
        pairs = zip(node.patterns, node.keys, strict=True)
        parts: list[tuple[Any, ast.expr]] = [
            (p, call(operator.getitem, subject, k)) for p, k in pairs
        ]
        return self._each([call(isinstance, subject, Mapping), *present], parts)

    def _matchclass(self, node: ast.MatchClass, subject: ast.expr) -> Lowered:
        parts: list[tuple[Any, ast.expr]] = [
            (pattern, call(syntax.match_argument, subject, node.cls, position))
            for position, pattern in enumerate(node.patterns)
        ]
        parts += zip(
            node.kwd_patterns,
            (call(getattr, subject, name) for name in node.kwd_attrs),
            strict=True,
        )
        present = [call(hasattr, subject, name) for name in node.kwd_attrs]
        return self._each([call(isinstance, subject, node.cls), *present], parts)
