"""What a task provides: problems, a judge and a rubric."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from merf_lite.completion import tagged
from merf_lite.errors import MerfError
from merf_lite.rubric import Rubric, Verdict
from merf_lite.settings import Settings, Source
from merf_lite.tasks.copies import copy_sources
from merf_lite.tasks.readers import Row, read_rows

SKIP_REMEDY = "To leave such rows out, set task.skip_bad_rows to true."


class TaskSettings(Settings):
    """The `task` section. Each kind of task adds its own settings to these."""

    name: str = Field(min_length=1, description="`countdown`, `knights`, `math`, `qa`, `gym:NAME`, or a task file.")
    file: Source = Field("", description="The training problems: a local file or a hub id.")
    test_file: Source = Field("", description="The test problems: a local file or a hub id.")


@dataclass(frozen=True)
class Problem:
    # Made from the content, so two problems with one id are the same problem.
    id: str
    question: str
    # A reference answer, for people to read. Other answers may be right too.
    answer: str
    # The difficulty or benchmark that results are broken down by.
    slice: str
    # What the judge needs, as JSON values.
    data: Mapping[str, Any]


class Task(ABC):
    """The same settings always give the same problems, and no test problem is a training problem."""

    settings: TaskSettings
    rubric: Rubric
    # A sample problem. Each outcome's example reply (its `witness`) is a reply to it.
    witness_problem: Problem
    # A baseline that answers without reasoning, which a trained model should beat.
    trivial_strategy: str
    # What the user should know of the problems loaded so far, such as how many rows were dropped and why.
    notices: Sequence[str] = ()
    # Names that this task's columns go by. They tell a table's header from the title rows above it.
    columns: Sequence[str] = ()
    # What to do when a warm start wants worked replies, and the task has none.
    worked_reply_remedy = "Give questions with their replies in warm_start.file"
    # task.skip_bad_rows, or None for a task without that setting.
    skip_bad_rows: bool | None = None

    @cached_property
    def origins(self) -> dict[str, str]:
        """The file and row of each problem read so far, by id. `Problem` cannot hold it: runs fingerprint that."""
        return {}

    @abstractmethod
    def train_problems(self) -> list[Problem]: ...

    @abstractmethod
    def test_problems(self, count: int) -> list[Problem]:
        """`count` problems, or all of a smaller set: a prefix of what a larger count gives."""

    @abstractmethod
    def judge(self, problem: Problem, completion: str) -> Verdict:
        """Names one outcome per criterion. `completion` starts with the prefill, and is never evaluated as code."""

    @abstractmethod
    def trivial_completion(self, problem: Problem) -> str: ...

    def problem_from_row(self, row: Row) -> Problem:
        """The problem in one row of a file. Raises `row.error(...)` if the row holds none."""
        raise MerfError("This task makes its own problems, and reads none from a file. Leave the file out.")

    def file_problems(self, source: str | Path) -> list[Problem]:
        """Every usable problem of a file or hub id, in its order and not split."""
        return [self.problem_from_row(row) for row in read_rows(source, self.columns, notice=self.notice)]

    def example_problem(self) -> Problem:
        """A problem to show a prompt with."""
        return self.train_problems()[0]

    def notice(self, message: str) -> None:
        if message not in self.notices:
            self.notices = (*self.notices, message)

    def trivial_accuracy(self, problems: list[Problem]) -> float:
        verdicts = [self.judge(problem, self.trivial_completion(problem)) for problem in problems]
        return sum(self.rubric.score(verdict).solved for verdict in verdicts) / len(problems)

    def reference_completion(self, problem: Problem) -> str | None:
        """A completion that deserves full marks, or None if the task knows no answer to this problem."""
        return tagged(problem.answer) if problem.answer else None

    def worked_reply(self, problem: Problem) -> str | None:
        """A whole reply, reasoning included, for a warm start to imitate. None if the task has none for it."""
        return None

    def all_test_problems(self) -> list[Problem]:
        """Every problem that a larger eval.problems would test on, if there is an end to them."""
        return []

    def overlap_key(self, problem: Problem) -> object:
        """A training problem counts as a held-out one if this is the same."""
        return problem.id

    def is_reserved(self, problem: Problem) -> bool:
        """Whether a problem from elsewhere is on the test side of the task's split, though no test problem itself."""
        return False

    def degenerate_completions(self, problem: Problem) -> dict[str, str]:
        """Completions, by a description, that a sound judge never counts as solved."""
        return {"an empty answer": tagged(""), "the question repeated": tagged(problem.question)}

    def solved_in_any_format(self, problem: Problem, completion: str) -> bool:
        """Whether a completion that is not solved gives the right answer all the same, without the right tags."""
        return False

    def distribution(self, slice_name: str) -> str | None:
        """`in` or `out`, for a task that tests on difficulties which it does not train on."""
        return None

    def identity(self) -> dict[str, str]:
        """Digests, by name, of whatever else affects rewards, such as a user's judge. Resume compares them."""
        return {}

    def copy_into(self, run_folder: Path) -> dict[str, Any]:
        """Copies the user's files into a run, and returns the `task` settings that name the copies relative to it."""
        return copy_sources(self.settings, run_folder)
