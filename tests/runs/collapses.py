"""Two set-ups in which SmolLM2-135M-Instruct collapses on Countdown.

`python -m tests.runs.collapses NAME FOLDER` trains one in FOLDER, in some minutes, and records its metrics for the
tests of the alarms.
"""

import sys
from dataclasses import replace
from pathlib import Path

from merf_lite.engine.listener import Listener
from merf_lite.plan import make_plan
from merf_lite.preset import resolve
from tests.helpers import DATA

RECORDED = DATA / "metrics"
_EXAMPLE = " For example, to make 9 from 30 and 21: <think>Subtract.</think><answer>30 - 21</answer>"
_COMMON = {
    "model.name": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "task.numbers": [2],
    "task.min_number": 2,
    "task.max_number": 20,
    "train.prompts_per_step": 3,
    "train.kl": 0,
    "train.checkpoint_every": 0,
    "eval.problems": 1,
    "eval.every": 0,
    "eval.validation_problems": 0,
    "engine.gradient_checkpointing": False,
}
SET_UPS = {
    "only-tags": {
        "model.precision": "16bit",
        "train.steps": 13,
        "train.max_new_tokens": 32,
        "train.learning_rate": 5e-4,
    },
    "repeats-the-example": {
        "motivation": "none",
        "prompt.stop_at_answer": True,
        "train.steps": 6,
        "train.group_size": 6,
        "train.max_new_tokens": 22,
        "train.learning_rate": 1e-3,
    },
}


def config_of(name):
    return resolve(_COMMON | SET_UPS[name], None, None)


def record(name, out):
    from merf_lite.engine.hardware import set_up

    plan = make_plan(config_of(name))
    if name == "repeats-the-example":
        plan = replace(plan, schedule=[replace(each, question=each.question + _EXAMPLE) for each in plan.schedule])
    hardware = set_up(plan.config.engine, Listener())

    from merf_lite.engine.train.run import Training

    run = Training(plan, hardware, out, Listener()).run()
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / f"{name}.jsonl").write_bytes((run.path / "metrics.jsonl").read_bytes())


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
