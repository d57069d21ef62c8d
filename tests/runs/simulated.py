"""Simulated runs: each problem has a difficulty, and the model's habits change from step to step."""

import random
from dataclasses import dataclass, replace
from math import exp

from merf_lite.rubric import CORRECTNESS, Criterion, Outcome, Rubric
from merf_lite.runs.alarms import Watch
from merf_lite.runs.records import Rollout, summarize_step
from tests.helpers import small_config

# As in Knights and Knaves, an answer in the wrong format is not read.
POINTS = {"format": {"kept": 1, "broken": -1}, CORRECTNESS: {"correct": 2, "wrong": -1.5, "unread": -2}}
RUBRIC = Rubric(
    tuple(
        Criterion(name, tuple(Outcome(outcome, points, "", "") for outcome, points in outcomes.items()))
        for name, outcomes in POINTS.items()
    )
)


@dataclass(frozen=True)
class Habits:
    # The log-odds of solving a middling problem, and how widely problems differ from that.
    skill: float = -1.0
    spread: float = 2.0
    format: float = 0.99
    truncated: float = 0.1
    timed_out: float = 0.0
    entropy: float = 0.5
    # One answer for every problem, and one reply for a whole group.
    answer: str | None = None
    repeats: bool = False
    length: int = 100
    thinks: bool = True


def healthy(step):
    """Learns the format in 15 steps, and takes 300 to go from about 0.15 to 0.5, as in the paper."""
    return Habits(
        skill=-2.6 + 2.6 * step / 300,
        format=min(1.0, 0.4 + step / 25),
        truncated=0.1 + 0.3 * exp(-step / 20),
        timed_out=0.002,
        entropy=0.1 + 0.5 * exp(-step / 80),
    )


def rows(habits_at, steps, prompts=8, seed=0):
    draw = random.Random(seed)
    for step in range(1, steps + 1):
        habits = habits_at(step)
        rollouts = [each for group in range(prompts) for each in _group(habits, step, group, draw)]
        yield {"step": step, **summarize_step(rollouts)}


def watch(prompts=8, rubric=RUBRIC, warm_steps=0, mode="prompt"):
    settings = {"train.prompts_per_step": prompts, "train.group_size": 8, "warm_start.steps": warm_steps}
    return Watch(small_config("unused", settings | {"train.motivation_mode": mode}), rubric)


def alarms(habits_at, steps, prompts=8, seed=0):
    watching = watch(prompts)
    return {alarm["name"]: alarm for row in rows(habits_at, steps, prompts, seed) for alarm in watching.observe(row)}


def changing(at, before=None, **after):
    """Habits that change at a step."""
    before = before or Habits()
    return lambda step: replace(before, **after) if step >= at else before


def _group(habits, step, group, draw):
    chance = 1 / (1 + exp(-draw.gauss(habits.skill, habits.spread)))

    def rollout():
        formatted = draw.random() < habits.format
        solved = formatted and draw.random() < chance
        outcomes = {
            "format": "kept" if formatted else "broken",
            CORRECTNESS: "correct" if solved else "wrong" if formatted else "unread",
        }
        points = {name: POINTS[name][outcome] for name, outcome in outcomes.items()}
        text = f"<think>{'Working. ' * habits.thinks}</think>{draw.random()}"
        answer = None if not formatted else text if habits.answer is None else habits.answer
        return Rollout(
            step, group, "", True, text, answer, outcomes, points, {},
            reward=sum(points.values()), solved=solved, tokens=habits.length, entropy=habits.entropy,
            ended="length" if draw.random() < habits.truncated else "stop_token",
            timed_out=draw.random() < habits.timed_out,
        )  # fmt: skip

    return [rollout()] * 8 if habits.repeats else [rollout() for _ in range(8)]
