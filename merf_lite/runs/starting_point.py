"""Where a resume starts, and what the run's folder lacks up to there. This only reads.

A folder that is still being copied looks like one that has lost files. So what can be computed again from saved
weights is, and for anything else the resume is refused until the user says that it is really gone.
"""

import shlex
from contextlib import suppress
from dataclasses import dataclass

from merf_lite.config import Config
from merf_lite.errors import MerfError
from merf_lite.motivation import NONE
from merf_lite.plan import Plan
from merf_lite.runs.checkpoints import FOLDER, find_checkpoints, is_present, read_marker
from merf_lite.runs.resuming import require_same_run, stored_settings
from merf_lite.runs.status import read_status
from merf_lite.runs.store import (
    ADAPTER,
    CONFIG,
    EVALS,
    PROBLEMS,
    ROLLOUTS,
    START,
    UNTRAINED,
    VALIDATION,
    EvaluationId,
    Run,
    describe_gaps,
    ends_as_parquet,
    list_steps,
    rollouts_file,
)
from merf_lite.runs.weights import NoWeights, Weights, weights_of

_WAIT = "Nothing was changed. If the folder is still being copied or synced, wait for that and try again."


@dataclass(frozen=True)
class StartingPoint:
    run: Run
    weights: Weights
    # Every evaluation that the run made up to this step, whether or not its files are still there.
    evaluations: set[EvaluationId]
    # The missing ones that can be computed again, in order of step.
    to_redo: list[tuple[EvaluationId, Weights]]
    # The steps whose records are lost for good, by kind of record.
    gaps: dict[str, list[int]]
    # Whether there is nothing left to train or to rebuild.
    is_finished: bool
    notices: list[str]


def starting_point(run: Run, plan: Plan, allow_gaps: bool = False) -> StartingPoint:
    require_same_run(run, plan)
    config, status = plan.config, read_status(run.path) or {}
    weights = _newest_weights(run, config)
    step = weights.step
    _require_newest_checkpoint(run, step, allow_gaps)
    if step > config.train.steps:
        raise MerfError(
            f"The run {run.path} has reached step {step}, past train.steps of {config.train.steps}. "
            f"Nothing was changed. Set train.steps to {step} or more."
        )

    was_finished = status.get("state") == "finished" and status["step"] == step
    evaluations = _evaluations_made(run, plan, weights, was_finished)
    to_redo, gaps = _missing_records(run, config, step, evaluations)
    is_at_end = was_finished and step == config.train.steps
    has_adapter = weights.adapter == run.path / ADAPTER
    is_finished = is_at_end and has_adapter and not to_redo and ends_as_parquet(run.path / PROBLEMS)

    if step and not is_finished:
        _require_start(run, config, allow_gaps)
    accepted = run.manifest.get("gaps", {})
    is_new = any(set(steps) - set(accepted.get(kind, ())) for kind, steps in gaps.items())
    if is_new and not (allow_gaps or is_finished):
        raise MerfError(
            f"The run {run.path} is missing {describe_gaps(gaps)}. {_WAIT} If they are lost, continue without them: "
            f"{_allowing_gaps(run)}"
        )

    notices = [*weights.notices, *([f"The run is missing {describe_gaps(gaps)}."] if gaps else [])]
    if lost := [n for n in range(1, step + 1) if not ends_as_parquet(run.path / rollouts_file(n))]:
        notices.append(f"The run is missing the rollouts of {list_steps(lost)}. Training does not need them.")
    if is_at_end and not has_adapter:
        notices.append(f"{run.path / ADAPTER} is damaged or missing. Rebuilding it from the checkpoint of step {step}.")
    if to_redo:
        notices.append(f"Computing the missing evaluations of {list_steps([each.step for each, _ in to_redo])} again.")
    return StartingPoint(run, weights, evaluations, to_redo, gaps, is_finished, notices)


def _newest_weights(run: Run, config: Config) -> Weights:
    with suppress(NoWeights):
        latest = weights_of(run, "latest", config.model)
        # With no step left to train, adapter/ will do, though it has no optimizer state.
        if latest.adapter != run.path / ADAPTER or run.summary()["step"] >= latest.step == config.train.steps:
            return latest
        return weights_of(run, "latest", config.model, with_optimizer=True)
    return weights_of(run, "untrained", config.model)


def _require_newest_checkpoint(run: Run, step: int, allow_gaps: bool) -> None:
    """Going back to `step` deletes the records after it. A damaged checkpoint justifies that, and a missing one not."""
    newest = _newest_recorded_checkpoint(run)
    if not step and (newest or find_checkpoints(run.path) or (run.path / ADAPTER).exists()):
        again = shlex.join(["merf-lite", "train", "--preset", str(run.path / CONFIG)])
        raise MerfError(
            f"The run {run.path} saved checkpoints, but has no whole checkpoint to continue from. {_WAIT} "
            f"Otherwise restore its {FOLDER} folder, or train a new run from step 0: {again}"
        )
    if newest > step and not is_present(run.path, newest) and not allow_gaps:
        raise MerfError(
            f"The run {run.path} saved a checkpoint at step {newest}, which is missing. {_WAIT} If it is lost, go "
            f"back to step {step} and replace the records after it: {_allowing_gaps(run)}"
        )


def _require_start(run: Run, config: Config, allow_gaps: bool) -> None:
    try:
        weights_of(run, 0, config.model)
    except NoWeights:
        if not allow_gaps:
            raise MerfError(
                f"The run {run.path} has no intact weights of step 0 in {START}/, where its GRPO began. {_WAIT} "
                f"If they are lost, train them again, which on a GPU gives slightly other ones: {_allowing_gaps(run)}"
            ) from None


def _newest_recorded_checkpoint(run: Run) -> int:
    """The last step at which the run's records show that it saved one, or 0."""
    status, starts = read_status(run.path) or {}, run.manifest["starts"]
    resumed_at = starts[-1]["step"] if starts else 0
    # A checkpoint is saved before it is validated.
    steps = [resumed_at, *(row["step"] for row in run.validations())]
    if "checkpoint" in status:
        return max(*steps, status["checkpoint"])
    # Earlier releases did not record it, and status.json may be missing. The settings say when one was due.
    if status.get("state") in ("stopped", "finished"):
        steps.append(status["step"])
    if every := run.config().train.checkpoint_every:
        rollouts = (int(path.stem) for path in (run.path / ROLLOUTS).glob("*.parquet") if path.stem.isdecimal())
        reached = max(status.get("step", 0), 1, *(row["step"] for row in run.metrics()), *rollouts)
        steps.append((reached - 1) // every * every)
    return max(steps)


def _evaluations_made(run: Run, plan: Plan, weights: Weights, was_finished: bool) -> set[EvaluationId]:
    if not weights.adapter:
        return set()
    made, steps = set(), {weights.step} if was_finished else set()
    if (names := read_marker(weights.adapter).get("evaluations")) is not None:
        made = set(map(EvaluationId.parse, names))
    else:
        # Earlier releases did not list them. The schedule tells, unless a resume changed it.
        every = stored_settings(run)["eval.every"]
        steps |= set(range(0, weights.step, every)) if every and every == run.config().eval.every else {0}
    made |= {EvaluationId(step, EVALS, motivation) for step in steps for motivation in plan.eval_motivations}
    return made | {EvaluationId(step, VALIDATION, NONE) for step in steps if step and plan.validation_problems}


def _missing_records(
    run: Run, config: Config, step: int, evaluations: set[EvaluationId]
) -> tuple[list[tuple[EvaluationId, Weights]], dict[str, list[int]]]:
    lost = {"metrics": set(range(1, step + 1)) - {row["step"] for row in run.metrics()}}
    to_redo = []
    for each in sorted(each for each in evaluations if not run.has_evaluation(each)):
        with suppress(NoWeights):
            if not each.step or each.step == step or is_present(run.path, each.step):
                weights = weights_of(run, "untrained" if each.folder == UNTRAINED else each.step, config.model)
                to_redo.append((each, weights))
                continue
        if run.scores(each) is None:
            lost.setdefault(each.folder, set()).add(each.step)
    return to_redo, {kind: sorted(steps) for kind, steps in lost.items() if steps}


def _allowing_gaps(run: Run) -> str:
    return shlex.join(["merf-lite", "resume", str(run.path), "--allow-gaps"])
