import pytest

from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from tests.exports.exporting import AWKWARD, export
from tests.helpers import small_config


@pytest.fixture(scope="session")
def run(models, tmp_path_factory):
    """Evaluated at steps 0 and 2, with checkpoints at 1 and 2. Tests must not change it."""
    overrides = {"train.steps": 2, "train.checkpoint_every": 1, "eval.every": 0, "prompt.system": AWKWARD}
    return train_command.train(small_config(models(), overrides), tmp_path_factory.mktemp("runs") / "run", Listener())


@pytest.fixture(scope="session")
def merged(run, tmp_path_factory):
    return export(run, "merged", tmp_path_factory.mktemp("exports") / "merged")


@pytest.fixture(scope="session")
def adapter(run, tmp_path_factory):
    return export(run, "adapter", tmp_path_factory.mktemp("exports") / "adapter")
