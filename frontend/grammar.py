"""The syntax that the front end knows. Any other is refused, never ignored."""

import ast
from collections.abc import Callable
from typing import NoReturn

# Each kind of node, with the fields that are compiled or that cannot change a result.
_FIELDS = {
    kind: frozenset(fields)
    for kind, *fields in map(
        str.split,
        [
            "FunctionDef name args body decorator_list returns type_comment type_params",
            "Lambda args body",
            "arguments posonlyargs args vararg kwonlyargs kw_defaults kwarg defaults",
            "arg arg annotation type_comment",
            "Return value",
            "Delete targets",
            "Assign targets value type_comment",
            "AugAssign target op value",
            "AnnAssign target annotation value simple",
            "For target iter body orelse type_comment",
            "While test body orelse",
            "If test body orelse",
            "With items body type_comment",
            "withitem context_expr optional_vars",
            "Raise exc cause",
            "Try body handlers orelse finalbody",
            "ExceptHandler type name body",
            "Assert test msg",
            "Import names",
            "ImportFrom module names level",
            "alias name asname",
            "Global names",
            "Nonlocal names",
            "Expr value",
            "Match subject cases",
            "match_case pattern guard body",
            "MatchValue value",
            "MatchSingleton value",
            "MatchSequence patterns",
            "MatchMapping keys patterns rest",
            "MatchClass cls patterns kwd_attrs kwd_patterns",
            "MatchStar name",
            "MatchAs pattern name",
            "MatchOr patterns",
            "BoolOp op values",
            "NamedExpr target value",
            "BinOp left op right",
            "UnaryOp op operand",
            "IfExp test body orelse",
            "Dict keys values",
            "Set elts",
            "ListComp elt generators",
            "SetComp elt generators",
            "DictComp key value generators",
            "GeneratorExp elt generators",
            "comprehension target iter ifs",
            "Yield value",
            "YieldFrom value",
            "Compare left ops comparators",
            "Call func args keywords",
            "keyword arg value",
            "FormattedValue value conversion format_spec",
            "JoinedStr values",
            "Constant value kind",
            "Attribute value attr ctx",
            "Subscript value slice ctx",
            "Starred value ctx",
            "Name id ctx",
            "List elts ctx",
            "Tuple elts ctx",
            "Slice lower upper step",
        ],
    )
}
_WITHOUT_FIELDS = """
    Pass Break Continue Load Store Del And Or Not UAdd USub Invert Add Sub Mult MatMult Div Mod Pow
    LShift RShift BitOr BitXor BitAnd FloorDiv Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn
"""
_FIELDS |= dict.fromkeys(_WITHOUT_FIELDS.split(), frozenset())
_TYPING = ("annotation", "returns", "type_params")  # they are not evaluated
_DESCRIPTIONS = {
    "ClassDef": "a class definition",
    "TryStar": "`except*`",
    "AsyncFunctionDef": "`async def`",
    "TypeAlias": "a `type` statement",
    "TemplateStr": "a template string",
    "comprehension.is_async": "`async for`",
}


def require_known_syntax(function: ast.AST, refuse: Callable[[ast.AST, str], NoReturn]) -> None:
    pending: list[tuple[ast.AST, ast.AST, frozenset[str]]] = [(function, function, frozenset())]
    for node, outer, type_parameters in pending:
        kind, at = type(node).__name__, node if hasattr(node, "lineno") else outer
        if kind not in _FIELDS:
            refuse(at, _DESCRIPTIONS.get(kind, f"this syntax (`ast.{kind}`)"))
        if isinstance(node, ast.Name) and node.id in type_parameters:
            refuse(at, "using a type parameter of a nested function as a value")
        if node is not function:  # the outermost function has its type parameters in cells
            type_parameters |= {parameter.name for parameter in getattr(node, "type_params", ())}
        for field, value in ast.iter_fields(node):
            if value and field not in _FIELDS[kind]:
                name = f"{kind}.{field}"
                refuse(at, _DESCRIPTIONS.get(name, f"this syntax (`ast.{name}`)"))
            # The decorators and defaults of the outermost function have been evaluated.
            is_done = (node, field) == (function, "decorator_list") or (
                outer is function and field in ("defaults", "kw_defaults")
            )
            if field not in _TYPING and not is_done:
                children = value if isinstance(value, list) else [value]
                pending += [(x, at, type_parameters) for x in children if isinstance(x, ast.AST)]
