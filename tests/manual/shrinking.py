"""Makes whatever the manual asks for small. Settings are first checked as they are written."""

import importlib
import os

from merf_lite import preset
from merf_lite.studies import design
from tests.helpers import SMALL

MODEL_VARIABLE = "MERF_TEST_MODEL"
_SIZES = ("task.train_problems", "train.prompts_per_step", "train.group_size", "train.max_new_tokens", "eval.problems")
_MOST = {key: SMALL[key] for key in _SIZES} | {"eval.validation_problems": 2}
_FEW_STEPS = 6
_LIBRARIES = (
    "bitsandbytes",
    "merf_lite.cli",
    "merf_lite.engine.train.run",
    "merf_lite.engine.backends.transformers_backend",
    "merf_lite.runs.tables",
    "scipy.stats",
    "transformers.models.qwen2.modeling_qwen2",
)


def prepare():
    """Changes this process for good, so it is only for the one that `warm_programs` starts."""
    validate, count_seeds = preset._validate, design.count_seeds
    preset._validate = lambda values: validate({**values, **_smaller(validate(values))})
    # Two are the fewest that give a verdict.
    design.count_seeds = lambda seeds, config: min(count_seeds(seeds, config), 2)
    for name in _LIBRARIES:
        importlib.import_module(name)


def _smaller(config):
    changes = {"model.name": os.environ[MODEL_VARIABLE]}
    for key, most in _MOST.items():
        section, name = key.split(".")
        if getattr(getattr(config, section), name, 0) > most:
            changes[key] = most
    if config.warm_start.steps:
        # The tiny model's tokens are bytes, and a reply must fit.
        changes |= {"warm_start.steps": 2, "warm_start.batch_size": 2, "train.max_new_tokens": 90}
    # A few steps stay, since a snippet may read the last. More steps stay more, so that a resume trains on.
    if config.train.steps > _FEW_STEPS:
        changes["train.steps"] = min(2 + config.train.steps // 500, _FEW_STEPS)
    return changes
