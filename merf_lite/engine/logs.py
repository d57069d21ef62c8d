"""Sends the libraries' warnings to the run's log, so that the terminal shows the run."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path

import transformers

_LOGGERS = ("merf_lite", "transformers", "trl", "accelerate", "bitsandbytes", "huggingface_hub", "vllm", "py.warnings")


class RunLog:
    """Holds back what is logged while a model loads, until there is a run folder to write it to."""

    def __init__(self) -> None:
        self._held = MemoryHandler(capacity=1)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        logging.getLogger("merf_lite").setLevel(logging.INFO)
        logging.captureWarnings(True)
        before = {logger: (logger.handlers, logger.propagate) for logger in map(logging.getLogger, _LOGGERS)}
        for logger in before:
            logger.handlers, logger.propagate = [self._held], False
        try:
            yield
        finally:
            logging.captureWarnings(False)
            for logger, (handlers, propagate) in before.items():
                logger.handlers, logger.propagate = handlers, propagate

    @contextmanager
    def writing_to(self, path: Path) -> Iterator[None]:
        file = logging.FileHandler(path, encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        # On a full disk, the run's own writes report the fault once.
        file.handleError = lambda record: None  # type: ignore[method-assign]
        self._held.setTarget(file)
        try:
            with self.capturing():
                yield
        except Exception:
            self._held.handle(logging.LogRecord(__name__, logging.ERROR, "", 0, "The run failed.", (), sys.exc_info()))
            raise
        finally:
            self._held.flush()
            self._held.setTarget(None)
            with suppress(OSError):
                file.close()
