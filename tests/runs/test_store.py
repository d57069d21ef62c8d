import shutil
import time

import pytest

from merf_lite import MerfError, Run, list_runs, open_run
from merf_lite.runs.process import this_process
from tests.helpers import STORED_RUN
from tests.runs.damage import edit


@pytest.fixture
def run(tmp_path):
    return Run(shutil.copytree(STORED_RUN, tmp_path / "runs/first"))


def test_a_stored_run_of_format_1_opens_whole():
    run = open_run(STORED_RUN)
    summary = run.summary()
    assert (summary["state"], summary["step"], summary["alarms"]) == ("finished", 2, [])
    assert [(row["step"], row["motivation"]) for row in summary["evals"]] == [(0, "none"), (2, "none")]
    assert [row["step"] for row in run.metrics()] == [1, 2]
    assert [len(run.rollouts(step)) for step in (1, 2)] == [8, 8]
    assert [len(run.eval_rollouts(step)) for step in (0, 2)] == [4, 4]
    rollout = run.rollouts(1)[0]
    assert rollout.reward == pytest.approx(sum(rollout.points.values()))
    assert rollout.outcomes.keys() == rollout.reasons.keys() == {"format", "numbers", "correctness"}
    problem = next(problem for problem in run.problems("train") if problem.id == rollout.problem_id)
    assert f"Make {problem.data['target']} from" in problem.question


@pytest.mark.parametrize(
    ("process", "silence", "state"),
    [
        ({}, 9999, "running"),
        ({"pid": 2**22 + 1}, 0, "interrupted"),
        ({"started": 1.0}, 0, "interrupted"),
        ({"folder": "."}, 0, "interrupted"),
        ({"host": "another"}, 10, "running"),
        ({"host": "another"}, 9999, "interrupted"),
    ],
)
def test_a_running_run_whose_process_is_gone_is_interrupted(run, process, silence, state):
    edit(
        run.path / "status.json",
        state="running",
        process=this_process(run.path) | process,
        updated=time.time() - silence,
    )
    assert run.summary()["state"] == state


@pytest.mark.parametrize(("state", "warnings"), [("running", 0), ("finished", 1)])
def test_a_torn_line_is_skipped_and_reported_unless_it_is_being_written(run, state, warnings):
    edit(run.path / "status.json", state=state, process=this_process(run.path))
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "accur')
    assert (len(run.metrics()), len(run.warnings)) == (2, warnings)


def test_damaged_files_are_skipped_and_reported(run):
    content = bytearray((run.path / "rollouts/000001.parquet").read_bytes())
    content[20:400] = bytes(380)
    (run.path / "rollouts/000001.parquet").write_bytes(content)
    (run.path / "evals/000000-none.json").write_text("{")
    (run.path / "status.json").write_text("")
    assert (run.rollouts(1), len(run.rollouts(2))) == ([], 8)
    summary = run.summary()
    assert (summary["state"], summary["step"], [row["step"] for row in summary["evals"]]) == ("interrupted", 2, [2])
    assert len(summary["warnings"]) == 3


def test_found_by_name_or_suggested(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_run("first").path.resolve() == list_runs()[0].path.resolve() == run.path
    with pytest.raises(MerfError, match="Did you mean 'runs/first'"):
        open_run("runs/frist")


def test_what_cannot_be_read_is_named(run):
    with pytest.raises(MerfError, match="no rollouts of step 9"):
        run.rollouts(9)
    edit(run.path / "manifest.json", format_version=2)
    with pytest.raises(MerfError, match="Upgrade merf-lite"):
        open_run(run.path)
