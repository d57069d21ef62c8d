"""Judges and scores a completion, and returns it as a `Rollout`."""

from typing import Any

from merf_lite.runs.records import Rollout
from merf_lite.tasks import Problem, Task


def judge_rollout(task: Task, problem: Problem, text: str, **origin: Any) -> Rollout:
    """`origin` has the fields that say where the text came from: step, group, motivated, tokens, entropy and ended."""
    verdict = task.judge(problem, text)
    score = task.rubric.score(verdict)
    return Rollout(
        problem_id=problem.id,
        text=text,
        answer=verdict.answer,
        outcomes=dict(verdict.outcomes),
        points=dict(score.points),
        reasons=dict(verdict.reasons),
        reward=score.reward,
        solved=score.solved,
        solved_any_format=score.solved or task.solved_in_any_format(problem, text),
        timed_out=verdict.timed_out,
        **origin,
    )
