from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.shapes import SHAPES
from merf_lite.engine.random_model import TINY
from merf_lite.preflight.workload import Shape, common_prefix_length

SMALL_GPT2 = {"n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 512, "n_positions": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def build(model_type, shape):
    architecture = AutoConfig.for_model(model_type, **shape)
    with torch.device("meta"):
        return Shape.of(architecture), AutoModelForCausalLM.from_config(architecture)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", TINY),
        ("qwen2", TINY | {"tie_word_embeddings": True}),
        ("qwen3", TINY | {"head_dim": 32}),
        ("gemma2", TINY | {"head_dim": 32}),
        ("phi3", TINY | {"pad_token_id": 0}),
        ("qwen3_moe", TINY | EXPERTS),
        ("gpt2", SMALL_GPT2),
    ],
)
def test_a_shape_counts_the_weights_of_the_real_model(model_type, settings):
    shape, model = build(model_type, settings)
    # Norms, biases and position tables are left out.
    assert shape.linear_weights + shape.other_weights == pytest.approx(model.num_parameters(), rel=0.025)


def test_a_shape_counts_the_weights_of_the_real_adapter():
    shape, model = build("qwen2", TINY)
    adapted = get_peft_model(model, LoraConfig(r=8, target_modules="all-linear"))
    assert shape.adapter_weights(8) == adapted.get_nb_trainable_parameters()[0]


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("Qwen/Qwen2.5-0.5B-Instruct", 0.49),
        ("Qwen/Qwen2.5-1.5B-Instruct", 1.54),
        ("Qwen/Qwen2.5-3B-Instruct", 3.09),
        ("Qwen/Qwen2.5-7B-Instruct", 7.62),
        ("Qwen/Qwen2.5-14B-Instruct", 14.77),
        ("Qwen/Qwen3-8B", 8.19),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B", 1.78),
        ("meta-llama/Llama-3.2-3B-Instruct", 3.21),
        ("meta-llama/Llama-3.1-8B-Instruct", 8.03),
    ],
)
def test_the_listed_shapes_have_their_models_sizes(name, billions):
    assert (SHAPES[name].linear_weights + SHAPES[name].other_weights) / 1e9 == pytest.approx(billions, abs=0.006)


def test_a_model_without_attention_heads_has_no_shape():
    assert Shape.of(SimpleNamespace(num_hidden_layers=2, hidden_size=8, vocab_size=9)) is None


def test_a_prompts_last_token_is_never_common():
    assert common_prefix_length([(1, 2, 3, 4), (1, 2, 9, 4, 5)]) == 2
    assert common_prefix_length([(1, 2, 3)]) == 2
