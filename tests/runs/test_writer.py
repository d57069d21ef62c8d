import json
import math
import time

import pytest

from merf_lite.errors import MerfError
from merf_lite.files import to_json
from merf_lite.plan import make_plan
from merf_lite.runs.folders import new_run_folder, require_free
from merf_lite.runs.status import require_no_writer
from merf_lite.runs.writer import RunWriter
from tests.helpers import small_config


@pytest.fixture(scope="module")
def plan():
    return make_plan(small_config("unused"))


def test_only_a_new_or_empty_folder_is_free(tmp_path):
    require_free(tmp_path)
    require_free(tmp_path / "a/b")
    (tmp_path / "notes.txt").touch()
    for path, cause in [("", "is not empty"), ("notes.txt", "is a file"), ("notes.txt/a", "is a file")]:
        with pytest.raises(MerfError, match=cause):
            require_free(tmp_path / path)


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr("merf_lite.runs.process.HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr("merf_lite.runs.process._MISSED_HEARTBEATS", 6000)


def status(folder):
    return json.loads((folder / "status.json").read_text())


def test_a_writer_on_another_host_is_believed_while_its_heart_beats(plan, tmp_path, monkeypatch, quick_heartbeat):
    writer = RunWriter(tmp_path, plan)
    with writer.recording():
        writer.queue()
        monkeypatch.setattr("socket.gethostname", lambda: "another")
        with pytest.raises(MerfError, match="is writing the run"):
            require_no_writer(tmp_path, print)

    (tmp_path / "status.json").write_text(
        json.dumps(status(tmp_path) | {"state": "running", "updated": time.time() + 999})
    )
    monkeypatch.setattr("merf_lite.runs.process._MISSED_HEARTBEATS", 1)
    notices = []
    require_no_writer(tmp_path, notices.append)
    assert "Waiting" in notices[0]


def test_a_writer_that_was_taken_over_writes_no_more(plan, tmp_path):
    writer = RunWriter(tmp_path, plan)
    with pytest.raises(MerfError, match="another has taken over"), writer.recording():
        writer.queue()
        theirs = status(tmp_path) | {"state": "running", "process": status(tmp_path)["process"] | {"host": "another"}}
        (tmp_path / "status.json").write_text(json.dumps(theirs))
        writer.add_checkpoint(1, lambda folder: folder.mkdir())
    assert status(tmp_path) == theirs
    assert not (tmp_path / "checkpoints").exists()


def test_default_names_do_not_collide(plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3):
        new_run_folder("countdown-1.5b", plan.config).mkdir(parents=True)
    assert len(list(tmp_path.glob("runs/countdown-1.5b-ground-truth-*"))) == 3


def test_json_is_strict():
    assert json.loads(to_json({"a": math.nan, "b": {"c": math.inf}})) == {"a": None, "b": {"c": None}}
