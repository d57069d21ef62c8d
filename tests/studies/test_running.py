import json
import os
import shutil
import threading
import time

import pytest

from merf_lite.errors import MerfError
from merf_lite.preset import load_config
from merf_lite.runs.locks import only_writer
from merf_lite.runs.process import this_process
from merf_lite.studies import local
from merf_lite.studies.local import visible_gpus
from tests.helpers import contents
from tests.simulated import evaluation, simulated_run


def states(report):
    return {run["name"]: run["state"] for run in report.data["runs"]}


def test_a_study_goes_seed_by_seed_from_train_seed(run_study, trainer):
    report = run_study(seeds=2, overrides={"train.seed": 7})
    assert trainer.started == ["none-seed7", "ground-truth-seed7", "none-seed8", "ground-truth-seed8"]
    assert report.data["complete"]
    assert json.loads((report.path / "report.json").read_text()) == report.data


def test_the_same_command_repeats_nothing_and_more_seeds_or_arms_add_to_it(run_study, trainer):
    run_study(seeds=2)
    trainer.started.clear()
    run_study(seeds=2)
    assert trainer.started == []
    report = run_study(None, seeds=3)
    assert trainer.started == ["none-seed2", "ground-truth-seed2"]
    assert "changed after 2" in report.data["notes"][0]
    report = run_study(arms="none,ground-truth,placebo", seeds=1)
    assert trainer.started[2:] == ["placebo-seed0"]
    assert report.data["seeds"] == [0, 1, 2]


def test_a_resume_keeps_the_planned_seeds_and_cutting_them_is_noted(run_study, trainer):
    trainer.plans = {"none-seed4": (2, "Error: The GPU ran out of memory.")}
    run_study(seeds=5)
    trainer.plans = {}
    report = run_study(seeds=None)
    assert (report.data["complete"], report.data["seeds"], report.data["notes"]) == (True, [0, 1, 2, 3, 4], [])

    for folder in report.path.glob("*-seed4"):
        shutil.rmtree(folder)
    assert "changed after 4" in run_study(seeds=4).data["notes"][0]


def test_a_run_that_lacks_its_last_evaluation_is_resumed(run_study, trainer):
    (run_study(seeds=1).path / "none-seed0/evals/000002-none.json").unlink()
    trainer.started.clear()
    assert run_study(seeds=1).data["complete"]
    assert trainer.started == ["none-seed0"]


def test_a_study_has_one_driver(run_study):
    path = run_study(seeds=1).path
    with only_writer(path), pytest.raises(MerfError, match="Another process"):
        run_study(seeds=2)


def test_a_failed_or_stopped_run_does_not_end_the_rest_and_is_tried_again(run_study, trainer):
    trainer.plans = {
        "none-seed0": (2, "Loading\nError: The GPU ran out of memory.\n"),
        "ground-truth-seed0": (-9, "step 1"),
        "none-seed1": (3, ""),
        "none-seed2": (1, "Traceback\nKeyError: 'x'\n"),
    }
    report = run_study(seeds=4)
    assert list(states(report).values()) == ["failed", "failed", "stopped", "finished", "failed", *["finished"] * 3]
    notes = "\n".join(report.data["notes"])
    assert all(cause in notes for cause in ("The GPU ran out of memory", "signal 9", "KeyError: 'x'"))
    assert report.data["comparisons"][0]["seeds"] == [3]

    trainer.plans, trainer.started = {}, []
    assert run_study(seeds=4, overrides={"engine.sample_batch": 2}).data["notes"] == []
    assert trainer.started == ["none-seed0", "ground-truth-seed0", "none-seed1", "none-seed2"]
    assert load_config(report.path / "arms/none/config.yaml").engine.sample_batch == 2


def test_a_study_that_cannot_start_ends_early_and_can_be_mended_in_place(run_study, trainer):
    trainer.plans = {f"{arm}-seed{n}": (2, "Error: No model.") for arm in ("none", "ground-truth") for n in range(50)}
    trainer.during = lambda *_: time.sleep(0.05)
    with pytest.raises(MerfError, match="No model"):
        run_study(seeds=50, overrides={"model.name": "mis/spelt"})
    assert len(trainer.started) < 50
    trainer.plans = {}
    assert run_study(seeds=1).data["complete"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": {"train.learning_rate": 0.5}}, "train.learning_rate, from 0.0002 to 0.5"),
        ({"overrides": {"train.seed": 1}}, "train.seed"),
        ({"arms": "none,placebo"}, "has runs of the arm 'ground-truth'"),
        ({"baseline": "ground-truth"}, "has the baseline 'none'"),
        ({"metric": "pass@2", "overrides": {"eval.samples": 2, "eval.temperature": 1}}, "fixed on the metric pass@1"),
        ({"preset": None, "arms": "none,placebo"}, "only --seeds may change"),
    ],
)
def test_a_started_study_cannot_be_changed(run_study, options, message):
    folder = run_study(seeds=1).path
    before = contents(folder)
    with pytest.raises(MerfError, match=message):
        run_study(seeds=2, **options)
    assert contents(folder) == before


def test_a_study_keeps_its_own_copy_of_a_template(run_study, tmp_path):
    template = tmp_path / "mine.txt"
    template.write_text("Be right.")
    folder = run_study(arms=["none", template], seeds=1).path
    assert run_study(arms=["none", template], seeds=1).data["complete"]
    template.write_text("Be wrong.")
    with pytest.raises(MerfError, match="would change the motivation"):
        run_study(arms=["none", template], seeds=2)

    template.unlink()
    moved = shutil.move(folder, tmp_path / "moved")
    assert states(run_study(None, out=moved, seeds=2))["mine-seed1"] == "finished"
    assert load_config(moved / "arms/mine/config.yaml").motivation == str(moved / "arms/mine/motivation/mine.txt")


def test_a_refused_study_writes_nothing(run_study, tmp_path):
    with pytest.raises(MerfError, match="identical"):
        run_study(arms={"none": {}, "twin": "none"})
    with pytest.raises(MerfError, match="no study to resume"):
        run_study(None)
    assert not any(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(MerfError, match="is not empty"):
        run_study(out=tmp_path)


def test_a_run_that_another_process_is_writing_is_waited_for(run_study, trainer):
    run = run_study(seeds=1).path / "none-seed1"
    simulated_run(run, [evaluation(2, 0.9)], state="running", process=this_process(run))
    status = run / "status.json"
    threading.Timer(0.5, status.write_text, [status.read_text().replace('"running"', '"finished"')]).start()
    assert run_study(seeds=2).data["arms"][0]["final"]["pass@1"]["values"] == [0.2, 0.9]
    assert "none-seed1" not in trainer.started


def test_each_gpu_has_one_run_at_a_time(run_study, trainer, monkeypatch):
    monkeypatch.setattr(local, "visible_gpus", lambda: ["2", "5", "7"])
    busy, together, rounds = [], threading.Barrier(3, timeout=30), []

    def during(job, environment):
        busy.append(environment["CUDA_VISIBLE_DEVICES"])
        together.wait()
        rounds.append(sorted(busy))
        together.wait()
        busy.remove(environment["CUDA_VISIBLE_DEVICES"])

    trainer.during = during
    assert run_study(seeds=3).data["complete"]
    assert rounds == [["2", "5", "7"]] * 6
    with pytest.raises(MerfError, match="give 1 to 3"):
        run_study(jobs=4)


@pytest.mark.skipif(os.name == "nt", reason="needs a shell script on the PATH")
@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, ["0", "1", "2"]), ("2, 0", ["2", "0"]), ("", []), ("-1", []), ("1,9,0", ["1"]), ("GPU-a1", ["GPU-a1"])],
)
def test_gpus_are_those_that_cuda_would_show(tmp_path, monkeypatch, visible, expected):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1; echo 2\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert visible_gpus() == expected
