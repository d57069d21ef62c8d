"""math-verify's comparison. Only a worker imports this, since nothing here has a time limit."""

import re
from dataclasses import replace
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

# Its unit stripping reads `2t` as 2.
_KEEP_UNITS = replace(LatexExtractionConfig().normalization_config, units=False)
# Its other extractor, for plain expressions, hands text to Python's evaluator.
_LATEX = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=_KEEP_UNITS)]
# At its default of 6, all small numbers are equal.
_DECIMAL_PLACES = 12
# It reads `6 i` as complex but `6i` as real, and then finds the two different.
_JOINED_I = re.compile(r"(?<=\d)i\b")


def _parse(text: str) -> list[Any]:
    text = _JOINED_I.sub(" i", text)
    return parse(
        f"\\boxed{{{text}}}", _LATEX, fallback_mode="no_fallback", extraction_mode="first_match", parsing_timeout=None
    )


def are_equal(answer: str, gold: str) -> bool | None:
    """None if the answer is not mathematics that can be read."""
    parsed = _parse(answer)
    return bool(verify(_parse(gold), parsed, _DECIMAL_PLACES, timeout_seconds=None)) if parsed else None


# The parser builds its tables, and sympy imports its parts, on first use. That must not count against an answer.
are_equal("\\frac{x^2}{\\sqrt{2}} + \\sin(y)", "(x + 1)^2")
