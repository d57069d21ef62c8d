"""By the memory estimate only: none of these has run on a GPU."""

import re

import pytest

from benchmarks.shapes import SHAPES
from merf_lite.preflight.fitting import fit_memory
from merf_lite.preflight.workload import PromptLengths, Shape, Workload
from merf_lite.preset import list_presets, load_config
from tests.preflight.machines import gpu

MODELS = SHAPES | {
    "Qwen/Qwen2.5-7B": SHAPES["Qwen/Qwen2.5-7B-Instruct"],
    "Qwen/Qwen2.5-14B-Instruct": Shape(48, 5120, 40 * 128, 8 * 128, 13_824, 152_064, False),
    "deepseek-ai/DeepSeek-R1-Distill-Llama-8B": SHAPES["meta-llama/Llama-3.1-8B-Instruct"],
}
# Generous guesses at the longest prompt, in tokens.
PROMPTS = {"knights": PromptLengths(600, 250), "math": PromptLengths(1800, 250), "countdown": PromptLengths(220, 180)}
PRESETS = [preset for preset in list_presets() if "any CPU" not in preset.about]


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.name)
@pytest.mark.parametrize(("backend", "vllm"), [("unsloth", True), ("unsloth", False), ("transformers", False)])
def test_each_fits_the_card_that_it_names(preset, backend, vllm):
    card = gpu(int(re.search(r"Hardware: an? (\d+) GB", preset.about)[1]), backend, vllm)
    fit = fit_memory(load_config(preset.name), Workload(MODELS[preset.model], PROMPTS[preset.task]), card)
    assert fit.fits, fit.overrides


def test_the_table_presets_keep_the_papers_batch_and_whole_test_sets():
    for name, problems in (("knights-7b", 700), ("math-7b", 600)):
        config = load_config(name)
        assert (config.train.prompts_per_step, config.train.group_size, config.train.kl) == (16, 8, 0.001)
        assert config.eval.problems == problems


def test_only_presets_that_say_so_have_a_warm_start():
    warm = [preset.name for preset in list_presets() if load_config(preset.name).has_head_start]
    assert warm == ["countdown-cpu", "countdown-warm-1.7b", "knights-warm-1.7b"]
