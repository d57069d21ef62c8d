"""Checkpoints, and the marker file that lists the step, sizes and checksums of a checkpoint or of adapter/."""

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merf_lite.files import remove, replacing

FOLDER = "checkpoints"
MARKER = "complete.json"
LATEST_KEPT = 2


@dataclass(frozen=True)
class Checkpoint:
    """`path` is also an adapter's folder, in PEFT's format."""

    step: int
    path: Path

    @property
    def is_whole(self) -> bool:
        """Whether it is of this step and every file has its recorded size. This is cheap."""
        marker = read_marker(self.path)
        try:
            sizes = marker["files"].items()
            return marker["step"] == self.step and all((self.path / name).stat().st_size == n for name, n in sizes)
        except (OSError, LookupError):
            return False

    @property
    def is_intact(self) -> bool:
        """Whether the checksums match too. A power cut can leave a file with the right size and the wrong bytes."""
        try:
            recorded = read_marker(self.path)["sha256"].items()
            return self.is_whole and all(checksum(self.path / name) == digest for name, digest in recorded)
        except (OSError, LookupError):
            return False


def read_marker(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        marker = json.loads((folder / MARKER).read_bytes())
        if isinstance(marker["step"], int) and marker["files"] and marker["files"].keys() == marker["sha256"].keys():
            return marker
    return {}


def checkpoint_folder(run_folder: Path, step: int) -> Path:
    return run_folder / FOLDER / f"{step:06d}"


def find_checkpoints(run_folder: Path) -> list[Checkpoint]:
    """Damaged or not, oldest first."""
    folders = [folder for folder in (run_folder / FOLDER).glob("[0-9]*") if folder.name.isdecimal()]
    return sorted((Checkpoint(int(folder.name), folder) for folder in folders), key=lambda each: each.step)


def write_marked(folder: Path, step: int, save: Callable[[Path], None], evaluations: Collection[str]) -> None:
    """`evaluations` are those that the run has made so far, by which a resume notices that one is missing."""
    with replacing(folder) as sibling:
        save(sibling)
        files = sorted(sibling.iterdir())
        marker = {
            "step": step,
            "files": {file.name: file.stat().st_size for file in files},
            "sha256": {file.name: checksum(file) for file in files},
            "evaluations": sorted(evaluations),
        }
        (sibling / MARKER).write_text(json.dumps(marker, indent=2), encoding="utf-8")


def prune_checkpoints(run_folder: Path, also_keep: Collection[int]) -> None:
    """An incomplete one is left alone: on a network drive it may still be syncing."""
    whole = [checkpoint for checkpoint in find_checkpoints(run_folder) if checkpoint.is_whole]
    for checkpoint in whole[:-LATEST_KEPT]:
        if checkpoint.step not in also_keep:
            remove(checkpoint.path)


def set_aside(checkpoint: Checkpoint) -> None:
    """Frees a damaged checkpoint's step without deleting it, since its adapter may still be good."""
    aside = checkpoint.path.with_suffix(".damaged")
    if aside.exists():
        remove(aside)
    checkpoint.path.rename(aside)


def is_present(run_folder: Path, step: int) -> bool:
    """Whether a step's checkpoint is there at all, even if damaged or set aside."""
    folder = checkpoint_folder(run_folder, step)
    return folder.exists() or folder.with_suffix(".damaged").exists()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
