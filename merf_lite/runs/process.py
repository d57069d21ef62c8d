"""The process that writes a run: whether it is still there, and asking it to stop."""

import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from merf_lite.files import is_leftover

HEARTBEAT_SECONDS = 30
STOP_FILE = "stop"
_MISSED_HEARTBEATS = 4
# A process's start time is derived from the boot time, which drifts as the clock is adjusted.
_START_TOLERANCE_SECONDS = 5


def this_process(run_folder: Path) -> dict[str, Any]:
    process = psutil.Process()
    return {
        "host": socket.gethostname(),
        "pid": process.pid,
        "started": process.create_time(),
        "folder": str(run_folder.resolve()),
    }


def is_local(writer: Mapping[str, Any]) -> bool:
    return writer["host"] == socket.gethostname()


def is_alive(writer: Mapping[str, Any], last_heartbeat: float, run_folder: Path) -> bool:
    """On its own host a process can be looked up. From another, as with a folder on Drive, only the heartbeat shows."""
    if not is_local(writer):
        return time.time() - last_heartbeat < silence_seconds()
    try:
        process = psutil.Process(writer["pid"])
        is_same = abs(process.create_time() - writer["started"]) < _START_TOLERANCE_SECONDS
        # A copy of a live run names that run's process.
        return is_same and process.status() != psutil.STATUS_ZOMBIE and run_folder.samefile(writer["folder"])
    except (psutil.Error, OSError):
        return False


def is_abandoned(path: Path) -> bool:
    """Whether this is a temporary file or folder whose process was killed."""
    return is_leftover(path) and not psutil.pid_exists(int(path.name.rsplit(".", 2)[1]))


def silence_seconds() -> float:
    """After this long without a heartbeat, a writer on another host counts as gone."""
    return _MISSED_HEARTBEATS * HEARTBEAT_SECONDS


def request_stop(run_folder: Path) -> None:
    """A file, unlike a signal, also reaches a writer on Windows or on another host."""
    (run_folder / STOP_FILE).touch()
