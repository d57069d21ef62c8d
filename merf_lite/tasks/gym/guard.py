"""Keeps a model's output from reaching `eval`.

Some reasoning-gym scorers hand the answer to `eval`, or to sympy's parser, which calls it. While one runs, those
modules get a reader in its place that knows literals, arithmetic and sympy's functions, and nothing else.
"""

import ast
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import sympy  # type: ignore[import-untyped]
from sympy.parsing import sympy_parser  # type: ignore[import-untyped]

_MAX_EXPONENT = 1000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.USub: operator.neg,
    ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
}  # fmt: skip
_CONSTRUCTORS = (sympy.Symbol, sympy.Integer, sympy.Float, sympy.Rational, sympy.sqrt, sympy.cbrt, sympy.Integral)


@contextmanager
def without_evaluation() -> Iterator[None]:
    scorers = [module for name, module in list(sys.modules.items()) if name.startswith("reasoning_gym.")]
    # sympy's parser keeps `exec`, with which it only imports sympy.
    stand_ins: list[tuple[ModuleType, str, object]] = [(sympy_parser, "eval", read)]
    stand_ins += [(module, name, use) for module in scorers for name, use in (("eval", read), ("exec", _refuse))]
    for module, name, use in stand_ins:
        setattr(module, name, use)
    try:
        yield
    finally:
        for module, name, _ in stand_ins:
            delattr(module, name)


def read(source: str, global_names: Mapping[str, Any] | None = None, names: Mapping[str, Any] | None = None) -> Any:
    return _value(ast.parse(source.strip(), mode="eval").body, {**(global_names or {}), **(names or {})})


def _refuse(*_: object) -> Any:
    raise ValueError("this is code, not an answer")


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items):
            return [_value(item, names) for item in items]
        case ast.Tuple(items):
            return tuple(_value(item, names) for item in items)
        case ast.Name(name) if isinstance(names.get(name), sympy.Expr):
            return names[name]
        case ast.Call(ast.Name(name), arguments, []) if _is_mathematical(names.get(name)):
            return names[name](*(_value(argument, names) for argument in arguments))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_number(operand, names))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            a, b = _number(left, names), _number(right, names)
            is_huge = isinstance(b, int | float | sympy.Number) and abs(b) > _MAX_EXPONENT
            if not (is_huge and isinstance(sign, ast.Pow | ast.LShift)):
                return _OPERATORS[type(sign)](a, b)
    return _refuse()


def _number(node: ast.expr, names: Mapping[str, Any]) -> Any:
    value = _value(node, names)
    return value if isinstance(value, int | float | sympy.Expr) else _refuse()


def _is_mathematical(function: object) -> bool:
    is_built_in = isinstance(function, sympy.FunctionClass) and function.__module__.startswith("sympy.functions.")
    return is_built_in or any(function is each for each in _CONSTRUCTORS)
