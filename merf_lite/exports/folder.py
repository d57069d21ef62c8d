"""Writes an export's folder atomically."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from merf_lite.errors import MerfError
from merf_lite.files import replacing
from merf_lite.runs.folders import require_free
from merf_lite.runs.process import is_abandoned
from merf_lite.runs.store import Run

FORMAT_VERSION = 1
DESCRIPTION = "export.json"
CARD = "README.md"


def free_folder(out: Path, run: Run | None) -> Path:
    """The real path of a folder that can take an export."""
    real = Path(os.path.realpath(out.expanduser()))
    if run and real.is_relative_to(run.path.resolve()):
        raise MerfError(f"{out} is part of the run, which an export only reads. Give --out a folder outside it.")
    _require_empty(out.expanduser())
    # The finished folder takes the place of the empty one.
    if real == Path.cwd() or os.path.ismount(real):
        raise MerfError(f"{out} is in use, and cannot be replaced. Name a new folder in it, as in {out / 'export'}.")
    return real


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill, which becomes `out`."""
    missing = [parent for parent in out.parents if not parent.exists()]
    try:
        _remove_abandoned(out)
        with replacing(out) as hidden:
            hidden.mkdir()
            yield hidden
            _require_empty(out)  # Something may have been put there meanwhile.
    except OSError as error:
        raise MerfError(
            f"Cannot write the export to {out}: {error.strerror or error}. Nothing was kept. "
            "Make room, or choose another folder with --out."
        ) from None
    finally:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()


def _require_empty(out: Path) -> None:
    """Stricter than for a run, since the folder is replaced: it may hold a run or an export that has only begun."""
    with suppress(OSError):  # What is not a folder is left to `require_free`.
        if not all(map(is_abandoned, out.iterdir())):
            raise MerfError(f"{out} is not empty. Nothing was changed. Choose another folder with --out.")
    require_free(out)


def _remove_abandoned(out: Path) -> None:
    """An export that was killed leaves its hidden folder, which may be many gigabytes."""
    for path in filter(is_abandoned, out.parent.glob(f".{glob.escape(out.name)}.*.tmp")):
        if path.name[1:].rsplit(".", 2)[0] == out.name:
            shutil.rmtree(path, ignore_errors=True)
