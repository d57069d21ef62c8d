"""The speed benchmarks run and count rightly. No time is asserted."""

import json

import pytest

from benchmarks.sampling_less import LOOP, Group, savings
from benchmarks.speed.floor import operations
from benchmarks.speed.work import Work
from benchmarks.time_to_accuracy import BEST, PAPER, describe, summarize
from merf_lite.preflight.workload import Shape
from tests.helpers import python


def test_the_floor_counts_shared_text_once():
    shape = Shape(layers=1, hidden=1, queries=1, keys=1, feed_forward=1, vocabulary=10, tied_embeddings=True)
    work = Work(prompts=2, motivation=6, question=5, completion=1)
    # 7 weights, a head of 10, and 4 operations for a query and a key. 30 common tokens, and 16 rollouts of 36.
    plain = 2 * (16 * 36 * 7 + 16 * 10) + 4 * 16 * sum(range(1, 37))
    shared = 2 * ((30 + 2 * 5 + 16) * 7 + 16 * 10) + 4 * (sum(range(1, 31)) + 2 * sum(range(31, 36)) + 16 * 36)
    assert [operations(shape, work, each)["reference"] for each in (False, True)] == [plain, shared]


@pytest.mark.slow
def test_it_races_trl_on_equal_work(models):
    process = python("benchmarks/step.py", "A", "--json", "--repeats=1", f"--model={models()}")
    assert process.returncode == 0, process.stderr
    report = json.loads(process.stdout)
    ours, trl = (report["comparisons"]["A"]["contenders"][name] for name in ("merf-lite", "TRL"))
    assert report["speedup"] == pytest.approx(trl["step"]["median"] / ours["step"]["median"])
    assert report["memory_ratio"] == pytest.approx(ours["memory_gb"]["max"] / trl["memory_gb"]["max"])
    assert report["motivation_cost"] is None


def test_savings_are_counted_for_the_same_signal():
    tied = Group([[7] * 50] * 4, [1, 1, 1, 1])
    mixed = Group([list(range(first, first + 50)) for first in range(4)], [1, 0, 0, 0])
    assert list(savings([tied, mixed], pasts=[tied, mixed]).values()) == pytest.approx(
        [200 / 400, 100 / 400, 50 / 400, 4 * (50 - LOOP - 1) / 400, 150 / 400, 50 / 250]
    )


def test_a_seed_that_never_arrives_counts_against_its_side():
    def seed(seconds, arrived=True):
        return {"arrived": arrived, "steps": 2, "seconds": seconds, "generated_tokens": seconds, "trained_tokens": 1}

    results = {BEST: {1: seed(10), 2: seed(30, False)}, PAPER: {1: seed(20), 2: seed(30)}, "TRL": {1: seed(70)}}
    report = summarize(results)
    # TRL is compared on the one seed that it ran.
    assert (report["speedup"], report["token_ratio"]) == (70 / 10, 40 / 25)
    assert "not in 2" in describe(report | {"start": 0.1, "target": 0.5, "device": "a CPU"})
    assert summarize(results | {"TRL": {1: seed(70, False)}})["speedup"] is None


@pytest.mark.slow
def test_every_side_trains_from_the_warm_start_and_is_not_run_twice(models, tmp_path):
    small = {"warm_start.steps": 1, "train.steps": 2, "train.prompts_per_step": 1, "eval.problems": 2}
    settings = [f"--set={key}={value}" for key, value in (small | {"model.name": models()}).items()]
    options = ("--json", "--seeds=1", "--trl-dtype=bfloat16", f"--out={tmp_path}")
    command = ("benchmarks/time_to_accuracy.py", *options, *settings)
    process = python(*command)
    assert process.returncode == 0, process.stderr
    sides = {name: side["seeds"]["1"] for name, side in json.loads(process.stdout)["sides"].items()}
    assert {name: (each["arrived"], each["accuracies"]) for name, each in sides.items()} == dict.fromkeys(
        (BEST, PAPER, "TRL"), (False, [0, 0])
    )
    assert all(2 * 8 <= each["generated_tokens"] <= 2 * 8 * 112 for each in sides.values())
    # TRL computes every rollout's prompt, in each of two updates.
    assert 0 < 4 * sides[PAPER]["trained_tokens"] < sides["TRL"]["trained_tokens"]
    assert python(*command).stdout == process.stdout
    assert "other settings" in python(*command, "--target=0.9").stderr
