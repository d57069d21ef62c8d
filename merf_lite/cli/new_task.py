"""The command that writes an example of a task of one's own."""

import csv
import io
import json
import os
import random
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from merf_lite.cli.terminal import say
from merf_lite.errors import MerfError
from merf_lite.files import write_text
from merf_lite.tasks import TASK_FILE_SUFFIXES


def new_task(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new file. NAME.py makes it Python.")],
    python: Annotated[bool, typer.Option("--python", help="Write a judge in Python, not a rubric in YAML.")] = False,
) -> None:
    """Write a working task file to edit: YAML with a CSV of problems, or Python."""
    path = _task_path(name, python)
    examples = files("merf_lite.tasks.own") / "examples"
    if path.suffix.lower() == ".py":
        texts = {path: (examples / "task.py").read_text("utf-8")}
    else:
        data = path.with_suffix(".csv")
        quoted = data.name if data.stem.replace("-", "_").isidentifier() else json.dumps(data.name, ensure_ascii=False)
        texts = {path: (examples / "task.yaml").read_text("utf-8").replace("problems.csv", quoted), data: _problems()}

    try:
        if taken := next((each for each in texts if each.exists()), None):
            raise MerfError(f"{taken} exists already, and nothing was written. Choose another name.")
        for each, text in texts.items():
            write_text(each, text)
    except OSError as error:
        raise MerfError(f"Cannot write {path}: {error.strerror}. Choose another name or folder.") from None

    task = shlex.quote(str(path))
    say(f"Wrote {' and '.join(map(str, texts))}. Edit, then try:")
    train = f"train --preset countdown-1.5b --task {task} --set train.motivation_mode=guide"
    for command in (f"data --task {task}", f"prompt --task {task}", train):
        say(f"  merf-lite {command}")
    say("The mode guide tells the model your rubric as it samples, and trains it to do without.")


def _task_path(name: str, python: bool) -> Path:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises on an unknown ~user)
    if not path.name.strip(". ") or name.endswith(("/", "\\")):
        raise MerfError(f"'{name}' names no file. Give a name such as my-task.")
    if path.suffix.lower() not in TASK_FILE_SUFFIXES:
        return path.with_name(path.name + (".py" if python else ".yaml"))
    if python and path.suffix.lower() != ".py":
        raise MerfError(f"--python writes a .py file, but the name is {path.name}. Leave out one of the two.")
    return path


def _problems() -> str:
    rng = random.Random(0)
    rows: dict[str, tuple[str, str]] = {}
    while len(rows) < 200:
        count, price, paid = rng.randint(2, 9), rng.randint(3, 39) / 4, 100
        if len(rows) % 2:
            question = f"You buy {count} pens at ${price:.2f} each with a ${paid} note. How much change do you get?"
            rows[question] = (f"{paid - count * price:g}", "two steps")
        else:
            rows[f"A pen costs ${price:.2f}. How much do {count} pens cost?"] = (f"{count * price:g}", "one step")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([("question", "answer", "difficulty"), *((question, *rest) for question, rest in rows.items())])
    return text.getvalue()


COMMANDS = [new_task]
