"""Arguments that several commands take."""

from typing import Annotated, Any

import typer

from merf_lite.motivation import BUILT_IN
from merf_lite.preset import parse_overrides

Motivation = Annotated[
    str | None,
    typer.Option(metavar="M", help=f"{', '.join(BUILT_IN)}, or a template file. Overrides the preset."),
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in train.steps=50.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder.")]
TaskName = Annotated[
    str | None,
    typer.Option("--task", metavar="T", help="countdown, knights, math, qa, gym:NAME or a task file."),
]
TaskFile = Annotated[
    str | None, typer.Option("--file", metavar="FILE", help="The task's problems: a file or a hub id.")
]


def changes_from(overrides: list[str] | None, task: str | None = None, file: str | None = None) -> dict[str, Any]:
    """`--task` and `--file` are short for two settings."""
    short = {key: value for key, value in {"task.name": task, "task.file": file}.items() if value is not None}
    return {**parse_overrides(overrides or []), **short}
