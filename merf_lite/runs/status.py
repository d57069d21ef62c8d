"""status.json: a run's state and progress, and its writer's heartbeat."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from merf_lite.errors import MerfError
from merf_lite.files import to_json, write_text
from merf_lite.runs import process

STATUS = "status.json"
LIVE_STATES = ("queued", "running")
# Deleted when a run ends, so that even a full disk has room to record the error.
RESERVE = ".reserve"
_RESERVE_BYTES = 16 * 1024
_POLL_SECONDS = 0.5


class RunLost(MerfError):
    """The folder has gone, or another process has become its writer."""


def read_status(run_folder: Path) -> dict[str, Any] | None:
    """None if there is none to read."""
    with suppress(OSError, ValueError):
        status = json.loads((run_folder / STATUS).read_bytes())
        if isinstance(status, dict) and {"state", "step", "steps", "process", "updated"} <= status.keys():
            return status
    return None


def is_live(status: Mapping[str, Any] | None, run_folder: Path) -> bool:
    if status is None or status["state"] not in LIVE_STATES:
        return False
    return process.is_alive(status["process"], status["updated"], run_folder)


def require_no_writer(run_folder: Path, notice: Callable[[str], None]) -> None:
    """A writer on another host may have vanished a moment ago, so this waits to see whether its heartbeat continues."""
    status = read_status(run_folder)
    if status is None or not is_live(status, run_folder):
        return
    host = status["process"]["host"]
    if not process.is_local(status["process"]):
        longest = process.silence_seconds()
        notice(
            f"The run was last written by the host {host}. Waiting up to {longest:.0f} s to be sure that it is gone."
        )
        # Its clock may be ahead of ours.
        deadline = time.monotonic() + longest
        while is_live(status, run_folder) and time.monotonic() < deadline and read_status(run_folder) == status:
            time.sleep(_POLL_SECONDS)
        latest = read_status(run_folder)
        if latest == status or not is_live(latest, run_folder):
            return
    raise MerfError(
        f"Process {status['process']['pid']} on {host} is writing the run {run_folder}. Nothing was changed. "
        "Wait for it, or end it with `merf-lite stop`."
    )


class StatusFile:
    """Creating one claims the run for this process."""

    def __init__(self, run_folder: Path, fields: Mapping[str, Any], on_stop_request: Callable[[], None]) -> None:
        self._folder = run_folder
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._began = time.monotonic()
        self._fields: dict[str, Any] = {
            "step": 0,
            "seconds": 0.0,
            "alarms": [],
            **(read_status(run_folder) or {}),
            "error": None,
            "seconds_left": None,
            "process": process.this_process(run_folder),
            **fields,
        }
        (run_folder / process.STOP_FILE).unlink(missing_ok=True)
        self._write({})
        (run_folder / RESERVE).write_bytes(b"." * _RESERVE_BYTES)
        threading.Thread(target=self._beat, args=[on_stop_request], daemon=True).start()

    def require_ours(self) -> None:
        """A host that was cut off from a shared folder may find, once back, that its run was resumed elsewhere."""
        status = read_status(self._folder)
        # Writing on would make a new folder with half a run, perhaps on a disk that goes with the machine.
        if status is None and not (self._folder / RESERVE).exists() and not (self._folder / STATUS).exists():
            raise RunLost(
                f"The run's folder {self._folder} has gone: it was moved, or its drive was disconnected. "
                "Resume the run where it is now."
            )
        if status and status["process"] != self._fields["process"]:
            raise RunLost(
                f"The host {status['process']['host']} has taken over the run {self._folder}. Follow it there."
            )

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.require_ours()
            self._write(changes)

    def end(self, state: str, error: str | None = None) -> None:
        self._ended.set()
        self.require_ours()
        for name in (RESERVE, process.STOP_FILE):
            (self._folder / name).unlink(missing_ok=True)
        self.update(state=state, error=error, seconds_left=None)

    def _write(self, changes: Mapping[str, Any]) -> None:
        now = time.monotonic()
        # Time in the queue is not training time.
        seconds = self._fields["seconds"] + (0 if self._fields["state"] == "queued" else now - self._began)
        self._began = now
        self._fields |= {**changes, "seconds": round(seconds, 3), "updated": time.time()}
        write_text(self._folder / STATUS, to_json(self._fields, indent=2))

    def _beat(self, on_stop_request: Callable[[], None]) -> None:
        while not self._ended.wait(min(_POLL_SECONDS, process.HEARTBEAT_SECONDS)):
            with suppress(OSError, RunLost):  # The training thread meets the same fault, and reports it.
                if (self._folder / process.STOP_FILE).exists():
                    on_stop_request()
                if time.monotonic() - self._began >= process.HEARTBEAT_SECONDS:
                    self.update()
