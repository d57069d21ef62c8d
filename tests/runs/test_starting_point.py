"""A resume in a half-copied folder loses nothing."""

import shlex
import shutil

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from merf_lite import MerfError, Run
from merf_lite.cli import app
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.commands.evaluate import evaluate
from merf_lite.preset import load_config
from merf_lite.runs.evaluation_plan import plan_evaluation
from merf_lite.runs.stopping import Stopped
from tests.exports.exporting import described, export
from tests.helpers import DATA, Notices, StopsAt, contents, results_of, small_config
from tests.runs.damage import WEIGHTS, as_released, delete, edit, truncate

SETTINGS = {"train.steps": 6, "train.checkpoint_every": 2, "eval.every": 1, "eval.validation_problems": 1}


@pytest.fixture(scope="module")
def stopped_run(models, tmp_path_factory):
    """Stopped at step 5, with the checkpoints of steps 1 (the best), 4 and 5."""
    folder = tmp_path_factory.mktemp("stopped")

    class FavoursStep1(StopsAt):
        def evaluated(self, summary):
            if summary["step"] == 1:
                edit(folder / "validation/000001-none.json", **{"pass@1": 1.0})

    with pytest.raises(Stopped):
        train_command.train(
            small_config(models(), SETTINGS | {"eval.problems": 1, "train.max_new_tokens": 4, "motivation": "none"}),
            folder,
            FavoursStep1(5),
        )
    assert [each.step for each in Run(folder).checkpoints()] == [1, 4, 5]
    return folder


@pytest.fixture
def stopped(stopped_run, tmp_path):
    return Run(shutil.copytree(stopped_run, tmp_path / "a run"))


def resume(run, listener=None, **options):
    return train_command.train(run.config(), run.path, listener or Notices(), resume=True, **options)


def refusal(run, **options):
    before = contents(run.path)
    with pytest.raises(MerfError) as raised:
        resume(run, **options)
    assert contents(run.path) == before
    return str(raised.value)


def run_the_remedy(message):
    result = CliRunner().invoke(app, shlex.split(message.rpartition(": merf-lite ")[2]))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("also", [[], ["validation"], ["validation", "status.json", "metrics.jsonl"]])
def test_without_its_checkpoints_a_run_is_not_started_over(stopped, also, is_released):
    if is_released:
        as_released(stopped)
    for name in ("checkpoints", *also):
        delete(stopped.path / name)
    assert "no whole checkpoint" in refusal(stopped, allow_gaps=True)


def test_a_run_without_its_checkpoints_can_be_trained_anew(stopped, tmp_path, monkeypatch):
    delete(stopped.path / "checkpoints")
    monkeypatch.chdir(tmp_path)
    run_the_remedy(refusal(stopped) + " --set train.steps=1")
    assert len(list(tmp_path.glob("runs/*/adapter"))) == 1


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_over(stopped):
    for name in ("checkpoints", "validation"):
        delete(stopped.path / name)
    edit(stopped.path / "status.json", checkpoint=0, state="failed")
    assert resume(stopped).manifest["starts"][-1]["step"] == 0


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    ("damage", "path", "cause"),
    [
        (truncate, "metrics.jsonl", "metrics of steps 3, 4, 5"),
        (delete, "metrics.jsonl", "metrics of steps 1, 2, 3, 4, 5"),
        (delete, "evals", "evaluations of steps 2, 3"),
        (delete, "validation", "validation scores of steps 2, 3"),
        (delete, "checkpoints/000005", "checkpoint at step 5"),
    ],
)
def test_what_cannot_be_computed_again_is_waited_for(stopped, damage, path, cause, is_released):
    if is_released:
        as_released(stopped)
    damage(stopped.path / path)
    message = refusal(stopped)
    assert cause in message
    assert message.endswith("--allow-gaps")


def test_with_allow_gaps_it_rebuilds_what_it_can_and_records_the_rest(stopped, stopped_run):
    truncate(stopped.path / "metrics.jsonl")
    delete(stopped.path / "evals")
    for path in stopped.path.glob("validation/00000[2-5]*"):
        delete(path)
    run_the_remedy(refusal(stopped))

    run = Run(stopped.path)
    assert run.manifest["gaps"] == {"metrics": [3, 4, 5], "evals": [2, 3], "validation": [2, 3]}
    assert [row["step"] for row in run.evals()] == [0, 1, 4, 5, 6]
    assert all(run.eval_rollouts(step) == Run(stopped_run).eval_rollouts(step) for step in (0, 1, 4))
    assert run.best_checkpoint().step == 1
    run.look_for_damage()
    assert "metrics of steps 3, 4, 5" in run.warnings[0]

    delete(run.path / "adapter")
    assert resume(run).adapter, "Gaps are accepted once."


def test_with_allow_gaps_it_goes_back_past_a_lost_checkpoint(stopped, stopped_run, tmp_path):
    delete(stopped.path / "checkpoints/000005")
    unharmed = resume(Run(shutil.copytree(stopped_run, tmp_path / "unharmed")))
    assert results_of(resume(stopped, allow_gaps=True)) == results_of(unharmed)


def test_a_checkpoint_whose_score_goes_missing_is_not_pruned(stopped):
    class LosesTheScore(Notices):
        def stepped(self, metrics):
            delete(stopped.path / "validation/000001-none.json")

    assert resume(stopped, LosesTheScore()).checkpoints()[0].step == 1


def test_missing_rollouts_are_reported_and_do_not_stop_it(stopped):
    delete(stopped.path / "rollouts")
    notices = Notices()
    assert resume(stopped, notices).adapter
    assert "rollouts of steps 1, 2, 3, 4, 5" in notices.text


def test_a_folder_whose_manifest_has_not_arrived_is_not_taken_for_empty(stopped):
    for name in ("manifest.json", "metrics.jsonl"):
        delete(stopped.path / name)
    edit(stopped.path / "status.json", step=0)
    assert "not empty" in refusal(stopped)


def test_a_checkpoint_of_the_first_release_is_evaluated_exported_and_resumed(models, tmp_path):
    """tests/data/checkpoint-v1 was written by commit 4353f91, on this random model."""
    run = Run(shutil.copytree(DATA / "checkpoint-v1", tmp_path / "run"))
    named, stored = {"model.name": models(num_hidden_layers=1)}, run.metrics()
    weights = (run.adapter / WEIGHTS).read_bytes()

    found = evaluate(plan_evaluation(run.path, overrides=named | {"eval.samples": 1}), Notices())
    assert [each.text for each in found.rollouts] == [each.text for each in run.eval_rollouts(1)]
    assert described(export(run, "adapter", tmp_path / "out", overrides=named))["step"] == 1

    config = load_config(run.path / "config.yaml", overrides=named | {"train.steps": 2})
    resumed = train_command.train(config, run.path, Notices(), resume=True)
    assert [start["step"] for start in resumed.manifest["starts"]] == [0, 1]
    assert resumed.metrics()[:1] == stored
    assert (resumed.adapter / WEIGHTS).read_bytes() != weights
    unbroken = load_file(train_command.train(config, tmp_path / "unbroken", Notices()).adapter / WEIGHTS)
    # Another processor rounds the first step differently.
    torch.testing.assert_close(load_file(resumed.adapter / WEIGHTS), unbroken, atol=1e-3, rtol=0)
