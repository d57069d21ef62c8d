"""Runs `merf-lite check` for the launch form, in a process of its own and one at a time, while the page asks again."""

import atexit
import json
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from merf_lite.child import error_in, start
from merf_lite.runs.locks import gpu_is_taken

# A form that is still being typed is not checked, and nor is one that no page has asked about lately.
_SETTLE_SECONDS = 0.8
_ABANDON_SECONDS = 60
_GIVE_WAY_SECONDS = 4
# Free memory changes, and a network comes back.
_KEEP_SECONDS = 300
_KEEP_FAILURE_SECONDS = 20
_POLL_SECONDS = 0.2
_GPU_IS_TAKEN = (
    "A run is training on the GPU, and a check would take some of its memory. "
    "What you launch now waits in the queue, and is checked when its turn comes."
)

Key = tuple[str, ...]


class Checker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turn = threading.Lock()
        self._asked: dict[Key, float] = {}
        self._results: dict[Key, tuple[float, dict[str, Any]]] = {}

    def known(self, arguments: Sequence[str]) -> dict[str, Any] | None:
        """What `check --json` printed lately for these arguments, or a message under `error` or `skipped`."""
        expires, result = self._results.get(tuple(arguments), (0, None))
        return result if time.monotonic() < expires else None

    def ask(self, arguments: Sequence[str]) -> dict[str, Any] | None:
        """As `known`. While there is no result, asking again keeps the check going."""
        key = tuple(arguments)
        with self._lock:
            if (result := self.known(key)) is None:
                is_new, self._asked[key] = key not in self._asked, time.monotonic()
                if is_new:
                    threading.Thread(target=self._check, args=[key], daemon=True).start()
            return result

    def _check(self, key: Key) -> None:
        result, began = None, time.monotonic()
        try:
            while self._is_wanted(key) and self._asked[key] - began < _SETTLE_SECONDS:
                time.sleep(_POLL_SECONDS)
            with self._turn:
                result = self._run(key) if self._is_wanted(key) else None
        except (OSError, ValueError) as error:
            result = {"error": f"The check did not start: {error}."}
        finally:
            with self._lock:
                now = time.monotonic()
                self._results = {key: kept for key, kept in self._results.items() if now < kept[0]}
                if result:
                    self._results[key] = (now + (_KEEP_SECONDS if result.get("ok") else _KEEP_FAILURE_SECONDS), result)
                del self._asked[key]

    def _is_wanted(self, key: Key) -> bool:
        with self._lock:
            asked, latest = self._asked[key], max(self._asked.values())
        # Measured against other questions, so that a slow page is not taken for one that has moved on.
        return latest - asked < _GIVE_WAY_SECONDS and time.monotonic() - asked < _ABANDON_SECONDS

    def _run(self, key: Key) -> dict[str, Any] | None:
        if gpu_is_taken():
            return {"skipped": _GPU_IS_TAKEN}
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with start(["check", *key, "--no-weights", "--json"], **pipes) as process:
            atexit.register(process.kill)
            try:
                while self._is_wanted(key):
                    with suppress(subprocess.TimeoutExpired):
                        return _read(*process.communicate(timeout=_POLL_SECONDS))
            finally:
                process.kill()
                atexit.unregister(process.kill)
        return None


def _read(printed: bytes, complaints: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        return json.loads(printed)
    lines = complaints.decode(errors="replace").strip().splitlines()
    return {"error": error_in(lines) or f"The check ended without a result. {''.join(lines[-1:])}"}
