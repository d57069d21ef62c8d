"""Knights and Knaves: knights always tell the truth, knaves always lie, and each person makes one statement."""

from functools import cached_property
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from merf_lite.completion import last_lines, loose_answer, tagged
from merf_lite.settings import CommaSeparated, Seed
from merf_lite.tasks.knights import puzzles
from merf_lite.tasks.knights.roles import Unreadable, read_roles, write_roles
from merf_lite.tasks.knights.rows import COLUMNS, make_problem, read_problem, slice_name
from merf_lite.tasks.knights.traces import read_statements, search_trace
from merf_lite.tasks.published import Part, PublishedSettings, PublishedTask, Split, in_turns
from merf_lite.tasks.readers import Row
from merf_lite.tasks.strict import Finding, StrictTask, strict_rubric
from merf_lite.tasks.task import Problem

__all__ = ["Knights", "KnightsSettings"]

HUB_ID = "K-and-K/knights-and-knaves"
# The paper's counts, for each number of people.
TRAIN_EACH = 900
TEST_EACH = 100

Sizes = Annotated[tuple[Annotated[int, Field(ge=2, le=8)], ...], CommaSeparated]


class KnightsSettings(PublishedSettings):
    name: Literal["knights"] = Field("knights", description="The task.")
    people: Sizes = Field((3, 4, 5, 6, 7), min_length=1, description="How many people a training puzzle has.")
    test_people: Sizes = Field((2, 3, 4, 5, 6, 7, 8), min_length=1, description="How many people a test puzzle has.")
    seed: Seed = Field(0, description="Seeds the generator.")


class Knights(StrictTask, PublishedTask):
    settings: KnightsSettings
    rubric = strict_rubric(
        correct=("your answer gives every person their true role", "Ann is a knave\nBo is a knight"),
        wrong=("it gives every person a role, and at least one is not their true one", "Ann and Bo are knights"),
        unreadable=("it is unreadable, leaves a person out or gives a person both roles", "Ann is a knave"),
    )
    witness_problem = make_problem(
        "On an island, everyone is a knight, who always tells the truth, or a knave, who always lies. You meet 2 "
        'people: Ann and Bo. Ann says, "Ann is a knight and Bo is a knave." Bo says, "Ann is a knave or Ann is a '
        'knight." Who is a knight and who is a knave?',
        ["Ann", "Bo"],
        [False, True],
    )
    trivial_strategy = "call everyone a knight"
    columns = COLUMNS

    def __init__(self, settings: KnightsSettings) -> None:
        self.settings = settings

    def generate(self, split: Split, count: int | None) -> list[Problem]:
        each = TEST_EACH if split == "test" else count or TRAIN_EACH
        sizes = [islice(puzzles.generate(people, split, self.settings.seed), each) for people in self._sizes(split)]
        groups = [(make_problem(puzzle.text, puzzle.names, puzzle.solution) for puzzle in size) for size in sizes]
        return list(islice(in_turns(groups), count))

    def problem_from_row(self, row: Row) -> Problem:
        return read_problem(row)

    def has_test_split(self, source: str) -> bool:
        return source == HUB_ID

    def parts(self, source: str, split: Split | None) -> list[Part]:
        if source != HUB_ID:
            return [Part(source)]
        if split is None:
            return [Part(source, config, f"{size}ppl") for config in ("train", "test") for size in range(2, 9)]
        # The hub has 1,000 training puzzles a size. Logic-RL, whose code the paper uses, trains on the first 900.
        stop = TRAIN_EACH if split == "train" else None
        return [Part(source, split, f"{size}ppl", stop=stop) for size in self._sizes(split)]

    def answer_key(self, problem: Problem) -> object:
        return dict(zip(problem.data["names"], problem.data["solution"], strict=True))

    def check(self, problem: Problem, answer: str) -> Finding:
        names, solution = problem.data["names"], problem.data["solution"]
        try:
            roles = read_roles(answer, names)
        except Unreadable as error:
            return Finding("unreadable", str(error))
        if wrong := [name for name, role, true_role in zip(names, roles, solution, strict=True) if role != true_role]:
            return Finding("wrong", f"it is wrong about {', '.join(wrong)}")
        return Finding("correct", "every role is right")

    def solved_in_any_format(self, problem: Problem, completion: str) -> bool:
        """The shortest ending that gives everyone a role counts, since reasoning tries out other roles first."""
        text = loose_answer(completion)
        endings = [last_lines(text, count) for count in range(1, len(problem.data["names"]) + 4)]
        for ending in (endings[0].rpartition(". ")[2], *endings):
            if (outcome := self.check(problem, ending).outcome) != "unreadable":
                return outcome == "correct"
        return False

    def distribution(self, slice_name: str) -> str | None:
        return "in" if slice_name in self._trained_slices else "out"

    def trivial_completion(self, problem: Problem) -> str:
        return tagged(_everyone(problem, True))

    def worked_reply(self, problem: Problem) -> str | None:
        return search_trace(problem.question, problem.data["names"])

    def is_reserved(self, problem: Problem) -> bool:
        statements = read_statements(problem.question, problem.data["names"])
        return not (self.settings.file or self.settings.test_file) and puzzles.is_for_testing(statements)

    def degenerate_completions(self, problem: Problem) -> dict[str, str]:
        both = f"{_everyone(problem, True)}\n{_everyone(problem, False)}"
        return super().degenerate_completions(problem) | {"both roles for everyone": tagged(both)}

    def _sizes(self, split: Split) -> list[int]:
        return sorted(set(self.settings.people if split == "train" else self.settings.test_people))

    @cached_property
    def _trained_slices(self) -> set[str]:
        if self.settings.file in ((), (HUB_ID,)):
            return set(map(slice_name, self.settings.people))
        return {problem.slice for problem in self.train_problems()}


def _everyone(problem: Problem, role: bool) -> str:
    return write_roles(problem.data["names"], [role] * len(problem.data["names"]))
