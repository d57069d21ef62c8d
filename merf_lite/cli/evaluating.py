"""The `eval` command."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from merf_lite.cli.options import AsJson, Overrides
from merf_lite.cli.streams import printing_to_stderr
from merf_lite.cli.terminal import print_json, say
from merf_lite.motivation import BUILT_IN
from merf_lite.preset import parse_overrides


def eval(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's folder. It is only read.")] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Evaluate this preset's model, with any model.adapter.")
    ] = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="STEP|best|latest|untrained", help="Default: latest. Step 0 is the start of GRPO."),
    ] = None,
    motivation: Annotated[
        str | None,
        typer.Option(metavar="M", help=f"{', '.join(BUILT_IN)}, or a template. Default: none."),
    ] = None,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the result and its rollouts in this new folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure held-out pass@1, 2, 4 and 8, with 95% intervals."""
    from merf_lite.runs.evaluation_plan import plan_evaluation
    from merf_lite.runs.saved_evaluation import require_room, save_evaluation

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = out and out.expanduser()
    with printing_to_stderr():
        if out:
            require_room(out)
        plan = plan_evaluation(run, preset, checkpoint, motivation, parse_overrides(overrides or []))
        for notice in plan.notices:
            say(notice)

        from merf_lite.cli.evaluation_view import EvaluationProgress, show_evaluation
        from merf_lite.engine.commands.evaluate import evaluate

        with EvaluationProgress(plan) as display:
            evaluation = evaluate(plan, display, display.advanced)

    # Printing comes first, so that a full disk does not cost the result.
    (print_json if as_json else show_evaluation)(evaluation.result)
    if out:
        save_evaluation(out, evaluation.result, evaluation.rollouts, plan.problems)


COMMANDS = [eval]
