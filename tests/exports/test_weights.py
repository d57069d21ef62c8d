import errno
import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from merf_lite.engine.commands import export as exporting
from merf_lite.errors import MerfError
from merf_lite.exports.plan import plan_export
from merf_lite.runs.outcome import Gain
from merf_lite.runs.store import Run
from tests.exports.exporting import AWKWARD, described, export, replies_by_the_card
from tests.helpers import DATA, contents


def test_an_adapter_is_the_runs_own(run, adapter):
    name = "adapter_model.safetensors"
    assert (adapter / name).read_bytes() == (run.adapter / name).read_bytes()
    assert described(adapter)["scores"]["trained"]["pass@1"] == run.evals()[-1]["pass@1"]


def test_a_merged_model_is_in_16_bits_and_was_scored(merged):
    assert {weight.dtype for weight in load_file(merged / "model.safetensors").values()} == {torch.bfloat16}
    assert "quantization_config" not in json.loads((merged / "config.json").read_text())
    assert described(merged)["scores"]["merged"]["problems"] == 3
    assert described(merged)["warnings"] == []
    assert [path.name for path in merged.parent.iterdir()] == ["merged"]
    assert {path.stat().st_mode for path in merged.iterdir()} == {(merged / "README.md").stat().st_mode}


@pytest.mark.parametrize("format", ["adapter", "merged"])
def test_it_carries_its_prompt_and_its_card(run, format, request):
    folder = request.getfixturevalue(format)
    prompt, card = described(folder)["prompt"], (folder / "README.md").read_text()
    assert (prompt["system"], prompt["prefill"], prompt["stop_tokens"]) == (AWKWARD, "<think>", ["<|im_end|>"])
    asked = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Q"}], add_generation_prompt=True, tokenize=False
    )
    assert (
        asked
        == f"<|im_start|>system\n{AWKWARD}<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n<think>"
    )
    assert asked == prompt["before"] + "Q" + prompt["after"]
    assert json.loads((folder / "generation_config.json").read_text())["eos_token_id"] == prompt["stop_token_ids"]
    for part in ("on countdown", run.manifest["motivation_text"], "| Trained adapter | 0.000 |", "````text\n<|im_s"):
        assert part in card
    assert run.config().model.name not in card


def test_the_stored_format_is_kept(merged):
    stored, now = json.loads((DATA / "export-v1" / "export.json").read_text()), described(merged)
    assert now.keys() >= stored.keys()
    assert now["prompt"].keys() >= stored["prompt"].keys()
    assert now["scores"]["merged"].keys() >= stored["scores"]["merged"].keys()


@pytest.mark.slow
def test_the_cards_examples_run_without_merf_lite(adapter, merged):
    replies = replies_by_the_card(adapter, merged)
    assert [reply.startswith("<think>") and len(reply) > 10 for reply in replies] == [True, True]


def test_a_checkpoint_that_the_run_never_evaluated_is_scored(run, tmp_path):
    before = contents(run.path)
    description = described(export(run, "adapter", tmp_path, checkpoint="1", overrides={"eval.problems": 2}))
    assert description["step"] == 1
    assert [score and score["problems"] for score in description["scores"].values()] == [2, 2, None]
    assert contents(run.path) == before


def test_the_best_checkpoint(finished_run, tmp_path):
    planned = plan_export(finished_run.path, "adapter", tmp_path, checkpoint="best")
    assert planned.evaluation.weights.step == finished_run.best_checkpoint().step


def test_a_fall_reaches_the_card(run, tmp_path, monkeypatch):
    solved = [replace(rollout, solved=True) for rollout in run.eval_rollouts(2)]
    monkeypatch.setattr(Run, "eval_rollouts", lambda *_: solved)
    (warning,) = described(export(run, "merged", tmp_path))["warnings"]
    assert "1.000 to 0.000" in warning
    assert "1.000 to 0.000" in (tmp_path / "README.md").read_text()


def test_a_model_too_large_to_score_is_kept(run, tmp_path, monkeypatch):
    def evaluate(*_):
        raise MerfError("Cannot load") from torch.OutOfMemoryError()

    monkeypatch.setattr(exporting, "evaluate", evaluate)
    description = described(export(run, "merged", tmp_path))
    assert description["scores"]["merged"] is None
    assert "was not scored" in description["warnings"][0]


@pytest.mark.parametrize(
    ("failure", "seen"), [(OSError(errno.ENOSPC, "No space left"), MerfError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_at_the_very_end_leaves_nothing(run, tmp_path, monkeypatch, failure, seen):
    def fail(*_):
        raise failure

    monkeypatch.setattr(exporting, "model_card", fail)
    with pytest.raises(seen):
        export(run, "merged", tmp_path / "new" / "out", scores_again=False)
    assert list(tmp_path.iterdir()) == []


def test_what_a_killed_export_left_is_removed(run, tmp_path):
    (tmp_path / ".out.99999999.tmp").mkdir()
    export(run, "adapter", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("is_needed", [True, False])
def test_the_card_says_which_prompt_to_use(run, tmp_path, monkeypatch, is_needed):
    gain = Gain(0.07 if is_needed else 0.6, 0.66, 0.05, (0.01, 0.7))
    monkeypatch.setattr(exporting, "motivation_gain", lambda _, step: gain if step == 2 else None)
    told = described(export(run, "adapter", tmp_path, checkpoint="1"))["with_motivation"]
    assert told["step"] == 2
    card = (tmp_path / "README.md").read_text()
    question = next(each.question for each in run.problems("train") if each.id == run.rollouts(1)[0].problem_id)
    assert told["before"] + question + told["after"] == run.manifest["prompt"]["first"]
    assert (f"{told['before']}QUESTION" in card, "the prompt must hold it" in card) == (is_needed, is_needed)
    assert ("Leave it out in use" in card) != is_needed
