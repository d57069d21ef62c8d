"""The runs behind a figure, read once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from merf_lite.motivation import NONE
from merf_lite.runs.records import mixes_motivations
from merf_lite.runs.store import Run

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Group:
    """Runs that are drawn as one, such as the seeds of an arm. `metrics` and `evals` hold a list for each run."""

    label: str
    # Its place among all groups, so that it has the same colour in every figure.
    position: int
    # None if its runs trained with different ones.
    motivation: str | None
    metrics: list[list[dict[str, Any]]]
    evals: list[list[dict[str, Any]]]

    def evaluations(self, motivation: str = NONE) -> list[list[dict[str, Any]]]:
        """Each run's evaluations with that motivation, leaving out runs that have none."""
        chosen = ([row for row in rows if row["motivation"] == motivation] for rows in self.evals)
        return [rows for rows in chosen if rows]

    def at_start(self, motivation: str = NONE) -> list[Row]:
        return [rows[0] for rows in self.evaluations(motivation) if rows[0]["step"] == 0]

    def trained(self, motivation: str = NONE) -> list[Row]:
        return [rows[-1] for rows in self.evaluations(motivation) if rows[-1]["step"] > 0]


@dataclass(frozen=True)
class Groups:
    members: list[Group]
    # The trivial strategy's pass@1, if it is the same for every run.
    trivial: float | None
    # What to call step 0.
    start: str = "untrained"

    @property
    def mixes_motivations(self) -> bool:
        """Whether some run's joint accuracy would flatter it, since only a part of its rollouts had help."""
        return any(mixes_motivations(rows) for group in self.members for rows in group.metrics)

    @property
    def scores(self) -> list[str]:
        names = {name for row in self._evaluations() for name in row if name.startswith("pass@")}
        return sorted(names, key=lambda name: int(name.removeprefix("pass@")))

    @property
    def evaluated_with(self) -> list[str]:
        return sorted({row["motivation"] for row in self._evaluations()}, key=lambda name: (name != NONE, name))

    @property
    def slices(self) -> dict[str, str | None]:
        """Whether each slice is `in` or `out` of distribution, where its task says."""
        rows = self._evaluations()
        return {name: part["distribution"] for row in rows for name, part in row.get("slices", {}).items()}

    def _evaluations(self) -> list[Row]:
        return [row for group in self.members for rows in group.evals for row in rows]


Runs = Mapping[str, Sequence[Run]] | Iterable[Run] | Run | Groups


def read_groups(runs: Runs) -> Groups:
    if isinstance(runs, Groups):
        return runs
    if not isinstance(runs, Mapping):
        listed = [runs] if isinstance(runs, Run) else list(runs)
        names_differ = len({run.path.name for run in listed}) == len(listed)
        runs = {run.path.name if names_differ else str(run.path): [run] for run in listed}
    members = [
        Group(
            label,
            position,
            _only({run.manifest["motivation"] for run in group}),
            [run.metrics() for run in group],
            [run.evals() for run in group],
        )
        for position, (label, group) in enumerate(runs.items())
    ]
    trivial = {run.manifest["trivial_strategy"]["pass@1"] for group in runs.values() for run in group}
    has_head_start = any(run.head_start for group in runs.values() for run in group)
    return Groups(members, _only(trivial), "before GRPO" if has_head_start else "untrained")


def values_by_step(runs: Iterable[Iterable[Row]], metric: str) -> dict[int, list[float]]:
    """What each run that got as far measured at each step."""
    values: dict[int, list[float]] = {}
    for rows in runs:
        for row in rows:
            if isinstance(row.get(metric), int | float):
                values.setdefault(row["step"], []).append(row[metric])
    return dict(sorted(values.items()))


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
