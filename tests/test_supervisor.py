"""Falling back, with an Unsloth that is broken on purpose. tests/engine/test_gpu_path.py has the real one fail."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from merf_lite.runs.stopping import STOPPED_STATUS
from merf_lite.runs.store import Run
from tests import posing
from tests.helpers import ROOT, SMALL, as_arguments, needs_posing, python

pytestmark = [pytest.mark.slow, needs_posing]


@pytest.fixture
def broken(models, tmp_path):
    """Gives the command and its environment. Each import of Unsloth adds its process to `imports`."""

    def command(source, overrides=None):
        noting = (
            f"import os, sys, time\nprint(os.getpid(), file=open({str(tmp_path / 'imports')!r}, 'a'), flush=True)\n"
        )
        (tmp_path / "unsloth.py").write_text(noting + source)
        settings = SMALL | {
            "model.name": models(),
            "engine.backend": "auto",
            "engine.dtype": "auto",
            **(overrides or {}),
        }
        arguments = ["train", "--preset=countdown-1.5b", f"--out={tmp_path / 'run'}", *as_arguments(settings)]
        return ["-m", "merf_lite", *arguments], posing.environment(first_on_path=[tmp_path])

    return command


def importers(tmp_path):
    path = tmp_path / "imports"
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def test_a_failure_is_known_until_the_settings_change(broken, tmp_path):
    arguments, environment = broken("raise ImportError('no\\nlibcuda')")
    ended = python(*arguments, env=environment)
    assert ended.returncode == 0, ended.stderr
    [line] = [line for line in (ended.stdout + ended.stderr).splitlines() if "could not start" in line]
    assert line.startswith("Unsloth could not start: ImportError: no libcuda. ")
    [failed] = importers(tmp_path)
    assert not psutil.pid_exists(failed)

    run = Run(tmp_path / "run")
    assert (run.manifest["backend"], run.summary()["state"]) == ("transformers", "finished")
    assert "no libcuda" in python("-m", "merf_lite", "show", run.path).stdout
    for changes, imports in [({"engine.sample_batch": 8}, 1), ({"engine.vllm": False}, 2)]:
        more = as_arguments(changes | {"train.steps": 1 + imports})
        assert python("-m", "merf_lite", "resume", run.path, *more, env=environment).returncode == 0
        assert len(importers(tmp_path)) == imports


@pytest.mark.parametrize(("source", "cause"), [("sys.exit('no card')", "no card"), ("os.abort()", "crashes Python")])
def test_a_named_backend_is_never_swapped(broken, tmp_path, source, cause):
    arguments, environment = broken(source, {"engine.backend": "unsloth", "engine.vllm": False})
    ended = python(*arguments, env=environment)
    [message] = ended.stderr.splitlines()
    assert (ended.returncode, cause in message, "engine.backend=auto" in message) == (2, True, True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_while_it_starts_is_no_failure(broken, tmp_path, number):
    arguments, environment = broken("time.sleep(600)")
    # As on Colab, whose stop button signals only the command, though its input is a terminal.
    _, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, stdin=terminal
    ) as process:
        while not importers(tmp_path):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
    assert (process.returncode, len(importers(tmp_path))) == (STOPPED_STATUS, 1)


def test_a_later_attempt_takes_up_the_folder_that_a_wait_in_the_queue_made(broken, tmp_path):
    queued = (
        "frame = sys._getframe()\n"
        "while 'writer' not in frame.f_locals: frame = frame.f_back\n"
        "frame.f_locals['writer'].queue()\n"
        "raise OSError('broken')\n"
    )
    arguments, environment = broken(queued)
    ended = python(*[each for each in arguments if not each.startswith("--out")], cwd=tmp_path, env=environment)
    assert ended.returncode == 0, ended.stderr
    [folder] = (tmp_path / "runs").iterdir()
    assert (Run(folder).summary()["state"], Run(folder).manifest["fallbacks"][0]["reason"]) == (
        "finished",
        "OSError: broken",
    )


def test_a_failed_download_is_tried_again_by_a_resume(broken, tmp_path):
    arguments, environment = broken("import httpx\nraise RuntimeError('no model') from httpx.ConnectError('reset')")
    assert python(*arguments, env=environment).returncode == 0
    [fallback] = Run(tmp_path / "run").manifest["fallbacks"]
    assert (fallback["reason"], fallback["conditions"]) == ("RuntimeError: no model", None)
