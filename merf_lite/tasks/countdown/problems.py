"""A seeded generator of solvable Countdown problems, shaped like the published ones.

A hash of a problem's sorted numbers decides its split. So a test problem's numbers never occur in training,
in any order, with any target, under any seed.
"""

import random
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from merf_lite.settings import CommaSeparated, Seed
from merf_lite.stats import stable_hash
from merf_lite.tasks.published import PublishedSettings, Split
from merf_lite.tasks.task import Problem

_ONE_TEST_SET_IN = 4
# After this many draws in a row with nothing new, the settings' problems count as used up.
_PATIENCE = 20_000
# Products and quotients seldom land on a target. Favouring them before the last step gives the published mix,
# in which about half of the problems need more than + and -.
_INNER_WEIGHTS = {"+": 1, "-": 1, "*": 6, "/": 20}


class CountdownSettings(PublishedSettings):
    name: Literal["countdown"] = Field("countdown", description="The task.")
    numbers: Annotated[tuple[Annotated[int, Field(ge=2, le=6)], ...], CommaSeparated] = Field(
        (3, 4), min_length=1, description="How many numbers a generated problem has."
    )
    min_number: int = Field(1, ge=1, description="The smallest number in a generated problem.")
    max_number: int = Field(99, le=10**6, description="The largest number in a generated problem.")
    min_target: int = Field(10, ge=1, description="The smallest generated target.")
    max_target: int = Field(100, le=10**9, description="The largest generated target.")
    operators: Annotated[tuple[Literal["+", "-", "*", "/"], ...], CommaSeparated] = Field(
        ("+", "-", "*", "/"), min_length=1, description="Those that solve a generated problem. An answer may use any."
    )
    descending: bool = Field(False, description="Whether a generated problem lists its largest number first.")
    partial_credit: bool = Field(False, description="Adds 0.2 for using exactly the given numbers.")
    seed: Seed = Field(0, description="Seeds the generator.")

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for kind in ("number", "target"):
            low, high = getattr(self, f"min_{kind}"), getattr(self, f"max_{kind}")
            if low > high:
                raise ValueError(f"task.min_{kind} ({low}) is above task.max_{kind} ({high}). Change one of them.")
        return self


def make_problem(numbers: list[int], target: int, solution: str) -> Problem:
    listed = f"{', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"
    return Problem(
        id=f"countdown-{target}-from-{'-'.join(map(str, sorted(numbers)))}",
        question=(
            "Write an expression that uses each number exactly once, with + - * / and parentheses. "
            f"Put only the expression inside <answer> </answer> tags.\nMake {target} from {listed}."
        ),
        answer=solution,
        slice=f"{len(numbers)} numbers",
        data={"nums": numbers, "target": target},
    )


def generate(settings: CountdownSettings, split: Split, count: int) -> list[Problem]:
    """`count` different problems, or as many as the settings allow. Sizes are interleaved."""
    rng = random.Random(stable_hash("countdown", settings.seed, split))
    problems: dict[str, Problem] = {}
    sizes = list(settings.numbers)
    while sizes and len(problems) < count:
        size = sizes.pop(0)
        for _ in range(_PATIENCE):
            problem = _draw(rng, settings, size, split)
            if problem and problem.id not in problems:
                problems[problem.id] = problem
                sizes.append(size)
                break
    return list(problems.values())


def is_for_testing(numbers: list[int]) -> bool:
    return stable_hash(sorted(numbers)) % _ONE_TEST_SET_IN == 0


def _draw(rng: random.Random, settings: CountdownSettings, size: int, split: Split) -> Problem | None:
    """Joins random numbers with random operations, keeping to positive whole numbers all the way."""
    numbers = [rng.randint(settings.min_number, settings.max_number) for _ in range(size)]
    terms = [(number, str(number)) for number in numbers]
    while len(terms) > 1:
        pair = [terms.pop(rng.randrange(len(terms))) for _ in range(2)]
        (large, left), (small, right) = sorted(pair, reverse=True)
        results = {"+": large + small, "*": large * small}
        if large > small:
            results["-"] = large - small
        if large % small == 0:
            results["/"] = large // small
        results = {sign: result for sign, result in results.items() if sign in settings.operators}
        if not results:
            return None
        weights = [_INNER_WEIGHTS[sign] if terms else 1 for sign in results]
        [sign] = rng.choices(list(results), weights)
        terms.append((results[sign], f"({left} {sign} {right})"))

    target, solution = terms[0]
    if not settings.min_target <= target <= settings.max_target:
        return None
    if is_for_testing(numbers) != (split == "test"):
        return None
    return make_problem(sorted(numbers, reverse=True) if settings.descending else numbers, target, solution[1:-1])
