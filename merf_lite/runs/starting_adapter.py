"""Finds the adapter that model.adapter names: a run's, a folder's, or one on the hub."""

import os
from collections.abc import Callable
from pathlib import Path

from merf_lite.adapter import LORA_CONFIG, LORA_WEIGHTS, PICKLED_WEIGHTS, StartingAdapter
from merf_lite.errors import MerfError
from merf_lite.runs.checkpoints import FOLDER, read_marker
from merf_lite.runs.store import ADAPTER, START, Run, holds_run
from merf_lite.runs.weights import Choice, weights_of
from merf_lite.settings.sources import is_hub_id


def find_adapter(name: str, notice: Callable[[str], object] = lambda _: None) -> StartingAdapter | None:
    if not name:
        return None
    if is_hub_id(name):
        return StartingAdapter.read(_download(name), name)
    if not os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a long name)
        raise MerfError(f"There is no '{name[:300]}'. model.adapter must be a run, a PEFT folder or a hub id.")
    folder = Path(name)
    if holds_run(folder):
        if Run(folder).checkpoints() or (folder / ADAPTER).exists():
            return _of_run(folder, "latest", name, notice)
        if not (folder / START).exists():
            raise MerfError(f"The run '{name}' in model.adapter has saved no weights yet. Resume it, or wait for it.")
        notice(f"The run '{name}' has no checkpoint of GRPO yet, so its weights of step 0 are used.")
        return _of_run(folder, 0, name, notice)
    # One of a run's own adapters.
    run = folder.parent.parent if folder.parent.name == FOLDER else folder.parent
    if holds_run(run) and (marker := read_marker(folder)):
        return _of_run(run, marker["step"], name, notice)
    return StartingAdapter.read(folder.parent if folder.name in (LORA_CONFIG, LORA_WEIGHTS) else folder, name)


def _of_run(run: Path, wanted: Choice, name: str, notice: Callable[[str], object]) -> StartingAdapter:
    weights = weights_of(Run(run), wanted)
    for each in weights.notices:
        notice(each)
    with weights.held() as copy:
        assert copy and weights.trained_on
        base = {"base_model_name_or_path": weights.trained_on.source}
        return StartingAdapter.read(copy, name, base_weights_sample=weights.trained_on.base.weights_sample, **base)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=[LORA_CONFIG, LORA_WEIGHTS, PICKLED_WEIGHTS]))
    except Exception as error:  # The hub's client and its network library share no exception.
        raise MerfError(
            f"Cannot load the adapter '{name}': it is not a folder here, and could not be fetched from huggingface.co. "
            "Check the spelling of model.adapter and the network, or run `hf auth login` for a private one."
        ) from error
