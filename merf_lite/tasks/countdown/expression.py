"""Parses an arithmetic expression and evaluates it exactly, in fractions.

The parser keeps its own stack, so depth costs no recursion, and nothing reaches Python's evaluator.
"""

import operator
import re
from collections.abc import Callable
from fractions import Fraction

OPERATIONS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}

_SPELLINGS = {
    "\\times": "×", "\\cdot": "×", "·": "×", "x": "×", "\\div": "/", "÷": "/", "−": "-", "–": "-",
    "\\*": "×", "X": "×", "\u2217": "×", "\u22c5": "×", "\\left": "", "\\right": "",
    "\\,": " ", "\\;": " ", "\\ ": " ",
}  # fmt: skip
_WRAPPERS = [
    ("**", "**"), ("`", "`"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]"), ("\\boxed{", "}"),
]  # fmt: skip
_MAX_WRAPPERS = 8
_TOKEN = re.compile(r"[0-9]+|\*\*|\S")
_NUMBER = re.compile(r"[0-9]+")


class Unreadable(Exception):
    """The text is not an expression that the rules allow. The message says why."""


def digits(number: str) -> str:
    """A number in a form to compare. It stays text, since a model may write thousands of digits."""
    return number.lstrip("0") or "0"


def parse(answer: str) -> tuple[list[str], str | None]:
    """The expression in postfix order, and the result that the answer states beside an `=`, if it does."""
    text = _unwrap(answer)
    for spelling, sign in _SPELLINGS.items():
        text = text.replace(spelling, sign)
    sides = [_unwrap(side) for side in text.split("=", 2)]
    if len(sides) == 1:
        return _postfix(sides[0]), None
    if len(sides) == 2:
        for expression, result in (sides, sides[::-1]):
            if _NUMBER.fullmatch(result):
                return _postfix(expression), digits(result)
    raise Unreadable("it is not one expression with at most its result beside an = sign")


def evaluate(postfix: list[str]) -> Fraction:
    """Raises ZeroDivisionError."""
    stack: list[Fraction] = []
    for token in postfix:
        if token in OPERATIONS:
            right = stack.pop()
            stack.append(OPERATIONS[token](stack.pop(), right))
        else:
            stack.append(Fraction(int(token)))
    return stack[0]


def _unwrap(text: str) -> str:
    """Takes off a full stop, and Markdown or LaTeX marks that enclose the whole text."""
    for _ in range(_MAX_WRAPPERS):
        text = text.strip().removesuffix(".").rstrip()
        for opening, closing in _WRAPPERS:
            inside = text[len(opening) : -len(closing)]
            is_one_span = closing not in inside.strip(closing)
            if inside and is_one_span and text.startswith(opening) and text.endswith(closing):
                text = inside
                break
        else:
            break
    return text


def _postfix(text: str) -> list[str]:
    output: list[str] = []
    waiting: list[str] = []
    wants_number, in_bold = True, False
    for token in _TOKEN.findall(text):
        token = "*" if token == "×" else token
        if token == "**":
            # Bold opens before a number and closes after one. Anywhere else the stars are a power.
            if wants_number == in_bold:
                raise Unreadable("** is not one of + - * /")
            in_bold = not in_bold
        elif wants_number and token == "(":
            waiting.append(token)
        elif wants_number and _NUMBER.match(token):
            output.append(digits(token))
            wants_number = False
        elif wants_number:
            raise Unreadable(f"it has '{token}' where a number belongs")
        elif token in PRECEDENCE:
            while waiting and PRECEDENCE.get(waiting[-1], 0) >= PRECEDENCE[token]:
                output.append(waiting.pop())
            waiting.append(token)
            wants_number = True
        elif token == ")":
            while waiting and waiting[-1] != "(":
                output.append(waiting.pop())
            if not waiting:
                raise Unreadable("its parentheses do not match")
            waiting.pop()
        else:
            raise Unreadable(f"it has '{token[:20]}' where one of + - * / belongs")
    if wants_number:
        raise Unreadable("it ends where a number belongs" if text else "it is empty")
    if in_bold:
        raise Unreadable("** is not one of + - * /")
    if "(" in waiting:
        raise Unreadable("its parentheses do not match")
    return output + waiting[::-1]
