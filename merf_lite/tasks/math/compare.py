"""Whether a mathematical answer is the expected one. Numbers are compared exactly, and the rest by math-verify."""

import re
from collections import Counter
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

from merf_lite.tasks.math.answers import (
    MAX_CHARACTERS,
    as_number,
    as_words,
    bracket_fault,
    changes_value,
    hedges,
    in_base,
    is_astronomical,
    tidy,
    without_unit,
)
from merf_lite.tasks.math.arithmetic import MAX_DIGITS, exact_value, is_too_large
from merf_lite.tasks.strict import Finding
from merf_lite.tasks.worker import TimedOut, Worker

LIMIT_SECONDS = 0.7

_MATH_VERIFY = Worker(f"{Path(__file__).with_name('symbolic.py')}:are_equal")
_ASSIGNMENT = re.compile(r"[a-zA-Z] ?= ?([^=]+)")
_OR = re.compile(r"\\text ?\{ ?or ?\}|\bor\b")
_ARITHMETIC = re.compile(r"\\(?:frac|sqrt|times|cdot|div|binom)")
_ADJACENT = re.compile(r"(?<![_^\d])\d++ [\d.]++(?! ?/)")
_CHOICE = re.compile(r"\(([A-Za-z])\)")
_WORDS = re.compile(r"[^\W\d_]{3,}(?: [^\W\d_]+)*")
_RIGHT = Finding("correct", "it equals the expected answer")
_WRONG = Finding("wrong", "it differs from the expected answer")


def compare(answer: str, gold: str) -> Finding:
    """`answer` is already extracted. Safe to call from any thread, and never takes much over LIMIT_SECONDS."""
    if len(answer) > MAX_CHARACTERS:
        answer = " ".join(answer.split())
    if answer == gold:
        return _RIGHT
    if max(len(answer), len(gold)) > MAX_CHARACTERS:
        return Finding("unreadable", f"it is over {MAX_CHARACTERS:,} characters long")
    answer, gold = tidy(answer), tidy(gold)
    if not as_words(answer):
        return Finding("unreadable", "the answer is empty")
    if answer == gold:
        return _RIGHT
    if _lists_solutions(gold):
        answer = _OR.sub(",", answer)
    # math-verify drops words and percent signs, so it takes `504 million` for 504 and `19%` for 19.
    if hedges(answer) and not hedges(gold):
        return Finding("unreadable", "it hedges between answers")
    if _scale(answer) and _scale(answer) != _scale(gold):
        return _as_percentage(answer, gold)
    answer, gold = without_unit(answer), without_unit(gold)
    if (equal := _equal_as_text(answer, gold)) is not None:
        return _RIGHT if equal else _WRONG
    if fault := bracket_fault(answer) or _adjacent_numbers(answer):
        return Finding("unreadable", fault)
    if _is_enormous(answer) and not _is_enormous(gold):
        return Finding("wrong", f"it takes a number of over {MAX_DIGITS:,} digits")
    if (given := _rational(answer)) is not None and (expected := _rational(gold)) is not None:
        return _RIGHT if given == expected else _WRONG
    try:
        equal = _equal_by_algebra(answer, gold) and all(_equal_by_algebra(side, gold) for side in _sides(answer, gold))
    except TimedOut:
        return Finding("wrong", f"comparing it took over {LIMIT_SECONDS:g} s", timed_out=True)
    if equal is None:
        return Finding("unreadable", "it cannot be read as mathematics")
    return _RIGHT if equal else _WRONG


def _is_enormous(text: str) -> bool:
    return is_astronomical(text) or is_too_large(text)


def _rational(text: str) -> Fraction | None:
    number = as_number(text)
    return exact_value(text) if number is None else number


def _lists_solutions(gold: str) -> bool:
    return "\\pm" in gold or ("," in gold and gold[0] not in "([" and as_number(gold) is None and not hedges(gold))


def _lists_same_numbers(answer: str, gold: str) -> bool:
    """Without its space, math-verify would take the list `100, 200` for one number."""
    expected = Counter(map(as_number, gold.split(", ")))
    return None not in expected and expected == Counter(as_number(item.strip()) for item in answer.split(","))


def _adjacent_numbers(answer: str) -> str | None:
    # math-verify adds them up, as it would a mixed number.
    return "it has two numbers with nothing between them" if _ADJACENT.search(answer) else None


def _sides(answer: str, gold: str) -> list[str]:
    """The parts of `48 = 49` that must hold too: math-verify reads only the last."""
    if "=" in gold or "," in gold:
        return []
    return [side for side in answer.split("=")[:-1] if not re.search("[a-zA-Z]", _ARITHMETIC.sub("", side))]


def _scale(answer: str) -> set[str]:
    """The words, such as `million`, that change a number's value. Single letters outside text are variables."""
    words = re.findall(r"[%百千万亿]|(?<![\\a-z])(?:[a-z]{3,}|bn)", as_words(answer).lower())
    return {word.replace("percent", "%") for word in words if changes_value(word)}


def _as_percentage(answer: str, gold: str) -> Finding:
    percent = as_number(as_words(answer).removesuffix("%").strip()) if _scale(answer) == {"%"} else None
    if percent is not None and percent / 100 == as_number(gold):
        return _RIGHT
    return Finding("wrong", f"'{min(_scale(answer))}' changes its value")


def _equal_as_text(answer: str, gold: str) -> bool | None:
    """None if only a symbolic comparison can tell."""
    if (expected := as_number(gold)) is not None:
        assignment = _ASSIGNMENT.fullmatch(answer)
        if (given := as_number(assignment[1] if assignment else answer)) is not None:
            return given == expected
        if len(listed := set(map(as_number, answer.split(", ")))) > 1 and None not in listed:
            return False
    elif _lists_same_numbers(answer, gold):
        return True
    if expected_base := in_base(gold):
        # The question names the base, so the digits alone are an answer.
        return in_base(answer) == expected_base or as_words(answer).upper() == expected_base[0]
    if given_base := in_base(answer):
        return given_base[0] == gold
    given_words, words = (_CHOICE.sub(r"\1", as_words(text)) for text in (answer, gold))
    # As algebra, `east` and `seat` are the same product.
    if _CHOICE.fullmatch(as_words(gold)) or (_WORDS.fullmatch(words) and (len(words) > 3 or "\\text" in gold)):
        return given_words.casefold() == words.casefold()
    return True if answer == gold else None


# A group's rollouts often agree. A time-out raises, and so is not cached.
@lru_cache(maxsize=4096)
def _equal_by_algebra(answer: str, gold: str) -> bool | None:
    equal: bool | None = _MATH_VERIFY.call(answer, gold, seconds=LIMIT_SECONDS)
    return equal
