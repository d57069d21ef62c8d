"""What each option for tied groups does to the time that countdown-tiny needs for a given accuracy.

    python benchmarks/tied_groups.py [SEEDS [GROUP_SIZE]]

A run is evaluated after every step, and stops at the target. Only its training steps are timed. Groups are of 4,
since with the preset's 8 a run can reach the target before it meets a tie.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from merf_lite.preset import load_config

TARGET = 0.5
OPTIONS: dict[str, dict[str, Any]] = {
    "neither": {},
    "skip": {"train.skip_tied": True},
    "replace": {"train.replace_tied": 3},
}
_EVALUATION = {"eval.every": 1, "eval.validation_problems": 0}


class Reached(Exception):
    pass


class UntilTarget(Listener):
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.accuracy = 0.0

    def stepped(self, metrics: Any) -> None:
        self.rows.append(metrics)

    def evaluated(self, summary: Any) -> None:
        self.accuracy = summary["pass@1"]
        if self.accuracy >= TARGET:
            raise Reached


def main(seeds: str = "3", group_size: str = "4") -> None:
    common = {**_EVALUATION, "train.group_size": int(group_size)}
    for seed in range(int(seeds)):
        for name, settings in OPTIONS.items():
            config = load_config("countdown-tiny", overrides={**common, **settings, "train.seed": seed})
            with tempfile.TemporaryDirectory() as out, suppress(Reached):
                train_command.train(config, Path(out), run := UntilTarget())
            seconds, sampled, trained = (
                sum(row[key] for row in run.rows) for key in ("seconds", "sampled_groups", "trained_groups")
            )
            tied = round(sum(row["tied_groups"] * row["sampled_groups"] for row in run.rows))
            print(
                f"seed {seed}, {name}: pass@1 {run.accuracy:.2f} after {len(run.rows)} steps and {seconds:.1f} s, "
                f"with {sampled} groups sampled, {tied} tied and {trained} trained on",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
