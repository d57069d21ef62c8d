"""The folder that `merf-lite eval --out` writes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from merf_lite.errors import MerfError
from merf_lite.files import is_leftover, remove_leftovers, replacing, to_json
from merf_lite.runs.folders import require_free
from merf_lite.runs.process import is_abandoned
from merf_lite.runs.records import Rollout
from merf_lite.runs.store import CONFIG, PROBLEMS, holds_run
from merf_lite.tasks import Problem

RESULT = "result.json"
ROLLOUTS = "rollouts.parquet"


def require_room(folder: Path) -> None:
    """The folder must be new or empty, and outside any run, since only the run's own process writes there."""
    real = Path(os.path.realpath(folder))
    for each in (real, *real.parents):
        # A path that cannot be looked at is for `require_free` to explain.
        with suppress(OSError):
            if holds_run(each) and (each / CONFIG).is_file():
                raise MerfError(
                    f"{each} holds a run, which an evaluation never changes. Give --out a folder outside it."
                )
    if not _was_killed(folder):
        require_free(folder)


def save_evaluation(
    folder: Path, result: Mapping[str, Any], rollouts: Sequence[Rollout], problems: Sequence[Problem]
) -> None:
    from merf_lite.runs import tables

    require_room(folder)
    try:
        # The result's temporary file comes first. Until it is renamed, it marks the tables as unfinished and ours.
        with replacing(folder / RESULT) as sibling:
            sibling.write_text(to_json(result, indent=2), encoding="utf-8")
            try:
                remove_leftovers(folder)
                tables.write_problems(folder / PROBLEMS, {"test": problems})
                tables.write_rollouts(folder / ROLLOUTS, rollouts)
            except BaseException:
                for name in (PROBLEMS, ROLLOUTS):
                    (folder / name).unlink(missing_ok=True)
                raise
    except OSError as error:
        cause = error.strerror or error
        raise MerfError(f"Cannot save the evaluation in {folder}: {cause}. Choose another folder with --out.") from None


def _was_killed(folder: Path) -> bool:
    """Whether the folder holds only what a killed `save_evaluation` left."""
    with suppress(OSError):
        is_ours = any(map(is_abandoned, folder.glob(f".{RESULT}.*")))
        return is_ours and all(path.name in (PROBLEMS, ROLLOUTS) or is_leftover(path) for path in folder.iterdir())
    return False
