import shutil

import pytest

from merf_lite import Run


@pytest.fixture
def finished(finished_run, tmp_path):
    """A copy of the finished run of five steps, which was evaluated at steps 0, 2, 4 and 5."""
    return Run(shutil.copytree(finished_run.path, tmp_path / "run"))
