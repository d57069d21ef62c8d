"""The paper's tables by difficulty and by benchmark."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from merf_lite.charts.groups import Row, Runs, read_groups


def slice_label(name: str, distribution: str | None) -> str:
    return f"{name} (OOD)" if distribution == "out" else name


def slice_table(runs: Runs) -> list[dict[str, Any]]:
    """A row for each score at step 0 and of each label's last evaluations, as means over runs.

    As in the paper, an average weighs every slice alike, however many problems it has.
    """
    groups = read_groups(runs)
    evaluations = [(groups.start, next(filter(None, (group.at_start() for group in groups.members)), []))]
    evaluations += [(group.label, group.trained()) for group in groups.members]
    sides, table = groups.slices, []
    for score in groups.scores:
        for label, rows in evaluations:
            if means := _means(rows, score):
                inside = [mean for name, mean in means.items() if sides[name] == "in"]
                table.append(
                    {
                        "label": label,
                        "metric": score,
                        "slices": {slice_label(name, sides[name]): mean for name, mean in means.items()},
                        "in_distribution": fmean(inside) if 0 < len(inside) < len(means) else None,
                        "average": fmean(means.values()),
                    }
                )
    return table


def _means(rows: Sequence[Row], score: str) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for row in rows:
        for name, part in row.get("slices", {}).items():
            if score in part:
                values.setdefault(name, []).append(part[score])
    return {name: fmean(each) for name, each in values.items()}
