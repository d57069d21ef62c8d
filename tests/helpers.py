import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from merf_lite.engine.listener import Listener
from merf_lite.preset import load_config
from tests import posing

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
STORED_RUN = DATA / "run-v1"
# Public data files that the project may not ship. Tests that read them skip where they are absent.
SHARED_DATA = Path(os.environ.get("MERF_TEST_DATA", ROOT.parent / "shared" / "data"))

needs_posing = pytest.mark.skipif(
    not (posing.is_installed() or os.environ.get("CI")), reason="`make test` installs Unsloth and vLLM, on Linux"
)

SMALL = {
    "task.train_problems": 40,
    "lora.rank": 4,
    "train.steps": 1,
    "train.prompts_per_step": 2,
    "train.group_size": 4,
    "train.max_new_tokens": 10,
    "train.learning_rate": 0.01,
    "train.warmup_steps": 0,
    "train.checkpoint_every": 0,
    "eval.problems": 3,
    "eval.validation_problems": 0,
    "engine.backend": "transformers",
    "engine.dtype": "float32",
}
# Two numbers keep the solver's replies short, at a byte a token.
WARM = {
    "task.numbers": 2,
    "task.operators": "+,-",
    "warm_start.steps": 4,
    "warm_start.batch_size": 3,
    "warm_start.learning_rate": 0.01,
    "train.max_new_tokens": 72,
    "train.kl": 0.5,
}
# At a temperature of 1, rollouts this long nearly all hit on an answer. Then all groups tie and the adapter stays put.
WARM_AND_UNTIED = WARM | {"train.temperature": 0.4, "train.steps": 3}


def small_config(model, overrides=None):
    return load_config("countdown-1.5b", overrides={"model.name": model, **SMALL, **(overrides or {})})


def prepare(model, out, overrides=None, listener=None):
    from merf_lite.engine.commands import train as train_command

    return train_command.prepare(small_config(model, overrides), out, listener or Listener())


def python(*arguments, cwd=ROOT, env=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False)


def as_arguments(overrides):
    return [f"--set={key}={value}" for key, value in overrides.items()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Notices(Listener):
    def __init__(self):
        self.text = ""

    def notice(self, message):
        self.text += message + "\n"


class StopsAt(Listener):
    """Presses Ctrl-C as a step is recorded."""

    def __init__(self, step):
        self.step = step

    def stepped(self, metrics):
        if metrics["step"] == self.step:
            signal.raise_signal(signal.SIGINT)


class StopsWarmStartAt(Notices):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def warmed(self, metrics):
        if metrics["step"] == self.step:
            signal.raise_signal(signal.SIGINT)


def results_of(run):
    """All that a run found, without what the clock and the machine decide."""

    def timeless(rows):
        return [{key: row[key] for key in row.keys() - {"seconds", "peak_memory_gb"}} for row in rows]

    return {
        "adapter": hashlib.sha256((run.adapter / "adapter_model.safetensors").read_bytes()).hexdigest(),
        "metrics": timeless(json.loads(line) for line in (run.path / "metrics.jsonl").read_text().splitlines()),
        "rollouts": [run.rollouts(int(path.stem)) for path in sorted(run.path.glob("rollouts/*"))],
        "evals": timeless(run.evals() + run.validations()),
        "checkpoints": [checkpoint.step for checkpoint in run.checkpoints()],
        "status": [run.summary()[key] for key in ("state", "step", "alarms", "warnings")],
    }
