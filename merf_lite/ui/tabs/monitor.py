"""Monitor: every run, and the chosen one as it trains."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import gradio as gr

from merf_lite import charts
from merf_lite.child import tail
from merf_lite.errors import MerfError
from merf_lite.runs.outcome import describe_outcome
from merf_lite.runs.store import EVALS, METRICS, Run
from merf_lite.ui.entries import RUN, STUDY, Entry, find_entry, list_entries
from merf_lite.ui.folder import RunsFolder
from merf_lite.ui.index import stamp_of
from merf_lite.ui.jobs import as_typed
from merf_lite.ui.plots import Plot, from_chart, live_plots
from merf_lite.ui.views import after, clicked, memory, message, on, render, unless_shown, view

REFRESH_SECONDS = 2
_LOG_LINES = 40


def build(folder: RunsFolder, tab: gr.Tab, timer: gr.Timer, current: gr.Textbox, tabs: gr.Tabs) -> None:
    listing, problems, detail = view("runs", live=True), view("run-problems"), view("run", live=True)
    shown = memory()

    def refresh(name: str, digests: str) -> list[Any]:
        # Until a run is chosen the newest is shown, and it must not give way to the next that starts.
        chosen = name or next((entry.name for entry in list_entries(folder)), "")
        return [gr.skip() if name else chosen, *unless_shown(show_runs(folder, chosen), digests)]

    def act(name: str, event: gr.EventData) -> tuple[Any, str, Any]:
        action, value = clicked(event)
        try:
            if action in ("stop", "resume", "dismiss"):
                getattr(folder, action)(value)
        except MerfError as error:
            return name, message(str(error), "error"), gr.skip()
        return value, "", gr.Tabs(selected=action) if action in ("inspect", "compare") else gr.skip()

    acted = after(on([listing.click, detail.click], act, current, [current, problems, tabs]))
    # One listener draws the page, so that a slow refresh can never overwrite a newer choice.
    on([tab.select, timer.tick, acted], refresh, [current, shown], [current, listing, detail, shown])


def show_runs(folder: RunsFolder, name: str) -> list[str]:
    """The list of all runs, and the page of the one with this name or else of the newest."""
    entries = list_entries(folder)
    if not entries:
        return [message(f"There are no runs in {folder.path} yet. Start one under Launch, or from a terminal."), ""]
    chosen = find_entry(entries, name) or entries[0]
    warnings: Sequence[str] = chosen.warnings
    try:
        plots, more_warnings = _plots(folder, chosen)
        warnings = list(dict.fromkeys([*warnings, *more_warnings]))
    except MerfError as error:
        plots, warnings = {}, [*warnings, str(error)]
    command = as_typed(chosen.job.arguments) if chosen.job else ""
    is_over = chosen.kind == RUN and chosen.state == "finished"
    outcome = _outcome(folder.run(chosen.name).path, chosen.created, chosen.seconds) if is_over else []
    log = _log(folder, chosen)
    return [
        render("runs", entries=entries, chosen=chosen.name),
        render("run", entry=chosen, plots=plots, warnings=warnings, log=log, command=command, outcome=outcome),
    ]


def _plots(folder: RunsFolder, entry: Entry) -> tuple[dict[str, list[Plot]], Sequence[str]]:
    if entry.state == "unreadable":
        return {}, []
    if entry.kind == RUN:
        path = folder.run(entry.name).path
        return _run_plots(path, entry.steps, stamp_of(path / METRICS), stamp_of(path / EVALS))
    if entry.kind == STUDY and entry.members:
        return _study_plots(folder, entry.name, tuple(tuple(member.accuracy) for member in entry.members)), []
    return {}, []


@lru_cache(maxsize=16)
def _run_plots(path: Path, steps: int, *_stamps: tuple[int, int]) -> tuple[dict[str, list[Plot]], Sequence[str]]:
    run = Run(path)
    return live_plots(run, steps), run.warnings


@lru_cache(maxsize=16)
def _outcome(path: Path, *_stamps: float) -> list[str]:
    return describe_outcome(Run(path))


@lru_cache(maxsize=4)
def _study_plots(folder: RunsFolder, name: str, _accuracies: object) -> dict[str, list[Plot]]:
    return {"lead": [from_chart("Held-out accuracy by arm", charts.held_out(folder.study(name).runs()))]}


def _log(folder: RunsFolder, entry: Entry) -> dict[int, str]:
    """The end of what the command printed, or for a run that the app did not start, of its own log."""
    logs = [entry.job.log] if entry.job else []
    if run := folder.runs().get(entry.name):
        # A run may have gone on from a terminal since its job ended. A study keeps what its runs print.
        is_stale = not entry.job or stamp_of(entry.job.log)[0] < stamp_of(run / "train.log")[0]
        if is_stale and not (entry.job and entry.job.is_alive):
            logs = [run.parent / "logs" / f"{run.name}.log", run / "train.log"][0 if "/" in entry.name else 1 :]
    lines = next(filter(None, map(tail, logs)), {})
    return dict(list(lines.items())[-_LOG_LINES:])
