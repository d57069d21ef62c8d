"""Whether a run may continue under a plan, and winding its folder back to a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from merf_lite.config import Config
from merf_lite.errors import MerfError
from merf_lite.files import remove_leftovers, to_json, write_text
from merf_lite.plan import Plan
from merf_lite.runs import store
from merf_lite.runs.checkpoints import FOLDER, Checkpoint, find_checkpoints, set_aside
from merf_lite.runs.store import Run
from merf_lite.settings.sources import is_hub_id

# With all of `engine`, the settings that leave the steps already taken what they would have been.
_CHANGEABLE = ("train.steps", "train.checkpoint_every", "train.checkpoint_minutes", "train.report_to", "eval.every")
# What a run that was stored without these settings did.
_ADDED_SINCE = {"train.skip_tied": False, "train.replace_tied": 0, "train.sampler_correction": False}
_BY_STEP = (FOLDER, store.ROLLOUTS, store.EVALS, store.VALIDATION)


def settings_of(config: Config) -> dict[str, Any]:
    """By dotted key."""
    settings: dict[str, Any] = {}
    for section, content in config.model_dump(mode="json").items():
        entries = content.items() if isinstance(content, dict) else [("", content)]
        settings |= {f"{section}.{name}".rstrip("."): value for name, value in entries}
    return settings


def stored_settings(run: Run) -> dict[str, Any]:
    """Those that the run began with."""
    return _ADDED_SINCE | (run.manifest.get("settings") or settings_of(run.config()))


def is_changeable(key: str) -> bool:
    return key in _CHANGEABLE or key.startswith("engine.")


def require_same_run(run: Run, plan: Plan) -> None:
    """Tasks and templates are compared by content, so their files may move."""
    before, now = stored_settings(run), settings_of(plan.config)
    changed = [key for key in before if key in now and _comparable(key, before) != _comparable(key, now)]
    by_content = [key for key in changed if key == "motivation" or key.startswith("task.")]
    refused = [key for key in changed if key not in by_content and not is_changeable(key)]
    if "model.name" in refused and not all(is_hub_id(each["model.name"]) for each in (before, now)):
        # A folder lies elsewhere on another machine, or stands in for the hub. Its weights are compared once loaded.
        refused.remove("model.name")
    digests = run.manifest["fingerprint"]
    contents = [name for name in {**digests, **plan.fingerprint} if digests.get(name) != plan.fingerprint.get(name)]
    if not refused and not contents:
        return
    differences = [f"the {name} changed" for name in contents] + [
        f"{key} was {_short(_comparable(key, before))} and is now {_short(_comparable(key, now))}"
        for key in refused + (by_content if contents else [])
    ]
    raise MerfError(
        f"The run {run.path} cannot continue, since {'; '.join(differences)}. Nothing was changed. Put that back, or "
        f"start a new run with another --out. A resume may change {', '.join(_CHANGEABLE)} and engine settings."
    )


def require_same_prompt(run: Run, setup: Mapping[str, Any]) -> None:
    if run.manifest.get("prompt", setup["prompt"]) != setup["prompt"]:
        raise MerfError(
            f"The run {run.path} cannot continue, since the model's chat template or stop tokens changed. Set "
            f"model.name to the model that it began with, {run.manifest['model']}, or start a new run with another "
            "--out."
        )


def starting_point(run: Run, steps: int) -> Checkpoint | None:
    """The newest intact checkpoint, or None for a run that never had one."""
    newest = next(filter(run.verify, reversed(run.checkpoints())), None)
    if newest is None and (run.path / store.ADAPTER).exists():
        raise MerfError(
            f"The run {run.path} has an adapter but no whole checkpoint to continue from. Nothing was changed. "
            f"Restore its {FOLDER} folder, or start a new run with another --out."
        )
    if newest is None and find_checkpoints(run.path):
        raise MerfError(
            f"No checkpoint of the run {run.path} is whole. Nothing was changed. If the folder is still being copied "
            f"or synced, wait for that. To start the run again from step 0, remove {run.path / FOLDER}."
        )
    if newest and newest.step > steps:
        raise MerfError(
            f"The run {run.path} has reached step {newest.step}, past train.steps of {steps}. Nothing was changed. "
            f"Set train.steps to {newest.step} or more."
        )
    return newest


def rewind(run: Run, step: int) -> list[dict[str, Any]]:
    """Removes all that came after a step, and returns the metrics that stay. It can be killed and done again."""
    rows = [row for row in run.metrics() if row["step"] <= step]
    write_text(run.path / store.METRICS, "".join(map(to_json, rows)))
    for checkpoint in find_checkpoints(run.path):
        if checkpoint.step > step:
            set_aside(checkpoint)
    for folder in (store.ROLLOUTS, store.EVALS, store.VALIDATION):
        # An evaluation's summary goes before its rollouts, so that no reader finds one without the other.
        for path in sorted((run.path / folder).glob("[0-9]*")):
            number = path.name.partition(".")[0].partition("-")[0]
            if number.isdecimal() and int(number) > step:
                path.unlink()
    for folder in ("", *_BY_STEP):
        remove_leftovers(run.path / folder)
    return rows


def _comparable(key: str, settings: Mapping[str, Any]) -> Any:
    return Path(settings[key]).name if key == "motivation" else settings[key]


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:38]}...{text[-38:]}"
