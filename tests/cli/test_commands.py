import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from merf_lite import open_run
from merf_lite.runs.tables import write_rollouts
from tests.helpers import SMALL, STORED_RUN, as_arguments, contents, python


@pytest.fixture
def merf_lite(tmp_path):
    return lambda *arguments: python("-m", "merf_lite", *arguments, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})


def train_arguments(model, **overrides):
    return ["train", "--preset=countdown-1.5b", *as_arguments({**SMALL, "model.name": model, **overrides})]


def test_train_then_list_and_show(merf_lite, models, tmp_path):
    trained = merf_lite(*train_arguments(models(), **{"train.steps": 2}), "--motivation=adverse")
    assert (trained.returncode, trained.stderr) == (0, "")
    assert "Backend     transformers with shared-prefix sampling" in trained.stdout
    assert re.search(r"step 1/2  accuracy .* \dm\d\ds left", trained.stdout)
    assert "loss stays near 0" in trained.stdout
    assert "A sampled answer" in trained.stdout
    assert re.search(r"\d\.\d\d before, \d\.\d\d after step 2", trained.stdout)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]

    [listed] = json.loads(merf_lite("runs", "--json").stdout)
    assert (listed["state"], listed["step"], listed["motivation"]) == ("finished", 2, "adverse")
    assert json.loads(merf_lite("show", listed["path"], "--json").stdout) == listed
    assert listed["path"] in merf_lite("runs").stdout


def test_stop_then_resume_and_extend(merf_lite, models, tmp_path):
    arguments = [*train_arguments(models(), **{"train.steps": 500}), "--resume"]
    command = [sys.executable, "-m", "merf_lite", *arguments]
    folder = "runs/countdown-1.5b-ground-truth-seed0"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as first:
        next(line for line in first.stdout if " left" in line)
        second = merf_lite(*arguments)
        stopping = merf_lite("stop", folder)
        rest = first.stdout.read()
    assert (second.returncode, stopping.returncode, first.returncode) == (2, 0, 3)
    assert "Another process is writing" in second.stderr
    run = open_run(tmp_path / folder)
    step = run.summary()["step"]
    assert f"stopped at step {step}" in stopping.stdout
    assert rest.endswith(f"Stopped and saved at step {step}. To continue: merf-lite resume {folder}\n")
    assert "is not running" in merf_lite("stop", folder).stdout

    resumed = merf_lite("resume", folder, f"--set=train.steps={step + 1}")
    assert (resumed.returncode, resumed.stderr) == (0, "")
    assert f"checkpoint of step {step}" in resumed.stdout
    assert (run.summary()["state"], len(run.metrics())) == ("finished", step + 1)
    assert "has finished already" in merf_lite("resume", folder).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --preset countdwn-tiny", "Did you mean 'countdown-tiny'?"),
        ("train --preset countdown-tiny --set train.step=3", "Did you mean 'train.steps'?"),
        ("train --preset countdown-tiny --set train.group_size=1", "train.group_size cannot be '1'"),
        ("train --preset countdown-tiny --motivation adversse", "Did you mean 'adverse'?"),
        ("train --preset countdown-tiny --set model.name=no-such/model", "Cannot load the model 'no-such/model'"),
        ("train --preset countdown-tiny --out kept", "kept already holds a run"),
        ("show missing", "There is no run at missing"),
        ("prompt", "Give a task or a preset"),
        ("prompt --task countdonw", "Did you mean 'countdown'?"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(merf_lite, tmp_path, arguments, message):
    shutil.copytree(STORED_RUN, tmp_path / "kept")
    before = contents(tmp_path)
    result = merf_lite(*arguments.split())
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
    assert contents(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]


def test_model_text_is_shown_as_text(merf_lite, tmp_path):
    run = open_run(shutil.copytree(STORED_RUN, tmp_path / "run"))
    text = "[bold]2 * 3[/red] :smile: <think>\x1b[2J\r"
    write_rollouts(run.path / "evals/000002-none.parquet", [replace(run.eval_rollouts(2)[0], text=text)])
    assert "[bold]2 * 3[/red] :smile: <think>\\x1b[2J\\x0d" in merf_lite("show", "run").stdout


def test_a_damaged_run_does_not_hide_the_others(merf_lite, tmp_path):
    for name in ("good", "bad"):
        shutil.copytree(STORED_RUN, tmp_path / "runs" / name)
    (tmp_path / "runs/bad/manifest.json").write_text("{")
    result = merf_lite("runs", "--json")
    assert [run["path"] for run in json.loads(result.stdout)] == ["runs/good"]
    assert "bad/manifest.json" in result.stderr


def test_show_reports_and_skips_what_is_damaged(merf_lite, tmp_path):
    folder = shutil.copytree(STORED_RUN, tmp_path / "run")
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "accur')
    for name in ("rollouts/000001.parquet", "evals/000002-none.parquet"):
        (folder / name).write_bytes((folder / name).read_bytes()[:500])
    result = merf_lite("show", "run")
    assert result.returncode == 0
    assert "after step 2" in result.stdout
    assert all(name in result.stderr for name in ("Line 3 of", "000001.parquet", "000002-none.parquet"))
    assert len(json.loads(merf_lite("show", "run", "--json").stdout)["warnings"]) == 2


def test_prompt_for_a_task(merf_lite):
    motivated = merf_lite("prompt", "--task", "countdown").stdout
    baseline = merf_lite("prompt", "--task", "countdown", "--motivation", "none").stdout
    assert re.sub(r"Your reply will be scored.*?scores\.\n\n", "", motivated, flags=re.DOTALL) == baseline != motivated
    assert "uses each number exactly once" in baseline
    assert baseline.endswith("Assistant: <think>\n")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["presets"], ["runs"], ["show", STORED_RUN], ["prompt", "--task", "countdown"]]
)
def test_commands_that_load_no_model_import_nothing_heavy(arguments, tmp_path):
    result = python("-X", "importtime", "-m", "merf_lite", *arguments, cwd=tmp_path)
    assert result.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "pandas"}
