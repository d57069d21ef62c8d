"""One run of a study, trained to its end by an ordinary `merf-lite train` process."""

import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from merf_lite.child import ERROR_PREFIX, USER_ERROR_STATUS, error_in, start, tail
from merf_lite.errors import MerfError
from merf_lite.motivation import NONE
from merf_lite.runs.status import LIVE_STATES
from merf_lite.runs.stopping import STOPPED_STATUS
from merf_lite.runs.store import Run, holds_run

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    config: Path
    seed: int
    out: Path
    log: Path

    @property
    def arguments(self) -> list[str]:
        return ["train", f"--preset={self.config}", f"--set=train.seed={self.seed}", f"--out={self.out}", "--resume"]


@dataclass(frozen=True)
class Result:
    # finished, stopped or failed
    state: str
    cause: str | None = None
    status: int = 0

    @property
    def is_refusal(self) -> bool:
        return self.status == USER_ERROR_STATUS


def run_state(path: Path) -> str | None:
    """None where there is no run, or none that can be read. A finished run that lacks a last score is `incomplete`."""
    with suppress(MerfError):
        if holds_run(path):
            run = Run(path)
            summary = run.summary()
            scored = {row["motivation"] for row in summary["evals"] if row["step"] == summary["step"]}
            is_scored = scored >= {NONE, *run.manifest["settings"]["eval.motivations"]}
            return "incomplete" if summary["state"] == "finished" and not is_scored else summary["state"]
    return None


def train(job: Job, environment: Mapping[str, str], stopping: Event, **process_options: Any) -> Result:
    """Starts or resumes the run, and returns once it has ended. Setting `stopping` asks it to save and stop."""
    while not stopping.is_set():
        state = run_state(job.out)
        if state == "finished":
            return Result("finished")
        if state in LIVE_STATES:
            # Another process has it, such as one that outlived a killed study.
            stopping.wait(1)
            continue
        try:
            status = _run_process(job, environment, stopping.is_set, process_options)
        except OSError as error:
            return Result("failed", f"Cannot write {job.log}: {error.strerror}.", 1)
        state = run_state(job.out)
        if state == "finished" or (status > 0 and state in LIVE_STATES):
            continue
        if status == STOPPED_STATUS or stopping.is_set():
            break
        return Result("failed", _record_failure(job.log, status), status)
    return Result("finished" if run_state(job.out) == "finished" else "stopped")


def logged_error(log: Path) -> str | None:
    """Why a run's last attempt failed, if it did. A run that was refused has no folder to say it in."""
    return error_in(_last_line(log))


def _run_process(job: Job, environment: Mapping[str, str], should_stop: Callable[[], bool], options: Mapping) -> int:
    job.log.parent.mkdir(exist_ok=True)
    _append(job.log, f"$ merf-lite {shlex.join(job.arguments)}")
    with job.log.open("ab") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
        process = start(job.arguments, environment, **{**streams, **options})
    try:
        while process.poll() is None and not should_stop():
            time.sleep(_POLL_SECONDS)
    finally:
        process.terminate()
        process.wait()
    return process.returncode


def _record_failure(log: Path, status: int) -> str:
    if cause := logged_error(log):
        return cause
    if status < 0:
        cause = f"Its process was killed by signal {-status}. If nobody did that, the machine ran out of memory."
    else:
        cause = f"Its process ended with status {status}: {''.join(_last_line(log))[:300]}"
    with suppress(OSError):
        _append(log, ERROR_PREFIX + cause)
    return cause


def _append(log: Path, line: str) -> None:
    with log.open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"\n{line}\n")


def _last_line(log: Path) -> list[str]:
    """Or none, in an empty log."""
    return [line for line in tail(log).values() if line][-1:]
