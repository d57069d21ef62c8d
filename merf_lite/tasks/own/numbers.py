"""Numbers as people and models write them, read exactly."""

import re
from collections.abc import Iterable
from fractions import Fraction

_MAX_CHARACTERS = 400
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f']\d{3})+),\d+([eE][+-]?\d+)?%?")
_POINT_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")
_DECIMAL_POINT = re.compile(r"[+-]?[\d,]*\.\d+%?")
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([ \u00a0\u202f']\d{3})+(\.\d+)?")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?|[+-]?\d+/0*[1-9]\d*", re.ASCII)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LATEX_UNIT = re.compile(r"(?:\\[, ])?\\(?:text|mathrm)\{([^{}]*)\}")
_STATEMENT = re.compile(
    r"(?:(?:the )?(?:final )?(?:answer|result)(?: is)?:? ?|it is |\w{1,12} ?= ?)?"
    r"(?P<sign>[+-]?)[$€£¥]? ?(?P<digits>[+-]?\.?\d(?:[\d.,/' +-]|e(?=[+-]?\d))*)(?P<unit>[^\d]*)"
)
_UNIT = re.compile(r"[%$€£¥°]?(?:[^\W\d_]+[²³]?(?:[ /][^\W\d_]+[²³]?){0,2})?")
# After a number, these make it another number or make it uncertain.
_NO_UNIT = re.compile(
    r"\b(or|not|and|to|plus|minus|times|more|less|fewer|maybe|perhaps|wrong|incorrect|squared|cubed|factorial|pi|π|i|x|k"
    r"|half|halves|thirds?|quarters?|dozens?|hundreds?|thousands?|[mb]illions?|trillions?|bn|lakhs?|crores?)\b"
    r"|[百千万亿]"
)


def parse_number(text: str) -> Fraction | None:
    """A bare number: `1,234.5`, `1 234`, `3,5`, `2e-3` or `1/8`."""
    text = text.strip().replace("−", "-")
    if len(text) > _MAX_CHARACTERS:
        return None
    if _GROUPED.fullmatch(text) or _SPACED.fullmatch(text):
        text = re.sub(r"[,'\s]", "", text)
    elif _DECIMAL_COMMA.fullmatch(text):
        text = with_decimal_point(text)
    return Fraction(text) if _PLAIN.fullmatch(text) else None


def stated_number(text: str) -> Fraction | None:
    """The one number that an answer states, with perhaps a name before it and a currency or a unit around it."""
    if len(text) > _MAX_CHARACTERS:
        return None
    text = _LATEX_UNIT.sub(r" \1", text)
    text = _LATEX_FRACTION.sub(r"\1/\2", " ".join(text.lower().replace("−", "-").split()))
    match = _STATEMENT.fullmatch(text.replace("\\$", "$").replace("\\%", "%").replace("{,}", ",").rstrip("."))
    if not match or not _UNIT.fullmatch(match["unit"].strip()) or _NO_UNIT.search(match["unit"]):
        return None
    return parse_number(match["sign"] + match["digits"])


def is_ambiguous(text: str) -> bool:
    """Whether the comma may mark either thousands or decimals, as in `1,234`."""
    return bool(_GROUPED.fullmatch(text) and _DECIMAL_COMMA.fullmatch(text))


def decimal_mark(answers: Iterable[str], delimiter: str) -> str | None:
    """`comma` or `point` if a column of answers shows which it uses, else None."""
    comma = point = other = False
    for answer in answers:
        if answer.isdecimal():
            continue
        if _DECIMAL_COMMA.fullmatch(answer):
            comma |= not is_ambiguous(answer)
        elif not _POINT_GROUPED.fullmatch(answer):
            point |= bool(_DECIMAL_POINT.fullmatch(answer) or _GROUPED.fullmatch(answer))
            other = other or parse_number(answer.removesuffix("%")) is None
    # Semicolons come from a locale with decimal commas. Elsewhere, among answers of all sorts, `3,5` may be a list.
    if comma and not point and (delimiter in (";", "\t") or not other):
        return "comma"
    return "point" if point else None


def with_decimal_point(text: str) -> str:
    """`1.234,5` as `1234.5`. Any other text stays."""
    if _DECIMAL_COMMA.fullmatch(text) or _POINT_GROUPED.fullmatch(text):
        return re.sub(r"[.'\s]", "", text).replace(",", ".")
    return text
