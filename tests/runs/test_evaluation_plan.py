import shutil

import pytest

from merf_lite import open_run
from merf_lite.errors import MerfError
from merf_lite.runs.evaluation_plan import plan_evaluation
from tests.helpers import STORED_RUN


@pytest.mark.parametrize(
    ("overrides", "samples", "temperature"),
    [
        ({}, 8, 1.0),
        ({"train.temperature": "0.7"}, 8, 0.7),
        ({"eval.samples": "4"}, 4, 1.0),
        ({"eval.temperature": "0.6"}, 8, 0.6),
        ({"eval.temperature": "0"}, 1, 0),
        ({"eval.samples": "1"}, 1, 0),
        ({"eval.samples": "1", "eval.temperature": "0.6"}, 1, 0.6),
    ],
)
def test_a_greedy_preset_is_sampled_unless_told_otherwise(overrides, samples, temperature):
    settings = plan_evaluation(preset="countdown-tiny", overrides={"eval.problems": 1, **overrides}).config.eval
    assert (settings.samples, settings.temperature) == (samples, temperature)


def test_a_preset_that_samples_keeps_its_settings(tmp_path):
    preset = tmp_path / "preset.yaml"
    preset.write_text("model: unused\neval: {problems: 1, samples: 32, temperature: 0.6}")
    settings = plan_evaluation(preset=preset).config.eval
    assert (settings.samples, settings.temperature) == (32, 0.6)
    assert plan_evaluation(preset=preset, overrides={"eval.temperature": 0}).config.eval.samples == 1


def test_the_motivation_is_left_out_unless_asked_for():
    def chosen(**options):
        return plan_evaluation(STORED_RUN, checkpoint="0", **options).config.motivation

    assert (open_run(STORED_RUN).config().motivation, chosen()) == ("ground-truth", "none")
    assert chosen(overrides={"motivation": "adverse"}) == chosen(motivation="adverse") == "adverse"


def test_the_choice_of_weights(finished_run):
    def chosen(checkpoint):
        weights = plan_evaluation(finished_run.path, checkpoint=checkpoint).weights
        return weights.step, weights.adapter

    best = finished_run.best_checkpoint()
    assert chosen(None) == chosen("Latest") == chosen("5") == (5, finished_run.adapter)
    assert chosen("4") == chosen("000004") == (4, finished_run.path / "checkpoints" / "000004")
    assert chosen("best") == chosen(str(best.step))
    assert chosen("0") == (0, None)


def test_an_unfinished_run_gives_its_latest_whole_checkpoint(finished):
    copy = finished.path
    shutil.rmtree(copy / "adapter")
    (copy / "checkpoints" / "000005" / "adapter_model.safetensors").write_bytes(b"cut")
    assert plan_evaluation(copy).weights.step == 4
    with pytest.raises(MerfError, match=r"step 5 .* damaged"):
        plan_evaluation(copy, checkpoint="5")

    shutil.rmtree(copy / "checkpoints")
    with pytest.raises(MerfError, match=r"no checkpoint yet.*--checkpoint 0"):
        plan_evaluation(copy)
    with pytest.raises(MerfError, match="none is the best"):
        plan_evaluation(copy, checkpoint="best")


def test_a_run_is_evaluated_on_its_own_test_problems(finished_run):
    def problems(overrides):
        return plan_evaluation(finished_run.path, overrides=overrides).problems

    own = finished_run.problems("test")
    assert problems({}) == own
    assert problems({"eval.problems": 2}) == own[:2]
    more = problems({"eval.problems": 6})
    assert (len(more), more[:3]) == (6, own)


def test_problems_that_the_run_has_seen_are_left_out(finished_run, monkeypatch):
    seen = finished_run.problems("train")[:2] + finished_run.problems("validation")[:1]
    unseen = finished_run.problems("test")
    monkeypatch.setattr("merf_lite.tasks.countdown.Countdown.test_problems", lambda _, count: (seen + unseen)[:count])
    planned = plan_evaluation(finished_run.path, overrides={"eval.problems": 6})
    assert planned.problems == unseen
    assert "3 problems" in planned.notices[0]
    with pytest.raises(MerfError, match="every one of these problems"):
        plan_evaluation(finished_run.path, overrides={"task.max_number": 50})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": None}, "Give either"),
        ({"preset": "countdown-tiny"}, "Give either"),
        ({"run": None, "preset": "countdown-tiny", "checkpoint": "best"}, "no checkpoints"),
        ({"run": "nowhere"}, "no run at nowhere"),
        ({"checkpoint": "3"}, r"steps: 0, .*4, 5 "),
        ({"checkpoint": "-1"}, "a step, best or latest"),
        ({"checkpoint": ""}, "a step, best or latest"),
        ({"checkpoint": "9" * 5000}, "a step, best or latest"),
        ({"motivation": "groundtruth"}, "ground-truth"),
        ({"overrides": {"lora.alpha": 1}}, "its own lora settings"),
        ({"overrides": {"eval.motivations": "adverse"}}, "--motivation"),
        ({"overrides": {"eval.samples": 0}}, "eval.samples cannot be"),
        ({"overrides": {"eval.samples": 4, "eval.temperature": 0}}, "would be the same"),
        ({"overrides": {"eval.sample": 4}}, "eval.samples"),
    ],
)
def test_mistakes(finished_run, options, message):
    with pytest.raises(MerfError, match=message):
        plan_evaluation(**{"run": finished_run.path, **options})
