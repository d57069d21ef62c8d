"""Writes out a search for a Countdown solution, for a warm start to imitate.

A line is one attempt: `9-7=2,2+3=5 vs 8 no`. A small model knows single operations best, and learns to compare sooner
with the target beside the result. Attempts come in a fixed order, simplest first. A search that is too long to write
keeps only the attempts that came nearer than any before them.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

from merf_lite.completion import tagged
from merf_lite.tasks.countdown.expression import OPERATIONS, PRECEDENCE
from merf_lite.tasks.countdown.solver import MAX_NUMBERS, Tree, expressions, value_of

MOST_DEAD_ENDS = 5

# A number, or a sign and its two operands.
Term = Fraction | tuple[str, "Term", "Term"]


def search_trace(numbers: Sequence[int], target: int, operators: Collection[str]) -> str | None:
    """A whole reply, or None if there is no solution or there are too many numbers to search."""
    if len(numbers) > MAX_NUMBERS:
        return None
    values = [Fraction(number) for number in sorted(numbers, reverse=True)]
    dead_ends: dict[Term, Fraction] = {}
    for tree, value in _attempts(values, operators):
        term = _filled(tree, values)
        if value == target:
            lines = [f"{_worked(each)} vs {target} no" for each in _abridged(dead_ends)]
            return tagged(_write(term), "\n".join([*lines, f"{_worked(term)} vs {target} yes"]))
        dead_ends[term] = abs(value - target)
    return None


def _attempts(values: list[Fraction], operators: Collection[str]) -> Iterator[tuple[Tree, Fraction]]:
    known: dict[Tree, Fraction] = dict(enumerate(values))
    for tree, form in expressions(len(values)):
        if all(sign in operators for sign in OPERATIONS if sign in form):
            with suppress(ZeroDivisionError):
                yield tree, value_of(tree, known)


def _abridged(dead_ends: dict[Term, Fraction]) -> list[Term]:
    """`dead_ends` holds each attempt's distance from the target, in order."""
    if len(dead_ends) <= MOST_DEAD_ENDS:
        return list(dead_ends)
    nearer: list[Term] = []
    for term, distance in dead_ends.items():
        if distance.denominator == 1 and (not nearer or distance < dead_ends[nearer[-1]]):
            nearer.append(term)
    return nearer[-MOST_DEAD_ENDS:]


def _filled(tree: Tree, values: list[Fraction]) -> Term:
    if isinstance(tree, int):
        return values[tree]
    match term := (tree[0], _filled(tree[1], values), _filled(tree[2], values)):
        case ("+", ("-", Fraction() as small, Fraction() as large), other) if small < large:
            return "-", ("+", small, other), large
    return term


def _worked(term: Term) -> str:
    steps = []

    def result(part: Term) -> Fraction:
        if isinstance(part, Fraction):
            return part
        sign, left, right = part[0], result(part[1]), result(part[2])
        steps.append(f"{_write((sign, left, right))}={OPERATIONS[sign](left, right)}")
        return OPERATIONS[sign](left, right)

    result(term)
    return ",".join(steps)


def _write(term: Term, least: int = 0) -> str:
    """In parentheses if it binds less tightly than `least`."""
    if isinstance(term, Fraction):
        text, precedence = str(term), PRECEDENCE["-" if term < 0 else "/"] if term < 0 or term.denominator > 1 else 3
    else:
        sign, left, right = term
        precedence = PRECEDENCE[sign]
        text = _write(left, precedence) + sign + _write(right, precedence + 1)
    return f"({text})" if precedence < least else text
