"""A run that fails says why and how to go on, and keeps a good checkpoint."""

import errno

import pytest
import torch
from safetensors.torch import load_file

from merf_lite import MerfError, Run
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.hub import loading
from tests.engine.children import train_in_child
from tests.helpers import Notices, StopsAt, prepare, results_of, small_config


def spoil_gradients(training, steps):
    weight = next(weight for weight in training.backend.model.parameters() if weight.requires_grad)
    weight.register_hook(lambda grad: grad * torch.nan if training.trainer.state.global_step + 1 in steps else grad)


def is_finite(adapter):
    return all(weight.isfinite().all() for weight in load_file(adapter / "adapter_model.safetensors").values())


def test_a_gradient_that_is_not_finite_is_skipped(models, tmp_path):
    training = prepare(models(), tmp_path, {"train.steps": 3})
    spoil_gradients(training, {2})
    run = training.run()
    assert [row["grad_norm"] is None for row in run.metrics()] == [False, True, False]
    assert is_finite(run.adapter)


def test_a_streak_of_them_ends_the_run(models, tmp_path):
    training = prepare(models(), tmp_path, {"train.steps": 20, "train.checkpoint_every": 2})
    spoil_gradients(training, range(3, 21))
    with pytest.raises(MerfError, match="not finite in 5 steps in a row"):
        training.run()
    run = Run(tmp_path)
    assert (run.summary()["state"], run.summary()["step"]) == ("failed", 7)
    assert "engine.dtype=float32" in run.summary()["error"]
    assert is_finite(run.checkpoints()[-1].path)


@pytest.mark.parametrize(
    ("fail", "raised", "cause"),
    [
        (lambda: torch.empty(2**50), MerfError, "ran out of memory. Lower engine.micro_batch_tokens"),
        (torch.OutOfMemoryError, MerfError, "ran out of memory"),
        (lambda: ValueError("a fault"), ValueError, "ValueError: a fault"),
    ],
)
def test_a_failure_in_a_step_saves_the_step_before(models, tmp_path, monkeypatch, fail, raised, cause):
    training = prepare(models(), tmp_path, {"train.steps": 3})
    compute_loss = training.trainer.compute_loss

    def fail_in_step_3(*arguments, **options):
        if training.trainer.state.global_step == 2:
            raise fail()
        return compute_loss(*arguments, **options)

    monkeypatch.setattr(training.trainer, "compute_loss", fail_in_step_3)
    with pytest.raises(raised):
        training.run()
    run = Run(tmp_path)
    summary = run.summary()
    assert (summary["state"], summary["step"], summary["adapter"], run.checkpoints()[-1].step) == ("failed", 2, None, 2)
    assert cause in summary["error"]
    assert "Traceback" in (tmp_path / "train.log").read_text()

    smaller = small_config(models(), {"train.steps": 3, "engine.micro_batch_tokens": 1})
    summary = train_command.train(smaller, tmp_path, Notices(), resume=True).summary()
    assert (summary["state"], summary["error"], run.config().engine.micro_batch_tokens) == ("finished", None, 1)


def test_a_stop_that_cannot_save_says_so(models, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    training = prepare(models(), tmp_path, {"train.steps": 3}, StopsAt(1))
    monkeypatch.setattr(training.backend, "save_adapter", full)
    with pytest.raises(MerfError, match="Cannot write the checkpoint of step 1"):
        training.run()
    assert Run(tmp_path).summary()["state"] == "failed"


def test_a_model_that_does_not_load_names_the_real_cause():
    with pytest.raises(MerfError, match="HF_HOME"), loading("owner/model"):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.slow
@pytest.mark.parametrize("largest_file", [20_000, 60_000], ids=["in safetensors", "in torch"])
def test_a_disk_that_takes_no_more(models, tmp_path, largest_file):
    def config(steps):
        return small_config(models(), {"train.steps": steps, "train.checkpoint_every": 1, "eval.every": 1})

    run = train_command.train(config(1), tmp_path / "run", Notices())
    assert train_in_child(config(3), run.path, largest_file=largest_file) == 2
    assert run.summary()["state"] == "failed"
    assert "Cannot write the checkpoint of step 2" in run.summary()["error"]
    assert "Make room" in run.summary()["error"]
    assert [path.name for path in (run.path / "checkpoints").iterdir()] == ["000001"]

    resumed = train_command.train(config(3), run.path, Notices(), resume=True)
    assert results_of(resumed) == results_of(train_command.train(config(3), tmp_path / "unbroken", Notices()))
