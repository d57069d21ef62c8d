"""Starts a command again without vLLM, or without Unsloth, when that one cannot start.

It takes a new process. vLLM keeps the card's memory until its process ends, Unsloth patches transformers and TRL for
good, and either can crash Python. So the command runs in a child, and the two share a small file, the `Attempt`.
"""

import math
import os
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import psutil
from pydantic import BaseModel

from merf_lite.child import start
from merf_lite.errors import MerfError, how_it_crashed
from merf_lite.files import write_text
from merf_lite.preflight.machine import Accelerator
from merf_lite.runs.stopping import stop_signals

_ATTEMPT_FILE = "MERF_LITE_ATTEMPT"
_REASON_CHARACTERS = 300
_DOWNLOADING = re.compile(r"^(huggingface_hub|httpx|httpcore)\.|No space left on device", re.MULTILINE)
# A half-started engine may leave threads that Python would wait for.
_EXIT_SECONDS = 30


class Failure(BaseModel):
    accelerator: Accelerator
    reason: str = ""
    # False where the user named the backend.
    has_fallback: bool = True
    traceback: str = ""

    @property
    def may_pass(self) -> bool:
        """A download that failed says nothing of the next start."""
        return bool(_DOWNLOADING.search(self.traceback))

    def __str__(self) -> str:
        without = "engine.vllm=false" if self.accelerator == "vLLM" else "engine.backend=auto"
        return (
            f"{self.accelerator} could not start: {self.reason}. To go on without it, add --set {without}. "
            "`merf-lite doctor --test` checks the install, and shows the traceback."
        )


class Attempt(BaseModel):
    supervisor: int
    # Those of this command's earlier attempts.
    failures: list[Failure] = []
    # Set while an accelerator starts, and left set if it fails.
    starting: Failure | None = None
    # The folder that the first attempt chose for its run.
    run: Path | None = None


class FallingBack(MerfError):
    """Ends this attempt. The supervisor starts the next."""


def is_supervised() -> bool:
    return _ATTEMPT_FILE in os.environ


def supervise(arguments: Sequence[str]) -> int:
    """Runs `merf-lite` with these arguments until an attempt gets past starting, and returns its exit status."""
    with tempfile.TemporaryDirectory(prefix="merf-lite-") as scratch:
        path, attempt = Path(scratch, "attempt.json"), Attempt(supervisor=os.getpid())
        while True:
            write_text(path, attempt.model_dump_json())
            status, was_stopped = _run(arguments, path)
            attempt = Attempt.model_validate_json(path.read_bytes())
            if was_stopped or not (failure := attempt.starting):
                return status
            failure.reason = failure.reason or how_it_crashed(status)
            if not failure.has_fallback:
                raise MerfError(str(failure))
            attempt.failures, attempt.starting = [*attempt.failures, failure], None


def exit_as(status: int) -> NoReturn:
    """As the child did, so that whoever started the command can tell a kill from a failure."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def follow_supervisor() -> None:
    """Whoever kills the command means its child too. A terminal's Ctrl-C reaches both, and must count once."""
    interrupted_at = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal interrupted_at
        if time.monotonic() - interrupted_at > 1:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    def watch(supervisor: int) -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(supervisor).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, interrupt)
    threading.Thread(target=watch, args=[this_attempt().supervisor], daemon=True).start()


def this_attempt() -> Attempt:
    if not is_supervised():
        return Attempt(supervisor=0)
    return Attempt.model_validate_json(Path(os.environ[_ATTEMPT_FILE]).read_bytes())


def same_run(folder: Path, resume: bool) -> tuple[Path, bool]:
    """A later attempt takes up the first one's folder, which a wait in the queue has already made."""
    if earlier := this_attempt().run:
        return earlier, True
    _update(run=folder)
    return folder, resume


@contextmanager
def starting(with_vllm: bool, may_swap: bool, by_traceback: bool = False) -> Iterator[None]:
    """Whatever goes wrong inside, a crash too, counts as a failure to start.

    vLLM gets the blame if it is in play, as it costs less to lose. With `by_traceback`, the error must name it.
    """

    def blamed(is_vllm: bool, **details: str) -> Failure:
        return Failure(accelerator="vLLM" if is_vllm else "Unsloth", has_fallback=is_vllm or may_swap, **details)

    _update(starting=blamed(with_vllm))
    try:
        yield
    except KeyboardInterrupt:
        _update(starting=None)
        raise
    except BaseException as error:  # Some libraries exit the interpreter.
        trace = traceback.format_exc()
        is_vllm = with_vllm and (not by_traceback or "vllm" in trace.lower())
        failure = blamed(is_vllm, reason=_reason(error), traceback=trace)
        if not (failure.has_fallback and is_supervised()):
            _update(starting=None)
            raise MerfError(str(failure)) from error
        _update(starting=failure)
        timer = threading.Timer(_EXIT_SECONDS, os._exit, [1])
        timer.daemon = True
        timer.start()
        raise FallingBack(f"{failure.accelerator} could not start: {failure.reason}. Starting again.") from error
    _update(starting=None)


def _update(**changes: object) -> None:
    if is_supervised():
        write_text(Path(os.environ[_ATTEMPT_FILE]), this_attempt().model_copy(update=changes).model_dump_json())


def _run(arguments: Sequence[str], attempt_file: Path) -> tuple[int, bool]:
    """The child's exit status, and whether it was asked to stop."""
    # Open descriptors stay open, for a preset or a table that the shell passes as one.
    child = start(
        arguments, {_ATTEMPT_FILE: str(attempt_file), "PYTHONIOENCODING": sys.stdout.encoding}, close_fds=False
    )
    was_stopped = False

    def pass_on(number: int, _: object) -> None:
        nonlocal was_stopped
        was_stopped = True
        # Windows cannot send a Ctrl-C, and its console has given one to both processes.
        if number != signal.SIGINT or os.name != "nt":
            child.send_signal(number)

    for number in stop_signals():
        signal.signal(number, pass_on)
    return child.wait(), was_stopped


def _reason(error: BaseException) -> str:
    said = " ".join(str(error).split())[:_REASON_CHARACTERS].rstrip(".")
    return said if isinstance(error, MerfError) else f"{type(error).__name__}: {said}".rstrip(": ")
