"""A run in words: how far it is, its scores, and whether GRPO's gain is more than noise."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from merf_lite.errors import MerfError
from merf_lite.motivation import NONE, evaluation_name
from merf_lite.runs.records import groups_of
from merf_lite.runs.store import Run
from merf_lite.stats import mean_interval


@dataclass(frozen=True)
class Gain:
    """In pass@1 from one evaluation to another, paired by problem."""

    before: float
    after: float
    error: float
    # 95%
    interval: tuple[float, float]

    @property
    def mean(self) -> float:
        return self.after - self.before


def gain_at(run: Run, step: int) -> Gain | None:
    """Since step 0. None if either evaluation's rollouts are lost."""
    return _gain(run, (0, NONE), (step, NONE))


def motivation_gain(run: Run, step: int) -> Gain | None:
    """What putting the run's own motivation into the prompt adds. None if the step was not evaluated both ways."""
    name = evaluation_name(run.manifest["motivation"])
    return None if name == NONE else _gain(run, (step, NONE), (step, name))


def needs_motivation(gain: Gain) -> bool:
    """Whether the model loses half its score or more without the motivation, beyond noise."""
    return gain.interval[0] > 0 and gain.before <= gain.after / 2


def _gain(run: Run, *evaluations: tuple[int, str]) -> Gain | None:
    with suppress(MerfError):
        before, after = (
            {group[0].problem_id: fmean(each.solved for each in group) for group in groups_of(run.eval_rollouts(*at))}
            for at in evaluations
        )
        if before and before.keys() == after.keys():
            changes = [after[key] - before[key] for key in before]
            low, high = mean_interval([(change + 1) / 2 for change in changes])
            error = pstdev(changes) / len(changes) ** 0.5
            return Gain(fmean(before.values()), fmean(after.values()), error, (2 * low - 1, 2 * high - 1))
    return None


class Progress(NamedTuple):
    # Empty for GRPO.
    stage: str
    step: int
    steps: int

    def __str__(self) -> str:
        return f"{self.stage}{self.step:,}/{self.steps:,}"


def progress_of(summary: Mapping[str, Any]) -> Progress:
    warm = summary.get("warm_start")
    at, stage = (warm, "warm-start ") if warm and warm["step"] < warm["steps"] else (summary, "")
    return Progress(stage, at["step"], at["steps"])


def position(summary: Mapping[str, Any]) -> str:
    """How far a run has got, from its summary."""
    return "{}step {:,} of {:,}".format(*progress_of(summary))


def describe_outcome(run: Run) -> list[str]:
    """The scores, and then what they mean. Empty before the first evaluation."""
    rows = [row for row in run.evals() if row["motivation"] == NONE]
    untrained = run.scores(run.untrained_evaluation) if run.head_start else None
    scored: list[tuple[dict[str, Any], str]] = [(untrained, "untrained")] if untrained else []
    for row in rows[:1] + rows[1:][-1:]:
        scored.append((row, f"after step {row['step']}" if row["step"] else run.head_start or "before"))
    if not scored:
        return []
    last = scored[-1][0]
    scores = ", ".join(f"{row['pass@1']:.2f} {when}" for row, when in scored)
    gain = gain_at(run, last["step"]) if last["step"] else None
    told = motivation_gain(run, last["step"])
    return [
        f"Held-out accuracy (pass@1, {last['problems']} problems): {scores}",
        *([_against_noise(gain)] if gain else []),
        _against_trivial(last, run.manifest["trivial_strategy"]),
        *(
            [f"That is without the motivation. With it in the prompt, the model scores {told.after:.2f}."]
            if told
            else []
        ),
    ]


def _against_noise(gain: Gain) -> str:
    low, high = gain.interval
    if low > 0:
        verdict = "That is a gain beyond the noise of these problems"
    else:
        verdict = "That is a loss beyond the noise of these problems" if high < 0 else "That is within noise"
    return f"GRPO changed it by {gain.mean:+.2f}. {verdict} (95% interval {low:+.2f} to {high:+.2f})."


def _against_trivial(last: dict[str, Any], trivial: dict[str, Any]) -> str:
    score = trivial["pass@1"]
    low, high = last.get("intervals", {}).get("pass@1", (0, 1))
    verdict = "is clearly better" if low > score else "is clearly worse" if high < score else "is not clearly better"
    return f'The trivial strategy, "{trivial["name"]}", scores {score:.2f}. The model {verdict}.'
