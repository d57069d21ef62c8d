import json
import os
import shutil
import signal

import pytest
from typer.testing import CliRunner

from merf_lite.cli import app
from merf_lite.errors import MerfError
from merf_lite.exports import verl
from merf_lite.exports.folder import free_folder
from tests.helpers import STORED_RUN, python


@pytest.mark.slow
def test_json_goes_alone_to_standard_output(finished_run, tmp_path):
    ended = python("-m", "merf_lite", "export", finished_run.path, "--format=merged", f"--out={tmp_path}", "--json")
    assert ended.returncode == 0, ended.stderr
    stored = json.loads((tmp_path / "export.json").read_text())
    assert json.loads(ended.stdout) == {**stored, "path": str(tmp_path), "pushed_to": None}
    assert "merged model on 3 " in ended.stderr
    assert "pip install" not in ended.stderr


def test_a_presets_task_goes_to_verl_without_its_model(tmp_path):
    sizes = ["--set=task.train_problems=9", "--set=eval.problems=2"]
    ended = python("-m", "merf_lite", "export", "--preset=countdown-1.5b", "--format=verl", f"--out={tmp_path}", *sizes)
    assert "9 training and 2 test" in ended.stdout, ended.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run --out new --format merge", "Did you mean 'merged'"),
        ("--out new", "Give a run's folder"),
        ("--out new --preset countdown-tiny", "--preset does not apply to --format adapter"),
        ("run --out new --format verl --checkpoint 2", "--checkpoint does not apply"),
        ("run --out new --public", "Add --push"),
        ("run --out run/adapter/x", "is part of the run"),
        ("run --out .", "is not empty"),
        ("run --out new --set prompt.system=x", "keeps the run's prompt.system"),
        ("run --out new --checkpoint last", "a step, best or final"),
        ("run --out new", "no checkpoint yet"),
    ],
)
def test_mistakes(arguments, said, tmp_path, monkeypatch):
    shutil.copytree(STORED_RUN, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, ["export", *arguments.split()]).exception
    assert isinstance(error, MerfError)
    assert said in str(error)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("held", ["manifest.json", "status.json", "another export"])
def test_out_never_replaces_a_run_or_work_that_has_only_begun(held, tmp_path):
    name = f".other.{os.getpid()}.tmp" if held == "another export" else held
    status = json.loads((STORED_RUN / "status.json").read_text())
    (tmp_path / name).write_text(json.dumps({**status, "step": 0}))
    with pytest.raises(MerfError, match=r"not empty.*--out"):
        free_folder(tmp_path, None)


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGHUP])
def test_a_second_signal_does_not_cut_the_clearing_up_short(first, tmp_path, monkeypatch):
    remove = shutil.rmtree
    monkeypatch.setattr(verl, "_write_reward", lambda *_: signal.raise_signal(first))
    monkeypatch.setattr(shutil, "rmtree", lambda path: signal.raise_signal(signal.SIGTERM) or remove(path))
    ended = CliRunner().invoke(app, ["export", str(STORED_RUN), "--format=verl", f"--out={tmp_path / 'out'}"])
    assert (ended.exit_code, list(tmp_path.iterdir())) == (130, [])
