import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from merf_lite.config import ModelSettings
from merf_lite.engine.backends.transformers_backend import load_base
from merf_lite.engine.commands import merging
from merf_lite.engine.commands.merging import merge
from merf_lite.engine.hardware import Hardware
from merf_lite.errors import MerfError
from merf_lite.runs.base_weights import BaseWeights, TrainedOn, sample_of
from merf_lite.runs.store import Run
from tests.helpers import STORED_RUN

CPU = Hardware("transformers", None, torch.float32, False)
IDS = torch.arange(3, 43)[None]


def trained_on(model, precision="nf4", double_quant=False):
    base = load_base(ModelSettings(name=str(model), precision=precision), CPU, double_quant)
    layers = sum(hasattr(weight, "quant_state") for weight in base.parameters())
    weights = BaseWeights(str(model), sample_of(base.get_input_embeddings().weight), layers, double_quant)
    return TrainedOn(Run(STORED_RUN), weights, str(model))


def adapted(model, precision, folder):
    """Saves a random adapter, and returns the logits that training would see with it."""
    base = load_base(ModelSettings(name=str(model), precision=precision), CPU)
    torch.manual_seed(0)
    lora = get_peft_model(base, LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", init_lora_weights=False))
    lora.save_pretrained(folder, save_embedding_layers=False)
    with torch.no_grad():
        return lora.eval()(IDS).logits


def error_of(model, adapter, base, out, expected):
    out.mkdir()
    merge(str(model), adapter, out, base)
    loaded, report = AutoModelForCausalLM.from_pretrained(out, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    with torch.no_grad():
        return ((loaded(IDS).logits - expected).norm() / expected.norm()).item()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("precision", ["nf4", "16bit"])
@pytest.mark.parametrize(
    ("model_type", "changes"), [("qwen2", {}), ("llama", {"tie_word_embeddings": True}), ("gpt2", {}), ("gpt_neox", {})]
)
def test_it_is_the_model_that_was_trained(models, tmp_path, model_type, changes, precision):
    model = models(model_type, **changes)
    expected = adapted(model, precision, tmp_path / "adapter")
    assert error_of(model, tmp_path / "adapter", trained_on(model, precision), tmp_path / "out", expected) < 0.02


def test_the_original_weights_would_be_another_model(models, tmp_path):
    expected = adapted(models(), "nf4", tmp_path / "adapter")
    assert error_of(models(), tmp_path / "adapter", None, tmp_path / "out", expected) > 0.1


def test_shards_in_and_out(models, tmp_path, monkeypatch):
    AutoModelForCausalLM.from_pretrained(models()).save_pretrained(tmp_path / "base", max_shard_size="100KB")
    expected = adapted(models(), "nf4", tmp_path / "adapter")
    monkeypatch.setattr(merging, "_SHARD_BYTES", 100_000)
    assert error_of(tmp_path / "base", tmp_path / "adapter", trained_on(models()), tmp_path / "out", expected) < 0.02
    assert len(list((tmp_path / "out").glob("model-*-of-*.safetensors"))) > 1


@pytest.mark.parametrize("model_type", ["qwen2", "gpt2"])
def test_a_base_stored_in_4_bits_comes_out_in_16(models, tmp_path, model_type):
    base = tmp_path / "base"
    load_base(ModelSettings(name=str(models(model_type))), CPU).save_pretrained(base, max_shard_size="30KB")
    expected = adapted(base, "nf4", tmp_path / "adapter")
    assert error_of(base, tmp_path / "adapter", trained_on(base), tmp_path / "out", expected) < 0.02
    assert {weight.dtype for weight in load_file(tmp_path / "out" / "model.safetensors").values()} == {torch.bfloat16}


def test_layers_that_a_4_bit_checkpoint_keeps_in_16_bits_are_not_rounded(prequantized, tmp_path):
    expected = adapted(prequantized, "nf4", tmp_path / "adapter")
    assert error_of(prequantized, tmp_path / "adapter", trained_on(prequantized), tmp_path / "out", expected) < 0.02


@pytest.mark.parametrize("changes", [{"intermediate_size": 64}, {"num_hidden_layers": 1}])
def test_another_model_is_refused(models, tmp_path, changes):
    adapted(models(), "16bit", tmp_path / "adapter")
    with pytest.raises(MerfError, match="does not fit"):
        merge(str(models(**changes)), tmp_path / "adapter", tmp_path)
