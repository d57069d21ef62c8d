"""Trains a tiny random model for 1,000 steps, to show that memory and time per step stay flat, and times recording.

python benchmarks/long_run.py [--steps N] [--json]
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean, median
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

import psutil

from merf_lite.engine import random_model
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from merf_lite.preset import load_config

# countdown-tiny's rollouts a step and token cap are kept, so that a step has as much to record as one of its own.
SIZES = {
    "model.precision": "16bit",
    "motivation": "none",
    "prompt.system": "",
    "prompt.examples": [],
    "train.checkpoint_every": 25,
    "eval.every": 100,
    "eval.problems": 8,
}
SHAPE = random_model.TINY | {"num_hidden_layers": 1}


class Sampler(Listener):
    """Times steps from outside, so that checkpoints and all else between them count."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.megabytes: list[float] = []

    def stepped(self, metrics: Mapping[str, Any]) -> None:
        self.times.append(time.perf_counter())
        self.megabytes.append(psutil.Process().memory_info().rss / 1e6)


def timed(function: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    def call(*arguments: Any) -> None:
        began = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - began)

    return call


def measure(steps: int, folder: Path) -> dict[str, Any]:
    model = random_model.save_random_model(folder / "model", "qwen2", SHAPE)
    config = load_config("countdown-tiny", overrides={**SIZES, "model.name": model, "train.steps": steps})
    sampler, recording = Sampler(), list[float]()
    training = train_command.prepare(config, folder / "run", sampler)

    from merf_lite.engine.train.recorder import Recorder

    Recorder._record_step = timed(Recorder._record_step, recording)  # type: ignore[method-assign]
    training.run()
    seconds = [after - before for before, after in zip(sampler.times, sampler.times[1:], strict=False)]
    tenths = [slice(start, start + steps // 10) for start in range(0, steps - steps % 10, steps // 10)]
    return {
        "steps": steps,
        "step_ms_by_tenth": [round(1000 * median(seconds[tenth])) for tenth in tenths],
        "memory_mb_by_tenth": [round(max(sampler.megabytes[tenth])) for tenth in tenths],
        "recording_ms_by_tenth": [round(1000 * fmean(recording[tenth]), 1) for tenth in tenths],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    if options.steps < 20:
        parser.error("--steps must be 20 or more.")
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(options.steps, Path(scratch))
    print(json.dumps(figures) if options.json else "\n".join(f"{name}: {value}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
