"""The `merf-lite` command. A command imports what is slow when it runs, so `--help` and the rest answer at once."""

import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from merf_lite import supervisor
from merf_lite.child import ERROR_PREFIX, USER_ERROR_STATUS
from merf_lite.cli import checking, evaluating, exporting, looking, new_task, problems, serving, studies, training
from merf_lite.cli.terminal import say, warn
from merf_lite.errors import MerfError
from merf_lite.version import __version__

_MAY_START_UNSLOTH = ("train", "resume", "eval", "check")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (training, looking, checking, evaluating, problems, new_task, studies, exporting, serving):
    for command in module.COMMANDS:
        app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"merf-lite {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Reinforcement finetuning on one GPU, with the reward described in the training prompt (MeRF)."""


def _may_start_unsloth(arguments: list[str]) -> bool:
    loads_model = (
        bool(arguments) and arguments[0] in _MAY_START_UNSLOTH and {"--help", "--no-weights"}.isdisjoint(arguments)
    )
    return loads_model and find_spec("unsloth") is not None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A model can write characters that the terminal's encoding lacks.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if supervisor.is_supervised():
            supervisor.follow_supervisor()
        elif _may_start_unsloth(sys.argv[1:]):
            supervisor.exit_as(supervisor.supervise(sys.argv[1:]))
        app(prog_name="merf-lite")
    except supervisor.FallingBack:
        sys.exit(USER_ERROR_STATUS)
    except MerfError as error:
        warn(ERROR_PREFIX + " ".join(str(error).splitlines()))
        sys.exit(USER_ERROR_STATUS)
