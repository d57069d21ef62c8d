"""Searches the text of rollouts and questions, whatever the case."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from merf_lite.errors import MerfError
from merf_lite.ui.index import StepFile, read_table

# Text past this stays on disk, and is read again for each new search.
MAX_HELD_BYTES = 320 * 2**20


class TextStore:
    """Holds rollout text by file. The run being searched may push out other runs, but never itself."""

    def __init__(self, max_bytes: int = MAX_HELD_BYTES) -> None:
        self._max_bytes = max_bytes
        self._held: dict[StepFile, pa.ChunkedArray] = {}
        self._lock = threading.Lock()
        self._loading = threading.Lock()
        self.held_bytes = 0

    def texts(self, file: StepFile) -> pa.ChunkedArray:
        if (held := self._held.get(file)) is not None:
            return held
        texts = read_table(file.path, ["text"])["text"]
        size = texts.nbytes
        with self._lock:
            while self.held_bytes + size > self._max_bytes and self._held:
                oldest = next(iter(self._held))
                if Path(oldest.path).parent == Path(file.path).parent:
                    break
                self.held_bytes -= self._held.pop(oldest).nbytes
            if self.held_bytes + size <= self._max_bytes and file not in self._held:
                self._held[file] = texts
                self.held_bytes += size
        return texts

    def load(self, files: Sequence[StepFile]) -> None:
        """Reads as many of the files as can be held. A file that cannot be read is for a search to report."""
        with self._loading, suppress(MerfError):
            for file in files:
                self.texts(file)
                if file not in self._held:
                    return


store = TextStore()


# Stepping through the results of a search then costs no second search.
@lru_cache(maxsize=2**15)
def rollouts_with(needle: str, file: StepFile) -> np.ndarray:
    return pc.match_substring(store.texts(file), needle, ignore_case=True).to_numpy()


def questions_with(needle: str, problems: pa.Table) -> np.ndarray:
    return pc.match_substring(problems["question"], needle, ignore_case=True).to_numpy()
