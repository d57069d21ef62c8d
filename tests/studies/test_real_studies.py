"""Studies of a tiny model, with the real command, real training processes and a real Ray cluster."""

import json
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest

import merf_lite
from merf_lite.errors import MerfError
from merf_lite.runs.store import Run
from merf_lite.studies.cluster import RayRunner
from merf_lite.studies.report import report
from tests.helpers import ROOT, SMALL, WARM, as_arguments
from tests.studies.ray_cluster import ray_cluster

STEPS = 12
SETTINGS = SMALL | {"train.steps": STEPS, "train.checkpoint_every": 1, "eval.validation_problems": 0, "eval.every": 0}
# The random model's completions are all wrong, and a reward for an even length gives it something to learn.
TASK = """\
from merf_lite import Criterion, Outcome, Rubric, last_answer
rubric = Rubric((
    Criterion("even", (Outcome("even", 1, "its length is even"), Outcome("odd", 0, "it is odd"))),
    Criterion("correctness", (Outcome("right", 1, "its answer is right"), Outcome("wrong", 0, "it is not"))),
))
def problems():
    return [{"question": f"What follows {n}?", "answer": str(n + 1)} for n in range(100, 140, 2)]
def judge(problem, completion):
    is_right = last_answer(completion) == problem.answer
    return {"even": "odd" if len(completion) % 2 else "even", "correctness": "right" if is_right else "wrong"}
"""


@pytest.fixture(scope="module")
def start(models, tmp_path_factory):
    task = tmp_path_factory.mktemp("task") / "task.py"
    task.write_text(TASK)
    settings = as_arguments(SETTINGS | {"model.name": models(), "task.name": task})

    def start_study(out, *options, environment=None):
        arguments = ["study", "--preset=countdown-1.5b", "--seeds=1", *settings, f"--out={out}", *options]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = environment or os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.Popen([sys.executable, "-m", "merf_lite", *arguments], env=environment, **output)

    return start_study


def caught_in_training(study, run):
    """The run's process, paused once it has a checkpoint."""
    while not list(run.glob("checkpoints/[0-9]*")):
        assert study.poll() is None, study.stdout.read()
        time.sleep(0.005)
    process = psutil.Process(json.loads((run / "status.json").read_text())["process"]["pid"])
    process.suspend()
    assert Run(run).summary()["step"] < STEPS
    return process


def ends_with(study, status):
    output = study.communicate(timeout=900)[0]
    assert study.returncode == status, output
    return output


def results(folder):
    return {
        arm: (
            [run.rollouts(step) for step in range(1, STEPS + 1)],
            (run.adapter / "adapter_model.safetensors").read_bytes(),
        )
        for arm, (run,) in report(folder).runs().items()
    }


@pytest.fixture(scope="module")
def local_study(start, tmp_path_factory):
    """Stopped during its second run, and resumed."""
    folder = tmp_path_factory.mktemp("local")
    study = start(folder)
    process = caught_in_training(study, folder / "ground-truth-seed0")
    study.terminate()
    while "Stopping" not in (line := study.stdout.readline()):
        assert line
    time.sleep(1)
    process.resume()
    ends_with(study, 3)
    stopped = [run["state"] for run in report(folder).data["runs"]]
    return folder, stopped, ends_with(start(folder), 0)


@pytest.mark.slow
def test_a_stopped_study_resumes_with_the_same_command(local_study):
    _, stopped, output = local_study
    assert stopped == ["finished", "stopped"]
    assert "1 of 2" in output
    assert "no verdict" in output


@pytest.mark.slow
def test_the_arms_of_a_seed_share_their_problems_and_differ_in_the_prompt(local_study):
    (none,), (told,) = report(local_study[0]).runs().values()
    assert none.eval_rollouts(0) == told.eval_rollouts(0)
    for step in range(1, STEPS + 1):
        assert [each.problem_id for each in none.rollouts(step)] == [each.problem_id for each in told.rollouts(step)]
    assert (none.rollouts(1)[0].motivated, told.rollouts(1)[0].motivated) == (False, True)
    assert any(row["grad_norm"] for row in told.metrics())


@pytest.mark.slow
def test_on_ray_a_study_survives_a_killed_worker_and_gives_the_local_result(start, local_study, tmp_path):
    with ray_cluster() as (address, environment):
        study = start(tmp_path, f"--ray={address}", environment=environment)
        process = caught_in_training(study, tmp_path / "none-seed0")
        worker = process.parent()
        assert "ray::" in " ".join(worker.cmdline())
        worker.kill()
        caught_in_training(study, tmp_path / "ground-truth-seed0").kill()
        ends_with(study, 0)
    first, second = Run(tmp_path / "none-seed0").manifest["starts"]
    assert first["step"] == 0 < second["step"]
    assert results(tmp_path) == results(local_study[0])


def test_a_wrong_ray_address_is_refused_at_once():
    with pytest.raises(MerfError, match="not a Ray address"):
        RayRunner("local")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MerfError, match="No Ray cluster answers"):
            RayRunner(f"127.0.0.1:{unused.getsockname()[1]}")


def test_without_ray_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(MerfError, match="pip install ray"):
        RayRunner("auto")


@pytest.mark.slow
def test_arms_that_run_at_once_end_with_one_warm_start(models, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    settings = SMALL | WARM | {"model.name": models()}
    found = merf_lite.study("countdown-1.5b", out=tmp_path, seeds=1, overrides=settings, jobs=2, progress=None)
    (shared,) = (tmp_path / "shared-warm-starts").iterdir()
    starts = [shared, *(runs[0].path / "start" for runs in found.runs().values())]
    assert len({(each / "adapter_model.safetensors").read_bytes() for each in starts}) == 1
    assert (found.data["complete"], found.data["arms"][1]["before_grpo"]) == (True, 0)
    assert "before GRPO" in found.markdown()
    assert not any("does not share" in note for note in found.data["notes"])
