"""Cuts a failing program down while it keeps failing in the same way."""

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from fuzz.program import Program

Fails = Callable[[Program], bool]


def shrink(program: Program, fails: Fails, attempts: int = 600) -> Program:
    tried = {program.text()}

    def accepts(candidate: Program) -> bool:
        text = candidate.text()
        if text in tried or len(tried) > attempts:
            return False
        tried.add(text)
        return fails(candidate)

    while True:
        before = program
        for smaller in (_fewer_calls, _fewer_statements, _smaller_expressions, _plainer_inputs):
            # After a success it goes on from the same place, as earlier cuts have just failed.
            place = 0
            while candidate := next(itertools.islice(smaller(program), place, None), None):
                if accepts(candidate):
                    program = candidate
                else:
                    place += 1
        if program == before:
            return program


def _fewer_calls(program: Program) -> Iterator[Program]:
    calls = program.calls
    for k in reversed(range(len(calls) if len(calls) > 1 else 0)):
        yield replace(program, calls=calls[:k] + calls[k + 1 :])


def _fewer_statements(program: Program) -> Iterator[Program]:
    tree = ast.parse(program.source)
    for node, field in itertools.product(list(ast.walk(tree)), ("body", "orelse", "finalbody")):
        block = getattr(node, field, None)
        for k in reversed(range(len(block) if isinstance(block, list) else 0)):
            if getattr(block[k], "name", "") == "f":
                continue
            options = [[]]
            if isinstance(block[k], ast.If | ast.For | ast.While | ast.Try):
                options += [block[k].body, block[k].orelse]
            if isinstance(block[k], ast.Assign) and isinstance(block[-1], ast.Return):
                options += [[ast.Return(block[k].value)]]
            for option in options:
                rest = [] if option and isinstance(option[0], ast.Return) else block[k + 1 :]
                shorter = block[:k] + option + rest
                setattr(node, field, shorter or [ast.Pass()] * (field == "body"))
                if len(source := ast.unparse(tree)) < len(program.source):
                    yield replace(program, source=source)
                setattr(node, field, block)


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *_parts(node.func)]
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return [part for part in parts if ast.unparse(part) not in ("np", "math", "np.linalg")]


def _smaller_expressions(program: Program) -> Iterator[Program]:
    source = ast.unparse(ast.parse(program.source))
    lines = source.split("\n")
    tree = ast.parse(source)
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = [parameter.name for parameter in program.parameters]
    for node in ast.walk(tree):
        if not isinstance(node, ast.expr) or node in callees or not (parts := _parts(node)):
            continue
        if isinstance(getattr(node, "ctx", None), ast.Store) or isinstance(node, ast.Slice):
            continue
        line = lines[node.lineno - 1]
        for text in [*names[:2], *map(ast.unparse, parts)]:
            edited = f"{line[: node.col_offset]}({text}){line[node.end_col_offset :]}"
            try:
                whole = ast.parse(
                    "\n".join([*lines[: node.lineno - 1], edited, *lines[node.lineno :]])
                )
            except SyntaxError:
                continue
            if len(shorter := ast.unparse(whole)) < len(source):
                yield replace(program, source=shorter)


def _plainer_inputs(program: Program) -> Iterator[Program]:
    parameters, tree = program.parameters, ast.parse(program.source)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    used = tuple(p for p in parameters if p.name in names) or parameters[:1]
    if used != parameters:
        tree.body[-1].args.args = [ast.arg(p.name) for p in used]
        yield replace(program, source=ast.unparse(tree), parameters=used)
    for k, parameter in enumerate(parameters):
        for plain in (parameter._replace(layout="C"), parameter._replace(has_edges=False)):
            if plain != parameter and parameter.shape:
                yield replace(program, parameters=(*parameters[:k], plain, *parameters[k + 1 :]))
    for k, sizes in enumerate(program.calls):
        for symbol, size in itertools.product(sizes, (2, 3, 9, 17, 70)):
            if size < sizes[symbol]:
                calls = (*program.calls[:k], sizes | {symbol: size}, *program.calls[k + 1 :])
                yield replace(program, calls=calls)
