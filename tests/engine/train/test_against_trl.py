from importlib.util import find_spec

import pytest

from tests import posing
from tests.engine import updates

pytestmark = pytest.mark.skipif(
    not (find_spec("triton") or posing.is_installed()), reason="unmodified TRL needs Triton; see `make test`"
)

# Our overrides, and the same thing said to TRL.
CASES = {
    "paper": ({}, {}),
    "strong KL in micro-batches": (
        {"train.kl": 0.5, "train.temperature": 0.8, "engine.micro_batch_tokens": 1500},
        {"beta": 0.5, "temperature": 0.8},
    ),
    "dapo": ({"train.loss": "dapo", "engine.micro_batch_tokens": 1}, {"loss_type": "dapo"}),
    "dr_grpo": ({"train.loss": "dr_grpo", "train.kl": 0}, {"loss_type": "dr_grpo", "scale_rewards": "none", "beta": 0}),
    "sampler correction": (
        {"train.sampler_correction": True, "train.kl": 0.5, "engine.micro_batch_tokens": 1500},
        {"vllm_importance_sampling_mode": "token_truncate", "beta": 0.5},
    ),
    "plain path": ({"train.kl": 0.5, "engine.micro_batch_tokens": 1500}, {"beta": 0.5}),
}
# Stopping at the answer tag gives completions of different lengths, which is where the losses differ.
COMMON = {"model.precision": "16bit", "prompt.stop_at_answer": True, "motivation": "suboptimal"}


@pytest.fixture(scope="module")
def pairs(models, tmp_path_factory):
    ours, cases = {}, {}
    for name, (overrides, settings) in CASES.items():
        model = models("mistral", sliding_window=32) if name == "plain path" else models()
        ours[name] = updates.ours(model, COMMON | overrides)
        rollouts = {key: ours[name][key] for key in ("prompts", "completions", "logprobs", "rewards")}
        cases[name] = {"make": "unmodified_trl", "model": model, "settings": settings, **rollouts}
    theirs = updates.in_fresh_process("trl", cases, tmp_path_factory.mktemp("trl"))
    return {name: (ours[name], theirs[name]) for name in CASES}


@pytest.mark.parametrize("name", CASES)
def test_one_update_equals_unmodified_trls(pairs, name):
    ours, theirs = pairs[name]
    assert len(set(ours["rewards"])) > 1
    assert len(set(map(len, ours["completions"]))) > 1
    assert ("plain" in ours["manifest"]["generation"]) == (name == "plain path")

    assert updates.distance(ours["gradients"][0], theirs["gradients"][0]) < 1e-4
    assert updates.distance(ours["change"], theirs["change"]) < 1e-2
    for figure in ("grad_norm", "entropy"):
        assert ours["metrics"][0][figure] == pytest.approx(theirs["metrics"][0][figure], rel=1e-4)


def test_kl_equals_trls(pairs):
    ours, theirs = pairs["paper"]
    assert ours["metrics"][0]["kl"] == pytest.approx(theirs["metrics"][0]["kl"], rel=1e-3)


def test_the_corrections_figures_equal_trls(pairs):
    ours, theirs = (each["metrics"][0] for each in pairs["sampler correction"])
    found = ours["sampler_correction"]
    assert found["gap"] == pytest.approx(theirs["sampling/sampling_logp_difference/mean"], rel=1e-4)
    assert found["largest_gap"] == pytest.approx(theirs["sampling/sampling_logp_difference/max"], rel=1e-4)
    assert found["weight"] == pytest.approx(theirs["sampling/importance_sampling_ratio/mean"], rel=1e-4)
    assert 0 < found["capped"] < 0.5
    assert pairs["paper"][0]["metrics"][0]["sampler_correction"] is None
