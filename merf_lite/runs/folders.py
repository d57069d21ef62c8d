"""Where a new run goes."""

import os
from datetime import datetime
from itertools import count
from pathlib import Path

from merf_lite.config import Config
from merf_lite.errors import MerfError
from merf_lite.files import is_leftover
from merf_lite.runs import store
from merf_lite.runs.checkpoints import find_checkpoints
from merf_lite.runs.status import read_status


def new_run_folder(preset: str | Path, config: Config) -> Path:
    """A name under `runs/` that nothing has yet."""
    name = f"{_stem(preset, config)}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (store.DEFAULT_RUNS_FOLDER / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    return next(path for path in candidates if not path.exists())


def steady_run_folder(preset: str | Path, config: Config) -> Path:
    """The same name for the same command, so that it can continue its own run."""
    return store.DEFAULT_RUNS_FOLDER / f"{_stem(preset, config)}-seed{config.train.seed}"


def require_free(path: Path) -> None:
    """A run goes into a new or empty folder, so that nothing is ever overwritten."""
    remedy = "Choose another folder with --out."
    try:
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if store.holds_run(path):
            cause, remedy = "already holds a run", "Continue it with --resume, or choose another folder with --out."
        elif not nearest.is_dir():
            cause = f"cannot be a folder, since {nearest} is a file"
        elif nearest == path and not _is_unused(path):
            cause = "is not empty"
        elif not os.access(nearest, os.W_OK):
            cause = "cannot be written"
        else:
            return
    except OSError as error:
        cause = f"cannot be used: {error.strerror}"
    raise MerfError(f"{path} {cause}. Nothing was changed. {remedy}")


def _stem(preset: str | Path, config: Config) -> str:
    return f"{Path(preset).name.removesuffix('.yaml').removesuffix('.yml')}-{Path(config.motivation).stem}"


def _is_unused(folder: Path) -> bool:
    """Empty, or left by a run that was killed before it had a manifest, and so before it had trained."""
    status = read_status(folder)
    has_trained = (folder / store.METRICS).exists() or (folder / store.ROLLOUTS).exists() or find_checkpoints(folder)
    return (status is not None and status["step"] == 0 and not has_trained) or all(map(is_leftover, folder.iterdir()))
