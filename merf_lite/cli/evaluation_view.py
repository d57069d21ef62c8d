"""What `eval` prints: its progress, and a table of accuracy with each interval under its figure."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from merf_lite.cli.terminal import console, duration, say, table
from merf_lite.engine.listener import Listener
from merf_lite.runs.evaluation_plan import EvaluationPlan
from merf_lite.runs.records import Rollout

Figures = Mapping[str, Any]

_SECONDS_BETWEEN_LINES = 15
_MOST_SLICES = 30
_SIDES = {"in": "in distribution", "out": "out of distribution"}


class EvaluationProgress(Listener):
    """A bar in a terminal. Elsewhere, as in a notebook, a line now and then."""

    def __init__(self, plan: EvaluationPlan) -> None:
        self._problems, self._samples = len(plan.problems), plan.config.eval.samples
        self._began = self._last_line = 0.0
        columns = [SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")]
        self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
        self._task = self._bar.add_task("problems", total=self._problems)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def notice(self, message: str) -> None:
        say(message)

    def advanced(self, rollouts: Sequence[Rollout]) -> None:
        now, done = time.monotonic(), len(rollouts) // self._samples
        if not done:
            self._began = now
            self._last_line = -math.inf
            say(f"Sampling {self._problems * self._samples:,} rollouts")
            if console.is_terminal:
                self._bar.start()
            return
        left = duration((now - self._began) / done * (self._problems - done))
        state = f"problems, pass@1 so far {sum(each.solved for each in rollouts) / len(rollouts):.2f}, {left} left"
        self._bar.update(self._task, completed=done, description=state)
        if not console.is_terminal and done < self._problems and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            say(f"{done}/{self._problems} {state}")


def show_evaluation(result: Figures) -> None:
    weights = f"{result['run']} at step {result['step']}" if result["step"] else _first_weights(result)
    samples = f"{result['samples']} a problem at temperature {result['temperature']:g}"
    say(f"Model       {result['model']} ({result['precision']}), {weights}")
    say(f"Task        {result['task']}, with motivation {result['motivation']}")
    say(f"Samples     {samples if result['temperature'] else 'greedy'}, up to {result['max_new_tokens']} tokens")
    say()
    names = list(result["intervals"])
    lines = []
    for label, figures, trivial in _rows(result):
        lines.append([label, figures["problems"], *(f"{figures[name]:.3f}" for name in names), f"{trivial:.3f}"])
        lines.append(["", "", *(_interval(*figures["intervals"][name]) for name in names), ""])
    table(["", "n", *(name.replace("_", " ") for name in names), "trivial"], lines)
    say()
    say('n counts problems. Under each figure is its 95% interval. "any format" is pass@1', style="dim")
    say(f'whatever the tags. "trivial" is the score of "{result["trivial_strategy"]["name"]}".', style="dim")
    for remark in _remarks(result):
        say(remark)


def _rows(result: Figures) -> Iterator[tuple[str, Figures, float]]:
    """As in the paper: the slices in distribution and their total, those out of it and theirs, and then all."""
    slices, trivial = result["slices"], result["trivial_strategy"]["slices"]
    is_listed = 1 < len(slices) <= _MOST_SLICES
    for side in (*_SIDES, None):
        names = [name for name, figures in slices.items() if figures["distribution"] == side]
        yield from ((name or "(none)", slices[name], trivial[name]) for name in names if is_listed)
        if side and names:
            total = result["distributions"][side]
            yield (
                _SIDES[side],
                total,
                sum(trivial[name] * slices[name]["problems"] for name in names) / total["problems"],
            )
    # A large benchmark drowns the small ones in a total over problems.
    sizes = [figures["problems"] for figures in slices.values()]
    if is_listed and max(sizes) >= 2 * min(sizes):
        yield "mean of slices", result["slice_mean"], sum(trivial.values()) / len(trivial)
    yield "all", result, result["trivial_strategy"]["pass@1"]


def _interval(low: float, high: float) -> str:
    """Rounded outwards, so that it still covers."""
    return f"{math.floor(round(low * 100, 6)) / 100:.2f}-{math.ceil(round(high * 100, 6)) / 100:.2f}"


def _remarks(result: Figures) -> Iterator[str]:
    if len(result["slices"]) > _MOST_SLICES:
        yield f"The {len(result['slices'])} slices are too many for a table. --json has them all."
    if result["truncated"] >= 0.1:
        yield f"{result['truncated']:.0%} of rollouts were cut at the token cap, train.max_new_tokens."
    if result["timed_out"]:
        count = round(result["timed_out"] * result["problems"] * result["samples"])
        yield f"The judge ran out of time on {count} of the answers, and counted them as wrong."
    trivial = result["trivial_strategy"]["pass@1"]
    if trivial and result["intervals"]["pass@1"][0] <= trivial:
        yield "pass@1 is not clearly above the trivial strategy's score."


def _first_weights(result: Mapping[str, Any]) -> str:
    return f"with the adapter {result['adapter']}" if result.get("adapter") else "untrained"
