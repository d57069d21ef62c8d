"""Extraction into the JSON shape that a booking system takes. Only the rubric names its keys."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress

from merf_lite import Criterion, Outcome, Problem, Rubric

# Short ones, so that every right reply fits in 14 tokens.
NAMES = """
Adam Alan Alice Amy Andrew Anna Barbara Ben Betty Bob Brian Carl Carol Charles Chris Claire Dan David Diana Donna Edward
Emily Emma Eric Eva Frank Gary George Grace Hannah Harry Helen Henry Ian Jack James Jane Jason John Julia Karen Kate
Kevin Laura Leo Linda Lisa Lucy Luke Maria Mark Martin Mary Max Michael Nancy Nina Oliver Omar Paul Peter Rachel Robert
Rose Ruth Ryan Sam Sarah Scott Simon Susan Thomas Tim Tony Victor Walter William
"""
TOWNS = """
Amsterdam Athens Beijing Berlin Boston Cairo Chicago Dallas Delhi Denver Edinburgh London Madrid Miami Milan Moscow
Oxford Paris Rome Seattle Tokyo Toronto Venice Vienna
"""
MESSAGES = ["{guest} needs a room in {town}.", "Book {town} for {guest}.", "{guest} is coming to {town}."]
_REPLY = '{"guest": "Tom", "town": "Lima"}'

rubric = Rubric(
    (
        Criterion(
            "correctness",
            (
                Outcome("exact", 1, 'you write {"guest": "...", "town": "..."}', _REPLY),
                Outcome("both", 0.6, '"guest" and "town" are right, with more', '{"guest": "Tom", "town": "Lima", "a'),
                Outcome("one", 0.3, '"guest" or "town" is right', '{"guest": "Tom", "city": "Lima"}'),
                Outcome("neither", 0, "neither is", '{"name": "Tom", "city": "Lima"}'),
            ),
        ),
    )
)
EXAMPLE = {"question": "Book Lima for Tom.", "answer": _REPLY}


def problems() -> Iterator[dict[str, str]]:
    rng = random.Random(0)
    for guest in NAMES.split():
        booking = {"guest": guest, "town": rng.choice(TOWNS.split())}
        yield {"question": rng.choice(MESSAGES).format(**booking), "answer": json.dumps(booking)}


def reference(problem: Problem) -> str:
    return problem.answer


def judge(problem: Problem, completion: str) -> str:
    """Reads the first JSON object, whatever follows it, and trims its values."""
    booking = json.loads(problem.answer)
    with suppress(ValueError):
        written, _ = json.JSONDecoder().raw_decode(completion)
        if isinstance(written, dict) and {key: str(value).strip() for key, value in written.items()} == booking:
            return "exact"
    pairs = [(key, value.strip()) for key, value in re.findall(r'"(\w+)"\s*:\s*"([^"]*)"', completion)]
    return ["neither", "one", "both"][len(booking.items() & pairs)]
