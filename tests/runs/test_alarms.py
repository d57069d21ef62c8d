import json
import re
from math import log
from statistics import fmean

import pytest

from merf_lite import open_run
from merf_lite.preset import DEFAULTS
from merf_lite.rubric import Criterion, Outcome, Rubric
from merf_lite.runs.alarms import Watch
from merf_lite.runs.outcome import Gain
from merf_lite.runs.writer import to_json
from merf_lite.tasks import load_task
from tests.helpers import ROOT, STORED_RUN, small_config
from tests.runs.simulated import RUBRIC, Habits, alarms, changing, healthy, rows, watch


def learning_only_the_format(skill):
    return lambda step: Habits(skill=skill, format=min(0.9, 0.3 + step / 10))


def rising_reward_at_one_accuracy(step):
    kept = min(0.9, 0.3 + step / 50)
    share = 0.15 / kept
    return Habits(skill=log(share / (1 - share)), spread=0, format=kept)


# The habits, the alarms that they raise, and the steps between which the first of those is due.
FAULTS = {
    "too hard": (changing(30, skill=-9, format=1), ["too_hard"], 30, 40),
    "too easy": (changing(30, skill=9, format=1, entropy=0.001), ["too_easy"], 30, 40),
    "one wrong answer": (changing(30, skill=-20, answer="30 - 21", format=1), ["collapsed"], 30, 34),
    "always yes": (changing(30, skill=0, spread=100, answer="yes", format=1), ["collapsed"], 30, 40),
    "one reply a problem": (changing(30, repeats=True, entropy=0.001), ["collapsed"], 40, 46),
    "one wrong reply a problem": (changing(30, repeats=True, skill=-9), ["collapsed"], 30, 40),
    "always or never": (changing(30, skill=0, spread=100, format=1), ["all_tied"], 40, 46),
    "truncation": (changing(30, truncated=0.7), ["truncation"], 30, 40),
    "ties from truncation": (changing(30, truncated=1, format=0), ["truncation"], 30, 40),
    "time-outs": (changing(30, timed_out=0.05), ["judge_timeouts"], 30, 40),
    "entropy": (changing(30, entropy=0.01), ["entropy_collapse"], 30, 46),
    "never in the format": (lambda _: Habits(format=0), ["too_hard", "constant_criterion"], 8, 8),
    "always in the format": (lambda _: Habits(format=1), ["constant_criterion"], 25, 35),
    "flat": (lambda _: Habits(format=0.9), ["not_learning"], 100, 200),
    "an empty think block": (changing(30, Habits(length=300), length=45, thinks=False), ["lost_reasoning"], 30, 34),
    "a shrinking reply": (changing(30, Habits(length=300), length=15), ["lost_reasoning"], 30, 34),
    "only the format": (learning_only_the_format(-20), ["reward_without_accuracy"], 10, 10),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_raises_its_own_alarm_in_time(fault):
    habits, names, earliest, latest = FAULTS[fault]
    raised = alarms(habits, latest + 20)
    assert list(raised) == names
    assert earliest <= raised[names[0]]["step"] <= latest
    for alarm in raised.values():
        assert list(alarm) == ["name", "step", "message", "remedy"]
        assert set(re.findall(r"\b(?:train|prompt|engine|warm_start)\.\w+", alarm["remedy"])) <= set(DEFAULTS)


@pytest.mark.parametrize(("prompts", "seed"), [(2, 0), (2, 1), (4, 0), (4, 1), (8, 0), (8, 1), (16, 0)])
def test_a_healthy_run_is_left_in_peace(prompts, seed):
    metrics, watching = list(rows(healthy, 300, prompts, seed)), watch(prompts)
    assert 0.3 < fmean(row["tied_groups"] for row in metrics) < 0.5
    assert metrics[20]["outcomes"]["format"].keys() == {"kept"}
    assert [alarm for row in metrics for alarm in watching.observe(row)] == []


def test_flat_accuracy_above_zero_is_mostly_found_by_step_150():
    raised = [alarms(rising_reward_at_one_accuracy, 150, seed=seed) for seed in range(6)]
    found = [(name, alarm["step"]) for each in raised for name, alarm in each.items()]
    assert set(found) <= {("reward_without_accuracy", 100), ("reward_without_accuracy", 150)}
    assert len(found) >= 4


def test_a_run_that_learned_early_and_levelled_off_is_left_in_peace():
    assert alarms(changing(4, Habits(skill=-4, format=0.4), skill=0, format=0.99), 200) == {}


def test_a_brief_fault_is_no_alarm():
    assert alarms(lambda step: Habits(truncated=1, format=0) if step in (1, 2, 20, 21) else Habits(), 40) == {}


def test_the_repeated_answer_is_quoted_as_text():
    message = alarms(lambda _: Habits(skill=-20, answer="\x1b[2J" + "x" * 1000), 4)["collapsed"]["message"]
    assert "'\\x1b[2Jxxx" in message
    assert len(message) < 200
    assert "an empty answer" in alarms(lambda _: Habits(skill=-20, answer=" "), 4)["collapsed"]["message"]


def test_a_criterion_that_is_meant_to_pay_nothing_may_be_constant():
    free = Criterion("style", (Outcome("plain", 0, "", ""), Outcome("fancy", 0, "", "")))
    watching = watch(rubric=Rubric((*RUBRIC.criteria, free)))
    for row in rows(healthy, 40):
        watching.observe(row | {"outcomes": row["outcomes"] | {"style": {"plain": 64}}})
    assert watching.alarms == []


@pytest.mark.parametrize(
    ("gaps", "step"),
    [
        ([(1e-6, 1e-6), (1e-6, 0.05), (1e-6, 0.2)], None),
        ([(0.031, 0.03), (0.034, 0.03), (0.03, 0.04)], None),  # Rounding outweighs a young adapter.
        ([(1e-5, 1e-6), (1e-4, 1e-6), (1e-3, 1e-6)], None),
        ([(0.1, 0.02), (0.02, 0.1), (None, None)], None),
        ([(0.02, 0.02), (0.05, 0.02), (0.1, 0.02), (0.2, 0.02)], 15),
        ([(0.05, 0.0), (0.1, 0.0)], 10),
    ],
)
def test_a_sampler_that_stays_with_the_base_model(gaps, step):
    watching = watch()
    for row in rows(healthy, 5 * len(gaps)):
        gap = dict(zip(["adapter", "base"], gaps[row["step"] // 5 - 1], strict=True))
        watching.observe(row | {"sampler_gap": None if row["step"] % 5 else gap})
    assert [(alarm["name"], alarm["step"]) for alarm in watching.alarms] == ([("stale_sampler", step)] if step else [])


def test_stored_rows_replay_to_the_same_alarms():
    live, replayed = watch(), watch()
    for row in rows(changing(12, truncated=0.8, timed_out=0.1, entropy=float("nan")), 40):
        assert live.observe(row) == replayed.observe(json.loads(to_json(row)))
    assert len(live.alarms) == 2


def test_the_stored_runs_rows_are_read():
    config = small_config("unused", {"train.prompts_per_step": 8})
    watching = Watch(config, load_task(config.task).rubric)
    row = open_run(STORED_RUN).metrics()[0] | {"truncated": 1.0}
    raised = [alarm for step in range(1, 20) for alarm in watching.observe(row | {"step": step})]
    assert [alarm["name"] for alarm in raised] == ["truncation"]
    assert raised == watching.alarms


def test_the_docs_list_every_alarm():
    documented = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "alarms.md").read_text("utf-8"), re.MULTILINE))
    simulated = {name for _, names, _, _ in FAULTS.values() for name in names}
    assert documented == simulated | {"stale_sampler", "needs_motivation"}


@pytest.mark.parametrize("seed", range(5))
def test_300_flat_steps_never_pass_in_silence(seed):
    assert "not_learning" in alarms(lambda _: Habits(format=0.9), 300, prompts=4, seed=seed)


@pytest.mark.parametrize(
    ("steps", "before", "after", "is_raised"),
    [(12, 0.1, 0.1, True), (12, 0.5, 0.3, True), (12, 0.1, 0.2, False), (12, 0.95, 0.95, False), (3, 0.1, 0.1, False)],
)
def test_a_run_that_ends_where_it_began_is_told(steps, before, after, is_raised):
    watching = watch()
    for row in rows(healthy, steps):
        watching.observe(row)
    raised = watching.conclude(Gain(before, after, 0.04, (-1, 1)))
    assert [alarm["name"] for alarm in raised] == ["not_learning"] * is_raised


@pytest.mark.parametrize(
    ("interval", "warm_steps", "advice"),
    [
        ((-0.24, -0.04), 0, "lower train.learning_rate"),
        ((-0.3, 0.02), 0, "higher train.learning_rate"),
        ((-0.3, 0.02), 30, "more warm_start.steps"),
    ],
)
def test_the_remedy_for_not_learning_fits_the_run(interval, warm_steps, advice):
    watching = watch(warm_steps=warm_steps)
    for row in rows(healthy, 12):
        watching.observe(row)
    (alarm,) = watching.conclude(Gain(0.83, 0.69, 0.05, interval))
    assert advice in alarm["remedy"]


def test_a_run_that_scores_only_with_its_motivation_is_sent_to_guide():
    watching = watch()
    for row in rows(healthy, 12):
        watching.observe(row)
    (alarm,) = watching.conclude(Gain(0.05, 0.07, 0.04, (-0.1, 0.1)), Gain(0.07, 0.66, 0.05, (0.4, 0.7)))
    assert alarm["name"] == "needs_motivation"
    assert "0.66 with the motivation, and only 0.07 without" in alarm["message"]
    assert "train.motivation_mode=guide" in alarm["remedy"]


@pytest.mark.parametrize(("unguided", "expected"), [(1.0, ["too_easy"]), (None, [])])
def test_a_task_is_not_too_easy_while_only_guided_rollouts_show_it(unguided, expected):
    watching = watch(mode="guide")
    for row in rows(FAULTS["too easy"][0], 45):
        watching.observe(row | {"unguided_accuracy": unguided})
    assert [alarm["name"] for alarm in watching.alarms if alarm["name"] == "too_easy"] == expected
