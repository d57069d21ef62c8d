"""Runs a function in a process that can be killed, for checks that a model's output can hang.

The limit is on CPU time, so a busy machine gives the same verdicts as an idle one.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from merf_lite.errors import MerfError

_PROGRAM = Path(__file__).with_name("worker_process.py")
_HAS_CPU_TIMER = hasattr(signal, "setitimer")
# Where the kernel enforces the CPU limit, the wall-clock timeout only catches a worker that is blocked.
_CLOCK_FACTOR = 60 if _HAS_CPU_TIMER else 2
_START_SECONDS = 300


class TimedOut(Exception):
    """The call ran past its limit, or ended the process twice."""


class Raised(Exception):
    """The function raised. The message has the type and the first line of its error."""


class Worker:
    """Starts on first use, and takes calls from any thread, one at a time. Arguments and results are JSON values.

    `function` is `module:name`, or `file.py:name`, which starts sooner because no package around it is imported.
    """

    _process: subprocess.Popen[bytes] | None

    def __init__(self, function: str) -> None:
        self._function = function
        self._forget()
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def call(self, *arguments: Any, seconds: float = 1.0) -> Any:
        request = json.dumps([seconds, arguments]).encode() + b"\n"
        with self._lock:
            # A process may also be ended from outside, which says nothing of the arguments.
            for _ in range(2):
                try:
                    process = self._ready_process()
                    reply, overdue = _exchange(process, request, seconds * _CLOCK_FACTOR)
                except BaseException:
                    # After an interrupt, the reply to this call must not answer the next.
                    self.close()
                    raise
                if reply is not None:
                    if "error" in reply:
                        raise Raised(reply["error"])
                    return reply["result"]
                self.close()
                if overdue or (_HAS_CPU_TIMER and process.returncode == -signal.SIGPROF):
                    break
            raise TimedOut

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._process = None

    def _ready_process(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(_PROGRAM), self._function],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # With one hash seed, a library that walks a set of strings does the same in every process.
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONHASHSEED": "0"},
                # Ctrl-C is for the parent to handle.
                start_new_session=True,
            )
            greeting, _ = _exchange(self._process, b"", _START_SECONDS)
            if greeting is None or "error" in greeting:
                cause = greeting["error"] if greeting else "it ended at once"
                raise MerfError(f"The judge's process did not start: {cause}. Run `merf-lite doctor`.")
        return self._process


def _exchange(process: subprocess.Popen[bytes], request: bytes, seconds: float) -> tuple[dict[str, Any] | None, bool]:
    """The reply, or None if the process ended first, and whether it hit the wall-clock timeout."""
    assert process.stdin and process.stdout
    overdue = threading.Event()

    def give_up() -> None:
        overdue.set()
        process.kill()

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()
    try:
        process.stdin.write(request)
        process.stdin.flush()
        line = process.stdout.readline()
    except OSError:
        line = b""
    finally:
        timer.cancel()
    return (json.loads(line) if line.endswith(b"\n") else None), overdue.is_set()
