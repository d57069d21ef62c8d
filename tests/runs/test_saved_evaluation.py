import errno
import shutil

import pytest

from merf_lite import MerfError, Run
from merf_lite.runs import tables
from merf_lite.runs.saved_evaluation import require_room, save_evaluation
from tests.helpers import STORED_RUN, python

FILES = ["problems.parquet", "result.json", "rollouts.parquet"]
KILLED_AFTER_THE_FIRST_TABLE = """
import os, sys
from pathlib import Path
from merf_lite.runs import tables
from tests.runs.test_saved_evaluation import save
tables.write_rollouts = lambda *_: os._exit(9)
save(Path(sys.argv[1]))
"""


def save(folder):
    run = Run(STORED_RUN)
    save_evaluation(folder, {"pass@1": 0.5}, run.eval_rollouts(2), run.problems())


def test_a_save_that_was_killed_does_not_block_the_next(tmp_path):
    assert python("-c", KILLED_AFTER_THE_FIRST_TABLE, tmp_path).returncode == 9
    assert (tmp_path / "problems.parquet").exists()
    save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES
    with pytest.raises(MerfError, match="not empty"):
        save(tmp_path)


def test_a_save_that_fails_leaves_no_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tables, "write_rollouts", full)
    with pytest.raises(MerfError, match=r"No space left.*--out"):
        save(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_users_own_file_of_the_same_name_is_not_overwritten(tmp_path):
    shutil.copy(STORED_RUN / "problems.parquet", tmp_path)
    with pytest.raises(MerfError, match="not empty"):
        require_room(tmp_path)
