"""The paper's reward for Knights and Knaves, which math and reasoning-gym share: totals of 3, -0.5, -1 and -3."""

from abc import abstractmethod
from typing import Literal, NamedTuple

from merf_lite.completion import THINK_OPEN, strict_answer, tagged
from merf_lite.rubric import CORRECTNESS, Criterion, Outcome, Rubric, Verdict
from merf_lite.tasks.task import Problem, Task


class Finding(NamedTuple):
    outcome: Literal["correct", "wrong", "unreadable"]
    reason: str
    # What was read as the answer, where that is less than the whole block.
    answer: str | None = None
    timed_out: bool = False


def strict_rubric(*, correct: tuple[str, str], wrong: tuple[str, str], unreadable: tuple[str, str]) -> Rubric:
    """Each argument is an outcome's condition and an example answer that meets it."""
    right = tagged(correct[1])
    layout = "your reply is exactly one <think> </think> block and then exactly one <answer> </answer> block"
    formats = (
        Outcome("well_formed", 1.0, layout, right),
        Outcome("malformed", -1.0, "it is not", THINK_OPEN + correct[1]),
    )
    answers = (
        Outcome("correct", 2.0, correct[0], right),
        Outcome("wrong", -1.5, wrong[0], tagged(wrong[1])),
        Outcome("unreadable", -2.0, f"{unreadable[0]}, or the tags are not as asked", tagged(unreadable[1])),
    )
    return Rubric((Criterion("format", formats), Criterion(CORRECTNESS, answers)))


class StrictTask(Task):
    """An answer counts only in the right format."""

    @abstractmethod
    def check(self, problem: Problem, answer: str) -> Finding:
        """Judges the text of an answer block."""

    def judge(self, problem: Problem, completion: str) -> Verdict:
        answer, why = strict_answer(completion)
        if answer is None:
            finding = Finding("unreadable", why)
        else:
            finding = self.check(problem, answer) if answer else Finding("unreadable", "the answer block is empty")
        return Verdict(
            outcomes={"format": "malformed" if answer is None else "well_formed", CORRECTNESS: finding.outcome},
            reasons={"format": why, CORRECTNESS: finding.reason},
            answer=answer if finding.answer is None else finding.answer,
            timed_out=finding.timed_out,
        )
