"""Figures of each run's last evaluation. A bar is the mean, and its whisker goes from the lowest run to the highest."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from merf_lite.charts.groups import Runs, read_groups
from merf_lite.charts.slices import slice_label
from merf_lite.charts.style import colour, new_figure, plain
from merf_lite.motivation import NONE

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def train_against_eval(runs: Runs, metric: str = "pass@1") -> Figure:
    """Whether a gain comes from training with the motivation, or only from reading it at test time."""
    groups = read_groups(runs)
    figure = new_figure("Trained with or without, evaluated with or without the motivation")
    for position, motivation in enumerate(groups.evaluated_with):
        rows = {groups.start: next(filter(None, (group.at_start(motivation) for group in groups.members)), [])}
        rows |= {f"trained: {group.label}": group.trained(motivation) for group in groups.members}
        name = "evaluated without" if motivation == NONE else f"evaluated with {motivation}"
        values = {label: [row[metric] for row in each if metric in row] for label, each in rows.items()}
        _add_bars(figure, name, position, values)
    return figure.update_layout(yaxis_title=plain(metric), xaxis_type="category")


def by_slice(runs: Runs, metric: str = "pass@1") -> Figure:
    """Accuracy by difficulty or by benchmark, whichever the task's slices are."""
    groups = read_groups(runs)
    figure, slices = new_figure("By difficulty or benchmark"), groups.slices
    for group in groups.members:
        parts = [row.get("slices", {}) for row in group.trained()]
        values = {
            slice_label(name, side): [part[name][metric] for part in parts if metric in part.get(name, {})]
            for name, side in slices.items()
        }
        _add_bars(figure, group.label, group.position, values)
    return figure.update_layout(yaxis_title=plain(metric), xaxis_type="category")


def _add_bars(figure: Figure, name: str, position: int, values: Mapping[str, list[float]]) -> None:
    measured = {label: each for label, each in values.items() if each}
    if not measured:
        return
    figure.add_bar(
        name=plain(name),
        x=[plain(label) for label in measured],
        y=[fmean(each) for each in measured.values()],
        error_y={
            "array": [max(each) - fmean(each) for each in measured.values()],
            "arrayminus": [fmean(each) - min(each) for each in measured.values()],
            "visible": any(len(each) > 1 for each in measured.values()),
            "thickness": 1,
        },
        marker_color=colour(position),
        hovertemplate="%{y:.3f}",
    )
