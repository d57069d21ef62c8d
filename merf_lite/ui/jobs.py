"""Jobs are `merf-lite` commands in detached processes. A record in the runs folder lets a restarted app find them."""

import json
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import psutil

from merf_lite.child import error_in, start, tail
from merf_lite.errors import MerfError
from merf_lite.files import write_text
from merf_lite.runs.process import is_alive, is_local, this_process

FORMAT_VERSION = 1
JOBS = ".jobs"


def as_typed(arguments: Sequence[str]) -> str:
    """The command as a person would give it to a shell."""
    return shlex.join(["merf-lite", *arguments])


@dataclass(frozen=True)
class Job:
    # The run or study that it writes.
    name: str
    log: Path
    arguments: list[str]
    process: dict[str, Any]
    started: float
    stop_asked: bool = False

    @property
    def is_alive(self) -> bool:
        return is_alive(self.process, self.started, self.log.parent)

    @property
    def error(self) -> str | None:
        return error_in(list(tail(self.log).values()))


class Jobs:
    def __init__(self, runs_folder: Path) -> None:
        self._folder = runs_folder / JOBS
        # Held from deciding to start a job until it is on record.
        self.lock = threading.RLock()

    def all(self) -> dict[str, Job]:
        jobs = (self.get(unquote(path.stem)) for path in self._folder.glob("*.json"))
        return {job.name: job for job in jobs if job}

    def get(self, name: str) -> Job | None:
        try:
            record = json.loads(self._file(name, "json").read_bytes())
            if record.pop("format_version") == FORMAT_VERSION:
                return Job(name, self._file(name, "log"), **record)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # Without its record, a run is listed like one that was started from a terminal.
        return None

    def start(self, name: str, arguments: Sequence[str]) -> Job:
        """Starts a job, unless one is already writing to that name."""
        with self.lock:
            if (job := self.get(name)) and job.is_alive:
                return job
            log = self._file(name, "log")
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                with log.open("wb") as output:
                    process = _detached(arguments, output)
                identity = {
                    **this_process(self._folder),
                    "pid": process.pid,
                    "started": psutil.Process(process.pid).create_time(),
                }
                # Otherwise an ended job would linger as a zombie for as long as the server runs.
                threading.Thread(target=process.wait, daemon=True).start()
                return self._save(Job(name, log, list(arguments), identity, time.time()))
            except OSError as error:
                raise MerfError(
                    f"Cannot start a job in {self._folder.parent}: {error.strerror}. Start the app with other --runs."
                ) from None

    def stop(self, job: Job, *, signal: bool) -> None:
        """Notes that the job was asked to stop. `signal` also sends it SIGTERM, on which it saves and exits."""
        with self.lock:
            self._save(replace(job, stop_asked=True))
            if signal and is_local(job.process) and job.is_alive:
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(job.process["pid"]).terminate()

    def forget(self, job: Job) -> None:
        for suffix in ("json", "log"):
            self._file(job.name, suffix).unlink(missing_ok=True)

    def _save(self, job: Job) -> Job:
        fields = {key: value for key, value in asdict(job).items() if key not in ("name", "log")}
        write_text(self._file(job.name, "json"), json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2))
        return job

    def _file(self, name: str, suffix: str) -> Path:
        return self._folder / f"{quote(name, safe='')}.{suffix}"


def _detached(arguments: Sequence[str], output: Any) -> subprocess.Popen[bytes]:
    """A process that neither Ctrl-C nor the closing of the server's terminal reaches."""
    apart: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
    return start(arguments, **streams, **apart)
