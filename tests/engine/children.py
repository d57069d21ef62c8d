"""Real training processes, forked from one that has imported the libraries already."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import merf_lite
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from merf_lite.errors import MerfError
from merf_lite.runs.stopping import STOPPED_STATUS

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "merf_lite.engine.train.run",
        "merf_lite.runs.tables",
        "scipy.stats",
        "merf_lite.engine.backends.transformers_backend",
        "transformers.models.qwen2.modeling_qwen2",
    ]
)


def train_in_child(config, out, signal_at=None, largest_file=None):
    """Starts or continues a run, and returns its exit code.

    `signal_at` is a signal, a place, and how many lines may run there before it is sent. A place is a source file,
    or a folder of the run, for the lines that run while something in it is half-written.
    """
    process = _CONTEXT.Process(target=_train, args=[config, out, signal_at, largest_file])
    process.start()
    process.join()
    return process.exitcode


def _train(config, out, signal_at, largest_file):
    if signal_at:
        _send_at_line(out, *signal_at)
    if largest_file:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        train_command.train(config, out, Listener(), resume=True)
    except KeyboardInterrupt:
        sys.exit(STOPPED_STATUS)
    except MerfError:
        sys.exit(2)


def _send_at_line(out, number, place, lines):
    is_folder = not place.endswith(".py")
    source = str(Path(merf_lite.__file__).parent / ("files.py" if is_folder else place))

    def count(frame, event, _):
        nonlocal lines
        if event == "line" and (not is_folder or any((out / place).glob(".*.tmp"))):
            lines -= 1
            if lines == 0:
                os.kill(os.getpid(), number)
        return count

    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename == source else None)
