"""Resume, evaluation and export use the weights that a run was trained on, or refuse."""

import json
import shutil

import pytest
import torch

from merf_lite.config import EngineSettings, ModelSettings
from merf_lite.engine import hardware
from merf_lite.engine.backends.transformers_backend import load_base
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.commands.evaluate import evaluate
from merf_lite.engine.commands.export import export
from merf_lite.engine.random_model import TINY_FOR_VLLM
from merf_lite.errors import MerfError
from merf_lite.exports.plan import plan_export
from merf_lite.preflight.machine import Gpu
from merf_lite.runs.base_weights import TrainedOn
from merf_lite.runs.evaluation_plan import plan_evaluation
from merf_lite.runs.inputs import plan_run
from merf_lite.runs.store import Run
from merf_lite.runs.weights import weights_of
from tests.helpers import STORED_RUN, Notices, contents, small_config

NAMED, COPY = "Qwen/Qwen2.5-1.5B-Instruct", "unsloth/qwen2.5-1.5b-instruct-unsloth-bnb-4bit"


@pytest.fixture(scope="module")
def run(prequantized, tmp_path_factory):
    return train_command.train(small_config(prequantized), tmp_path_factory.mktemp("runs") / "run", Notices())


def with_manifest(run, folder, **changes):
    shutil.copytree(run, folder)
    manifest = {key: value for key, value in (Run(run).manifest | changes).items() if value is not ...}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Run(folder)


@pytest.mark.parametrize("command", ["resume", "eval", "export", "adapter"])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [({}, "14 layers in 4 bits, where those had 7"), ({"initializer_range": 0.2}, "another model")],
)
def test_other_weights_are_refused(run, models, prequantized, tmp_path, command, changes, cause):
    other, copy = models(**TINY_FOR_VLLM | changes), shutil.copytree(run.path, tmp_path / "run")
    named = {"model.name": other}
    commands = {
        "resume": lambda: train_command.train(small_config(other, {"train.steps": 2}), copy, Notices(), resume=True),
        "eval": lambda: evaluate(plan_evaluation(copy, overrides=named), Notices()),
        "export": lambda: export(
            plan_export(copy, "merged", tmp_path / "out", overrides=named, scores_again=False), Notices()
        ),
        "adapter": lambda: export(
            plan_export(copy, "adapter", tmp_path / "out", overrides=named, scores_again=False), Notices()
        ),
    }
    before = contents(copy)
    with pytest.raises(MerfError, match=f"{cause}.*model.name to '{prequantized}'"):
        commands[command]()
    assert contents(copy) | {copy / "status.json": b""} == before | {copy / "status.json": b""}


def test_a_model_replaced_in_place_is_refused(models, tmp_path):
    folder = shutil.copytree(models(), tmp_path / "model")
    run = train_command.train(small_config(folder), tmp_path / "run", Notices())
    shutil.copytree(models(initializer_range=0.2), folder, dirs_exist_ok=True)
    with pytest.raises(MerfError, match=r"another model.*Put the original back"):
        export(plan_export(run.path, "adapter", tmp_path / "out"), Notices())
    with pytest.raises(MerfError, match="another model"):
        evaluate(plan_evaluation(run.path, overrides={"model.precision": "16bit"}), Notices())
    copy = {"model.name": models()}
    assert export(plan_export(run.path, "adapter", tmp_path / "out", overrides=copy), Notices())["step"] == 1


def test_the_runs_own_merged_export_is_not_its_base_model(finished_run, tmp_path):
    export(plan_export(finished_run.path, "merged", tmp_path, scores_again=False), Notices())
    with pytest.raises(MerfError, match=r"an adapter merged.*model.name"):
        evaluate(plan_evaluation(finished_run.path, overrides={"model.name": tmp_path}), Notices())


def test_another_precision_is_scored_only_with_a_notice(run):
    plan = plan_evaluation(run.path, overrides={"model.precision": "16bit"})
    assert plan.trained_on is None
    assert "trained on nf4 weights" in plan.notices[-1]


@pytest.mark.parametrize(
    ("name", "source"), [(NAMED, COPY), ("/mnt/copy", "/mnt/copy"), ("other/model", "other/model")]
)
def test_a_released_run_under_unsloth_loads_its_copy_unless_told_otherwise(tmp_path, name, source):
    stored = with_manifest(
        STORED_RUN, tmp_path / "run", model=NAMED, weights=COPY, device="Tesla T4", backend="unsloth"
    )
    trained_on = TrainedOn.of(stored, ModelSettings(name=name))
    assert (trained_on.source, trained_on.base.double_quant, trained_on.suits_unsloth) == (source, True, True)


def test_a_run_from_a_gpu_keeps_its_quantized_scales_on_a_cpu(models, tmp_path):
    first = train_command.train(small_config(models()), tmp_path / "first", Notices())
    assert first.manifest["double_quant"] is False
    moved = with_manifest(first.path, tmp_path / "run", device="Tesla T4", double_quant=...)
    plan, trained_on = plan_run(small_config(models())), weights_of(moved).trained_on
    training = train_command._load(plan, moved.path, Notices(), trained_on)
    assert training.backend.base_weights.double_quant


def test_a_run_from_a_cpu_stays_off_unsloth(monkeypatch):
    monkeypatch.setattr(hardware, "find_gpu", lambda: Gpu("Tesla T4", is_modern=False))
    monkeypatch.setattr(hardware, "find_spec", lambda _: True)
    stored, notices = Run(STORED_RUN), Notices()
    trained_on = TrainedOn.of(stored, stored.config().model)
    assert hardware.detect(EngineSettings(), notices, trained_on).backend == "transformers"
    assert "round the 4-bit weights" in notices.text
    with pytest.raises(MerfError, match=r"engine\.backend=auto"):
        hardware.detect(EngineSettings(backend="unsloth"), notices, trained_on)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_checkpoint_in_4_bits_computes_in_the_runs_number_format(prequantized, dtype):
    model = load_base(ModelSettings(name=str(prequantized)), hardware.Hardware("transformers", None, dtype, False))
    layers = [each for each in model.modules() if hasattr(each, "compute_dtype")]
    assert [(each.compute_dtype, each.weight.quant_state.dtype) for each in layers] == [(dtype, dtype)] * 7
