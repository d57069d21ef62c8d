"""One writer per run, and one run per GPU. The lock files are local, since a run folder may be on Google Drive.

The system releases a lock when its process dies, so none is ever left stale.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from merf_lite.errors import MerfError
from merf_lite.stats import stable_hash


@contextmanager
def only_writer(folder: Path, what: str = "run", remedy: str = "end it with `merf-lite stop`") -> Iterator[None]:
    lock = _lock("run", os.path.realpath(folder))
    # `has_writer` holds the lock for an instant.
    if not _try(lock, seconds=0.3):
        raise MerfError(
            f"Another process is writing the {what} {folder}. Nothing was changed. Wait for it, or {remedy}."
        )
    try:
        yield
    finally:
        lock.release()


def first_visible_gpu() -> str:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()


@contextmanager
def gpu_turn(gpu: str | None, on_wait: Callable[[], None]) -> Iterator[None]:
    """Waits until no other run has this GPU. Runs on the CPU, with None, do not queue."""
    if gpu is None:
        yield
        return
    lock = _lock("gpu", gpu)
    if not _try(lock):
        on_wait()
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


def gpu_is_taken() -> bool:
    """Whether a run has the GPU that this process would use."""
    return _is_held(_lock("gpu", first_visible_gpu()))


def has_writer(folder: Path) -> bool:
    """Whether a process on this machine is inside `only_writer` for this folder."""
    return _is_held(_lock("run", os.path.realpath(folder)))


def _is_held(lock: FileLock) -> bool:
    if not _try(lock):
        return True
    lock.release()
    return False


def _lock(kind: str, name: str) -> FileLock:
    user = os.getuid() if hasattr(os, "getuid") else "user"
    folder = Path(tempfile.gettempdir(), f"merf-lite-locks-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return FileLock(folder / f"{kind}-{stable_hash(name):x}.lock")


def _try(lock: FileLock, seconds: float = 0) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True
