"""Follows held-out problems through the evaluations of several runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow.compute as pc

from merf_lite.errors import MerfError
from merf_lite.motivation import NONE
from merf_lite.runs.records import Rollout
from merf_lite.runs.store import EVALS, PROBLEMS, EvaluationId, Run
from merf_lite.ui.index import read_table, stamp_of

ALL, FIXED, BROKEN, ALWAYS, NEVER = "All", "Fixed", "Broken", "Solved in both", "Solved in neither"
CHANGES = (ALL, FIXED, BROKEN, ALWAYS, NEVER)


@dataclass(frozen=True)
class Tally:
    solved: int
    samples: int

    @property
    def share(self) -> float:
        return self.solved / self.samples


@dataclass(frozen=True)
class Evaluation:
    run_name: str
    run: Run
    step: int
    motivation: str
    # By problem id.
    tallies: Mapping[str, Tally]

    @property
    def key(self) -> str:
        return f"{self.step}/{self.motivation}/{self.run_name}"

    @property
    def label(self) -> str:
        return self.run_name + ("" if self.motivation == NONE else f", asked with {self.motivation}")

    def rollouts(self, problem_id: str) -> list[Rollout]:
        table = read_table(self.run.path / f"{EvaluationId(self.step, EVALS, self.motivation).name}.parquet")
        return [Rollout(**row) for row in table.filter(pc.equal(table["problem_id"], problem_id)).to_pylist()]


def evaluations(name: str, run: Run) -> tuple[list[Evaluation], list[str]]:
    """A run's evaluations, those without a motivation first and each kind by step, and why any were left out."""
    found, skipped = [], []
    for row in sorted(run.evals(), key=lambda row: (row["motivation"] != NONE, row["motivation"], row["step"])):
        path = run.path / f"{EvaluationId(row['step'], EVALS, row['motivation']).name}.parquet"
        try:
            found.append(Evaluation(name, run, row["step"], row["motivation"], _tallies(path, stamp_of(path))))
        except MerfError as error:
            skipped.append(f"Skipped: {error}")
    return found, skipped


def held_out_problems(run: Run) -> Sequence[Mapping[str, str]]:
    return _problems(run.path / PROBLEMS, stamp_of(run.path / PROBLEMS))


def change(before: Tally, after: Tally) -> str:
    """With several samples of a problem, it counts as solved if more than half of them are."""
    was, is_now = before.share > 0.5, after.share > 0.5
    return (ALWAYS if was else FIXED) if is_now else (BROKEN if was else NEVER)


@lru_cache(maxsize=8)
def _problems(path: Path, _stamp: tuple[int, int]) -> Sequence[Mapping[str, str]]:
    table = read_table(path, ["split", "id", "question", "answer", "slice"])
    return table.filter(pc.equal(table["split"], "test")).to_pylist()


@lru_cache(maxsize=512)
def _tallies(path: Path, _stamp: tuple[int, int]) -> dict[str, Tally]:
    table = read_table(path, ["problem_id", "solved"])
    sums = table.group_by("problem_id", use_threads=False).aggregate([("solved", "sum"), ("solved", "count")])
    columns = (sums[name].to_pylist() for name in ("problem_id", "solved_sum", "solved_count"))
    return {problem: _tally(solved, samples) for problem, solved, samples in zip(*columns, strict=True)}


# There are few different tallies, and millions of places for them.
_tally = lru_cache(maxsize=None)(Tally)
