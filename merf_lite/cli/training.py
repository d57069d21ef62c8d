"""The commands that start, continue and stop a run."""

from pathlib import Path
from typing import Annotated

import typer

from merf_lite import api, supervisor
from merf_lite.cli import views
from merf_lite.cli.options import Motivation, Overrides, RunFolder, TaskFile, TaskName, changes_from
from merf_lite.cli.terminal import say
from merf_lite.config import Config
from merf_lite.preset import load_config
from merf_lite.runs.folders import new_run_folder, steady_run_folder
from merf_lite.runs.status import LIVE_STATES
from merf_lite.runs.stopping import STOPPED_STATUS
from merf_lite.runs.store import CONFIG, open_run


def train(
    preset: Annotated[str, typer.Option(metavar="NAME|FILE", help="See `merf-lite presets`.")],
    motivation: Motivation = None,
    task: TaskName = None,
    file: TaskFile = None,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(metavar="RUN", help="A new folder. Default: under runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run if it is there, else start it.")] = False,
) -> None:
    """Train a LoRA adapter with GRPO."""
    config = load_config(preset, motivation, changes_from(overrides, task, file))
    default_folder = steady_run_folder if resume else new_run_folder
    _train(config, out.expanduser() if out else default_folder(preset, config), resume)


def resume(
    run: RunFolder,
    overrides: Overrides = None,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Continue although records or the newest checkpoint are lost.")
    ] = False,
) -> None:
    """Continue a run from its newest checkpoint. To extend it, raise train.steps with --set."""
    folder = open_run(run).path
    _train(load_config(folder / CONFIG, overrides=changes_from(overrides)), folder, resume=True, allow_gaps=allow_gaps)


def stop(run: RunFolder) -> None:
    """Ask a run to save and exit, and wait until it has."""
    opened = open_run(run)
    if (state := opened.summary()["state"]) not in LIVE_STATES:
        say(f"{opened.path} is not running. Its state is {state}.")
        return
    summary = api.stop(opened).summary()
    if summary["state"] in LIVE_STATES:
        say(f"{opened.path} was asked to stop, and has not yet. `merf-lite show` tells when it has.")
    else:
        say(f"{opened.path} is {summary['state']} at step {summary['step']}.")
        say(f"To continue: {views.resume_command(opened)}")


def _train(config: Config, folder: Path, resume: bool, allow_gaps: bool = False) -> None:
    from merf_lite.cli.progress import ProgressDisplay
    from merf_lite.engine.commands import train as train_command

    folder, resume = supervisor.same_run(folder, resume)
    try:
        with ProgressDisplay(config) as display:
            run = train_command.train(config, folder, display, resume=resume, allow_gaps=allow_gaps)
    except KeyboardInterrupt:
        raise typer.Exit(STOPPED_STATUS) from None
    views.show_result(run)


COMMANDS = [train, resume, stop]
