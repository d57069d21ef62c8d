"""Finds a reference answer for each published problem, which comes without one.

Each of the 1,170 ways to join four numbers is tried on thousands of rows at once, so 500,000 rows take seconds.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from merf_lite.tasks.countdown.expression import OPERATIONS

MAX_NUMBERS = 4

# The place of a number, or a sign and its two operands.
Tree = int | tuple[str, "Tree", "Tree"]

# Two trees that agree on these are the same expression.
_PROBES = [Fraction(prime) for prime in (1009, 100_003, 10_000_019, 1_000_000_007)]
# With larger numbers a float's near miss could pass for a hit, so it is checked in fractions.
_FLOATS_SUFFICE_BELOW = 200
_ROWS_AT_ONCE = 4096


def solve(problems: Sequence[tuple[Sequence[int], int]]) -> list[str]:
    """An expression for each pair of numbers and target. Empty if there is none, or over MAX_NUMBERS numbers."""
    answers = [""] * len(problems)
    for size in range(2, MAX_NUMBERS + 1):
        rows = [row for row, (numbers, _) in enumerate(problems) if len(numbers) == size]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            with np.errstate(all="ignore"):
                for place, answer in _solutions([problems[row] for row in some], size):
                    answers[some[place]] = answer
    return answers


def best_fixed_count(problems: Sequence[tuple[Sequence[int], int]]) -> int:
    """The most of these problems, all of one size, that one expression solves, with each one's largest number first."""
    *columns, targets = np.array([[*sorted(n, reverse=True), target] for n, target in problems], dtype=float).T
    known: dict[Tree, Any] = dict(enumerate(columns))
    with np.errstate(all="ignore"):
        hits = (np.abs(value_of(tree, known) - targets) < 1e-9 for tree, _ in expressions(len(columns)))
        return max(int(each.sum()) for each in hits)


def _solutions(problems: Sequence[tuple[Sequence[int], int]], size: int) -> Iterator[tuple[int, str]]:
    *columns, targets = np.array([[*numbers, target] for numbers, target in problems], dtype=float).T.copy()
    known: dict[Tree, Any] = dict(enumerate(columns))
    tolerance = 1e-11 * (1 + np.abs(targets))
    unsolved = len(problems)
    for tree, form in expressions(size):
        for place in np.flatnonzero(np.abs(value_of(tree, known) - targets) < tolerance).tolist():
            numbers, target = problems[place]
            if max(*numbers, abs(target)) < _FLOATS_SUFFICE_BELOW or _is_exact(tree, numbers, target):
                yield place, form.format(*numbers)
                targets[place] = np.nan  # Nothing is near it, so the simplest answer stays.
                unsolved -= 1
        del known[tree]
        if not unsolved:
            return


def value_of(tree: Tree, known: dict[Tree, Any]) -> Any:
    """`known` starts with the numbers by place, and keeps the parts that other trees share."""
    if tree not in known and not isinstance(tree, int):
        sign, left, right = tree
        known[tree] = OPERATIONS[sign](value_of(left, known), value_of(right, known))
    return known[tree]


def _is_exact(tree: Tree, numbers: Sequence[int], target: int) -> bool:
    try:
        return bool(value_of(tree, dict(enumerate(map(Fraction, numbers)))) == target)
    except ZeroDivisionError:
        return False


@cache
def expressions(size: int) -> list[tuple[Tree, str]]:
    """Each with its text as a format string, simplest first."""
    written = [(tree, _write(tree)[1:-1]) for tree in _trees(tuple(range(size))).values()]
    return sorted(written, key=lambda each: each[1].count("*") + 2 * each[1].count("/"))


@cache
def _trees(places: tuple[int, ...]) -> dict[Fraction, Tree]:
    if len(places) == 1:
        return {_PROBES[places[0]]: places[0]}
    trees: dict[Fraction, Tree] = {}
    for left_places in (part for size in range(len(places) - 1, 0, -1) for part in combinations(places, size)):
        right_trees = _trees(tuple(place for place in places if place not in left_places))
        for a, left in _trees(left_places).items():
            for b, right in right_trees.items():
                for sign, operation in OPERATIONS.items():
                    trees.setdefault(operation(a, b), (sign, left, right))
    return trees


def _write(tree: Tree) -> str:
    return f"{{{tree}}}" if isinstance(tree, int) else f"({_write(tree[1])} {tree[0]} {_write(tree[2])})"
