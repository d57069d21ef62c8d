"""What an export of a run's weights will write, decided before a model is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merf_lite.errors import MerfError
from merf_lite.exports.folder import free_folder
from merf_lite.exports.llama_cpp import find_converter
from merf_lite.runs.evaluation_plan import EvaluationPlan, plan_evaluation
from merf_lite.runs.records import Rollout
from merf_lite.runs.store import Run, open_run
from merf_lite.runs.weights import parse_choice

_CHANGEABLE = ("eval.problems", "eval.samples", "eval.temperature", "engine.dtype", "engine.sample_batch", "model.name")


@dataclass(frozen=True)
class ExportPlan:
    format: str
    run: Run
    # The weights, and how they are scored.
    evaluation: EvaluationPlan
    out: Path
    scores_again: bool
    converter: Path | None

    def stored_rollouts(self, step: int | None) -> list[Rollout]:
        """The run's own evaluation of a step, or of the base model, if it has this export's sampling and problems."""
        ours, theirs = self.evaluation.config.eval, self.run.config().eval
        if (ours.samples, ours.temperature) != (theirs.samples, theirs.temperature):
            return []
        try:
            stored = self.run.untrained_rollouts() if step is None else self.run.eval_rollouts(step)
        except MerfError:
            return []
        wanted = [problem.id for problem in self.evaluation.problems for _ in range(ours.samples)]
        return stored[: len(wanted)] if [rollout.problem_id for rollout in stored[: len(wanted)]] == wanted else []


def plan_export(
    run: str | Path,
    format: str,
    out: Path,
    *,
    checkpoint: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    scores_again: bool = True,
    llama_cpp: Path | None = None,
) -> ExportPlan:
    opened, overrides = open_run(run), overrides or {}
    folder = free_folder(out, opened)
    if fixed := next((key for key in overrides if key not in _CHANGEABLE), None):
        raise MerfError(f"An export keeps the run's {fixed}. --set can change only {', '.join(_CHANGEABLE)}.")
    wanted = parse_choice(checkpoint, latest="final")
    if wanted == "untrained" or (wanted == 0 and not opened.head_start):
        raise MerfError("That is the untrained model, which has nothing to export. Give --checkpoint a later step.")

    trained = opened.config().eval
    # Scored as in the run, so that its figures compare, and by the library that will load the export.
    as_in_run = {"eval.samples": trained.samples, "eval.temperature": trained.temperature}
    settings = {**as_in_run, **overrides, "engine.backend": "transformers"}
    evaluation = plan_evaluation(opened.path, checkpoint=str(wanted), overrides=settings)
    converter = find_converter(llama_cpp) if format == "gguf" else None
    return ExportPlan(format, opened, evaluation, folder, scores_again, converter)
