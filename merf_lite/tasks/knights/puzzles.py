"""A seeded generator of Knights and Knaves puzzles with exactly one solution, in the published mix of statements.

A hash of a puzzle's logic decides its split. So no test puzzle occurs in training under other names or another seed.
"""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from merf_lite.stats import stable_hash

# A claim that the person at this index is a knight (True) or a knave (False).
Claim = tuple[int, bool]

# Two people allow only a few hundred puzzles, of which the test set needs a hundred.
_ONE_TEST_PUZZLE_IN = 3
# After this many draws in a row with nothing new, a size's puzzles count as used up.
_PATIENCE = 5000
_FORMS = {
    "plain": "{} is a {}",
    "not": "{} is not a {}",
    "and": "{} is a {} and {} is a {}",
    "or": "{} is a {} or {} is a {}",
    "if": "If {} is a {}, then {} is a {}",
    "iff": "{} is a {} if and only if {} is a {}",
}
_QUOTES = ('{} says, "{}."', '{} claims, "{}."', '{} tells you, "{}."', '{} states, "{}."', '{} remarks, "{}."')
_NAMES = (
    "Ada", "Amir", "Anna", "Ben", "Carla", "Chen", "Clara", "Dana", "Diego", "Elena", "Eric", "Farah", "Felix", "Gina",
    "Hana", "Hugo", "Ines", "Ivan", "Jade", "Jonas", "Kai", "Karen", "Leo", "Lena", "Marco", "Maya", "Nadia", "Nico",
    "Olga", "Omar", "Paula", "Peter", "Priya", "Rosa", "Ravi", "Sam", "Sara", "Tariq", "Tina", "Uma", "Victor", "Vera",
    "Wendy", "Yara", "Yusuf", "Zoe",
)  # fmt: skip


class Statement(NamedTuple):
    form: str
    claims: tuple[Claim, ...]


class Puzzle(NamedTuple):
    text: str
    names: list[str]
    solution: list[bool]
    # Person i makes statement i.
    statements: tuple[Statement, ...]


def generate(people: int, split: Literal["train", "test"], seed: int) -> Iterator[Puzzle]:
    """Different puzzles of one size, for as long as there are any."""
    rng = random.Random(stable_hash("knights", people, split, seed))
    seen = set()
    misses = 0
    while misses < _PATIENCE:
        misses += 1
        statements = tuple(_draw(rng, people, speaker) for speaker in range(people))
        solution = _only_solution(statements)
        if solution is None or (logic := _logic(statements)) in seen:
            continue
        if is_for_testing(statements) == (split == "test"):
            seen.add(logic)
            misses = 0
            names = rng.sample(_NAMES, people)
            yield Puzzle(_tell(rng, names, statements), names, solution, statements)


def is_for_testing(statements: Sequence[Statement]) -> bool:
    return stable_hash(_logic(statements)) % _ONE_TEST_PUZZLE_IN == 0


def _logic(statements: Sequence[Statement]) -> tuple[tuple[str, tuple[Claim, ...]], ...]:
    return tuple((form, claims) for form, claims in statements)


def _draw(rng: random.Random, people: int, speaker: int) -> Statement:
    form = rng.choice(list(_FORMS))
    return Statement(form, tuple(rng.sample(_claims_open_to(speaker, people), _FORMS[form].count("{}") // 2)))


@cache
def _claims_open_to(speaker: int, people: int) -> list[Claim]:
    # As in the published puzzles, nobody calls themselves a knave.
    return [(person, role) for person in range(people) for role in (True, False) if (person, role) != (speaker, False)]


@cache
def _worlds_where_knight(people: int) -> list[int]:
    """For each person, a set of assignments as bits. In assignment w, person i is a knight if bit i of w is set."""
    return [sum(1 << world for world in range(2**people) if world >> person & 1) for person in range(people)]


def _only_solution(statements: Sequence[Statement]) -> list[bool] | None:
    knight = _worlds_where_knight(len(statements))
    possible = 2**2 ** len(statements) - 1
    for speaker, (form, claims) in enumerate(statements):
        worlds = [knight[person] if role else ~knight[person] for person, role in claims]
        a, b = worlds[0], worlds[-1]
        holds = {"plain": a, "not": ~a, "and": a & b, "or": a | b, "if": ~a | b, "iff": ~(a ^ b)}[form]
        possible &= ~(holds ^ knight[speaker])
    return [bool(possible & worlds) for worlds in knight] if possible.bit_count() == 1 else None


def _tell(rng: random.Random, names: list[str], statements: Sequence[Statement]) -> str:
    sentences = [
        "On an island, everyone is a knight, who always tells the truth, or a knave, who always lies.",
        f"You meet {len(names)} people: {', '.join(names[:-1])} and {names[-1]}.",
    ]
    for speaker, (form, claims) in zip(names, statements, strict=True):
        words = [word for person, role in claims for word in (names[person], "knight" if role else "knave")]
        sentences.append(rng.choice(_QUOTES).format(speaker, _FORMS[form].format(*words)))
    return " ".join([*sentences, "Who is a knight and who is a knave?"])
