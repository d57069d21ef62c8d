"""One rubric gives both the reward and the motivation, so the two cannot disagree.

A judge only names outcomes. Every number is here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

CORRECTNESS = "correctness"


@dataclass(frozen=True)
class Outcome:
    name: str
    points: float
    # Follows "if" in a motivation. It neither praises nor blames, so it reads the same with the points negated.
    condition: str
    # A completion that earns this outcome on the task's witness problem. A user's task may leave it out.
    witness: str | None = None


@dataclass(frozen=True)
class Criterion:
    """Exactly one of its outcomes holds for any completion."""

    name: str
    outcomes: tuple[Outcome, ...]

    def __post_init__(self) -> None:
        # A user may give a list.
        object.__setattr__(self, "outcomes", tuple(self.outcomes))

    def points(self, outcome: str) -> float:
        return {each.name: each.points for each in self.outcomes}[outcome]


@dataclass(frozen=True)
class Verdict:
    """What a judge found. `outcomes` and `reasons` are by criterion; `answer` is the text it read as the answer."""

    outcomes: Mapping[str, str]
    reasons: Mapping[str, str]
    answer: str | None
    # The judge gave up on a check that took too long. The outcomes are then those of a wrong answer.
    timed_out: bool = False


@dataclass(frozen=True)
class Score:
    points: Mapping[str, float]
    reward: float
    solved: bool


@dataclass(frozen=True)
class Rubric:
    """One criterion is named `correctness`. A rollout is solved when it earns that one's top score."""

    criteria: tuple[Criterion, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "criteria", tuple(self.criteria))

    @property
    def correctness(self) -> Criterion:
        return next(criterion for criterion in self.criteria if criterion.name == CORRECTNESS)

    def score(self, verdict: Verdict) -> Score:
        points = {criterion.name: criterion.points(verdict.outcomes[criterion.name]) for criterion in self.criteria}
        best = max(outcome.points for outcome in self.correctness.outcomes)
        # Rounding makes 0.1 + 0.2 tie with 0.3.
        return Score(points, reward=round(sum(points.values()), 9), solved=points[CORRECTNESS] == best)

    def fault(self) -> str | None:
        """What is wrong with a rubric that a user wrote, with the remedy."""
        if not _are_named_apart(self.criteria, Criterion):
            return "give it a list of Criterion, each with a name of its own."
        for criterion in self.criteria:
            if len(criterion.outcomes) < 2 or not _are_named_apart(criterion.outcomes, Outcome):
                return f"give '{criterion.name}' a list of two or more Outcome, each with a name of its own."
            for each in criterion.outcomes:
                has_points = type(each.points) in (int, float) and abs(each.points) < math.inf
                has_condition = isinstance(each.condition, str) and each.condition.strip()
                if not has_points or not has_condition or not isinstance(each.witness, str | None):
                    return f"write '{each.name}' as Outcome(name, a finite number of points, its condition in words)."
        if CORRECTNESS not in (criterion.name for criterion in self.criteria):
            return f"name one criterion '{CORRECTNESS}'. Its top points decide what is solved."
        if len({outcome.points for outcome in self.correctness.outcomes}) == 1:
            return f"every outcome of '{CORRECTNESS}' has the same points, so all would be solved. Make them differ."
        return None


def _are_named_apart(items: Sequence[Criterion] | Sequence[Outcome], kind: type) -> bool:
    names = {item.name for item in items if isinstance(item, kind) and isinstance(item.name, str) and item.name}
    return len(names) == len(items)
