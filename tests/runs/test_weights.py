"""Every command gets verified weights under their own step, or a refusal."""

import errno
import shutil
from pathlib import Path

import pytest

from merf_lite import MerfError, Run
from merf_lite.engine.commands import playground
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.commands.evaluate import evaluate
from merf_lite.exports.plan import plan_export
from merf_lite.runs.evaluation_plan import plan_evaluation
from merf_lite.runs.stopping import Stopped
from merf_lite.runs.weights import weights_of
from tests.exports.exporting import described, export
from tests.helpers import Notices, StopsAt, contents, results_of
from tests.runs.damage import WEIGHTS, as_released, delete, edit, truncate, zero_the_tail

RELEASES = pytest.mark.parametrize("stored_by", [lambda run: None, as_released], ids=["now", "released"])


def extended(run, steps):
    config = run.config()
    return config.model_copy(update={"train": config.train.model_copy(update={"steps": steps})})


@RELEASES
def test_an_extension_stopped_at_its_last_step_does_not_pass_off_the_old_adapter(finished, tmp_path, stored_by):
    stored_by(finished)
    with pytest.raises(Stopped):
        train_command.train(extended(finished, 6), finished.path, StopsAt(6), resume=True)
    run, new = Run(finished.path), finished.path / "checkpoints/000006"
    assert run.adapter is None
    assert (run.path / "adapter" / WEIGHTS).read_bytes() != (new / WEIGHTS).read_bytes()
    assert plan_evaluation(run.path).weights.adapter == new
    out = export(run, "adapter", tmp_path / "out", scores_again=False)
    assert (described(out)["step"], (out / WEIGHTS).read_bytes()) == (6, (new / WEIGHTS).read_bytes())

    delete(new)
    assert weights_of(run).step == 5


@pytest.mark.parametrize("damage", [zero_the_tail, truncate, delete])
def test_every_command_refuses_a_damaged_checkpoint(finished, tmp_path, damage):
    damage(finished.path / "checkpoints/000004" / WEIGHTS)
    refusal = r"step 4 .* damaged.*--checkpoint .* 5 "
    with pytest.raises(MerfError, match=refusal):
        plan_evaluation(finished.path, checkpoint="4")
    with pytest.raises(MerfError, match=refusal):
        plan_export(finished.path, "adapter", tmp_path / "out", checkpoint="4")
    request = {"problem": finished.problems()[0].id, "motivation": "none", "temperature": 0, "adapter": 4}
    assert "damaged" in playground.serve("ask", str(finished.path), request)["refusal"]


def test_a_checkpoint_under_the_name_of_another_step_is_refused(finished):
    shutil.copytree(finished.path / "checkpoints/000004", finished.path / "checkpoints/000003")
    with pytest.raises(MerfError, match=r"step 3 .* damaged"):
        weights_of(finished, 3)


@RELEASES
@pytest.mark.parametrize("damage", [zero_the_tail, truncate, delete])
def test_a_damaged_adapter_gives_way_to_a_checkpoint(finished, damage, stored_by):
    stored_by(finished)
    damage(finished.path / "adapter" / WEIGHTS)
    weights = weights_of(finished)
    assert (weights.step, weights.adapter.name, weights.notices) == (5, "000005", ())

    zero_the_tail(weights.adapter / "optimizer.pt")
    planned = plan_evaluation(finished.path)
    assert planned.weights.step == 4
    assert "step 5 are damaged" in planned.notices[0]

    delete(finished.path / "checkpoints")
    with pytest.raises(MerfError, match=r"no intact weights.*restore"):
        weights_of(finished)


def test_an_adapter_without_checksums_is_checked_against_its_checkpoint(finished):
    as_released(finished)
    shutil.copy(finished.path / "checkpoints/000004" / WEIGHTS, finished.path / "adapter")
    assert weights_of(finished).adapter.name == "000005"


def test_a_released_run_without_checkpoints_is_evaluated_and_exported(finished, tmp_path):
    as_released(finished)
    delete(finished.path / "checkpoints")
    found = evaluate(plan_evaluation(finished.path, overrides={"eval.samples": 2}), Notices())
    assert [each.text for each in found.rollouts] == [each.text for each in finished.eval_rollouts(5)]
    assert described(export(finished, "adapter", tmp_path / "out"))["step"] == 5
    before = contents(finished.path)
    train_command.train(finished.config(), finished.path, Notices(), resume=True)
    assert contents(finished.path) == before


def test_best_says_when_a_better_or_an_unscored_checkpoint_is_passed_over(finished):
    edit(finished.path / "validation/000002-none.json", **{"pass@1": 1.0})
    shutil.rmtree(finished.path / "checkpoints/000002", ignore_errors=True)
    delete(finished.path / "validation/000004-none.json")
    weights = weights_of(finished, "best")
    assert weights.step == 5
    assert ("Step 2" in weights.notices[0], "step 4" in weights.notices[1]) == (True, True)


@pytest.mark.parametrize(
    ("damage", "path"),
    [
        (delete, "adapter"),
        (truncate, f"adapter/{WEIGHTS}"),
        (zero_the_tail, f"adapter/{WEIGHTS}"),
        (delete, "evals/000005-none.json"),
        (truncate, "evals/000005-none.parquet"),
        (delete, "evals/000000-none.json"),
        (truncate, "validation/000004-none.json"),
        (delete, "problems.parquet"),
        (delete, "status.json"),
    ],
)
def test_resume_rebuilds_what_a_finished_run_lacks(finished_run, finished, damage, path):
    damage(finished.path / path)
    run = train_command.train(finished.config(), finished.path, Notices(), resume=True)
    assert results_of(run) == results_of(finished_run)
    assert run.problems() == finished_run.problems()
    assert run.eval_rollouts(5) == finished_run.eval_rollouts(5)


def test_the_last_evaluation_is_rebuilt_from_the_adapter_alone(finished_run, finished):
    as_released(finished)
    for path in ("checkpoints", "evals/000005-none.json"):
        delete(finished.path / path)
    run = train_command.train(finished.config(), finished.path, Notices(), resume=True)
    assert results_of(run) == results_of(finished_run) | {"checkpoints": []}


def test_a_failed_write_is_not_blamed_on_the_adapter(finished, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(MerfError, match=r"^Cannot write .*No space left.*TMPDIR"):
        evaluate(plan_evaluation(finished.path), Notices())
    with pytest.raises(MerfError, match=r"^Cannot write .*No space left.*--out"):
        export(finished, "adapter", tmp_path / "out")


def test_weights_that_change_after_they_were_verified_are_refused(finished, tmp_path):
    weights = weights_of(finished)
    zero_the_tail(weights.adapter / WEIGHTS)
    with pytest.raises(MerfError, match="changed while it was read"):
        weights.copy_to(tmp_path / "copy")
