"""The CPU's fast products and the folded layers, against torch's and PEFT's own."""

import gc
import runpy
import weakref
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch.nn.functional import linear

from merf_lite.engine.backends.sampling import Sampling
from merf_lite.engine.cpu import few_rows, operators, products
from merf_lite.engine.cpu.products import fuse
from merf_lite.prompting import Prompter, PromptSettings
from tests.helpers import prepare

PROMPT = [5, 6, 7]


@pytest.mark.parametrize("shape", [(5, 24), (2, 3, 24), (24,), (0, 24), (2, 1, 3, 24)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_product_and_its_gradient(shape, has_bias):
    torch.manual_seed(0)
    # Every other column, since layers also get inputs that are not contiguous.
    inputs = torch.randn(*shape[:-1], 48, requires_grad=True)
    weight, bias = torch.randn(7, 24), torch.randn(7) if has_bias else None
    found, expected = (each(inputs[..., ::2], weight, bias) for each in (products.product, linear))
    torch.testing.assert_close(found, expected)
    for loss in (torch.sum, lambda output: output.square().sum()):
        gradients = [torch.autograd.grad(loss(each), inputs, retain_graph=True) for each in (found, expected)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-5)


def adapted_layer():
    torch.manual_seed(0)
    lora = LoraConfig(r=2, lora_alpha=5, target_modules=["0"], init_lora_weights=False)
    return inject_adapter_in_model(lora, torch.nn.Sequential(torch.nn.Linear(24, 7)))


def test_a_fused_layer_and_its_gradients_equal_pefts():
    inputs, results = torch.randn(2, 3, 24, requires_grad=True), []
    for change in (fuse, lambda _: None):
        change(model := adapted_layer())
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        results.append([output := model(inputs), *torch.autograd.grad(output.square().sum(), [inputs, *weights])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16, torch.float32])
def test_weights_are_read_in_16_bits_only_if_nothing_is_lost(stored):
    model, inputs = adapted_layer().requires_grad_(False), torch.randn(3, 24)
    base = model[0].base_layer
    base.weight.copy_(base.weight.to(stored))
    assert (operators.from_float16(base.weight, base.bias) is None) == (stored == torch.float32)
    for _ in range(2):
        torch.testing.assert_close(few_rows.joined(model[0])(inputs), model(inputs))
        model[0].lora_B["default"].weight.add_(1e-3)


def test_a_dropped_model_is_freed_at_once():
    fuse(model := adapted_layer())
    weight = weakref.ref(model[0].base_layer.weight)
    gc.collect()
    del model
    assert weight() is None


def trained(model, out, precision="nf4", dtype="float32"):
    backend = prepare(model, out, {"model.precision": precision, "engine.dtype": dtype}).backend
    torch.manual_seed(0)
    for name, weight in backend.model.named_parameters():
        if weight.requires_grad:
            weight.data.normal_(std=0.05)
        # A fresh model's norms are all ones and its biases all zeros, which would hide their loss.
        elif "norm" in name or name.endswith("bias"):
            weight.data.uniform_(0.5, 1.5)
    return backend


def sampled_logprobs(backend):
    """As the sampler reports them, having checked them against the model's own layers."""
    prompter = Prompter(backend.tokenizer, PromptSettings(), [])
    [sample] = backend.sample([PROMPT], Sampling(1, 1.0, 6, 0, prompter, stops=False))
    assert sample.logprobs == pytest.approx(backend.logprobs(PROMPT, sample.token_ids, 1.0), abs=1e-4)
    return sample.logprobs


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3", "mistral"])
@pytest.mark.parametrize("precision", ["nf4", "16bit"])
def test_folded_layers_give_the_same_and_leave_no_trace(models, tmp_path, model_type, precision):
    backend = trained(models(model_type), tmp_path, precision)
    assert few_rows.can_copy(backend.model.get_base_model())
    before = {name: weight.clone() for name, weight in backend.model.state_dict().items()}
    with backend.model.disable_adapter():
        base = sampled_logprobs(backend)
    assert sampled_logprobs(backend) != pytest.approx(base, abs=1e-3)
    assert all(torch.equal(weight, before[name]) for name, weight in backend.model.state_dict().items())


@pytest.mark.parametrize(("model_type", "precision"), [("qwen2", "nf4"), ("qwen3", "16bit")])
def test_tuned_bfloat16_is_as_near_to_float32_as_torchs_own(models, tmp_path, monkeypatch, model_type, precision):
    def results(dtype):
        backend = trained(models(model_type), tmp_path, precision, dtype)
        prompter = Prompter(backend.tokenizer, PromptSettings(), [])
        [sample] = backend.sample([PROMPT], Sampling(1, 1.0, 40, 0, prompter, stops=False))
        gap = torch.tensor(sample.logprobs) - torch.tensor(backend.logprobs(PROMPT, sample.token_ids, 1.0))
        for loss in backend.reply_losses([[(PROMPT, range(10, 90))]]):
            loss.backward()
        gradient = torch.cat([each.grad.flatten() for each in backend.model.parameters() if each.requires_grad])
        return gap.abs().mean(), gradient, few_rows.can_copy(backend.model.get_base_model())

    (_, exact, _), (gap, gradient, is_tuned) = results("float32"), results("bfloat16")
    monkeypatch.setattr(operators, "are_available", lambda: False)
    _, untuned, is_still_tuned = results("bfloat16")
    assert is_tuned and not is_still_tuned
    assert gap < 0.01
    assert (gradient - exact).norm() < 1.5 * (untuned - exact).norm() < 0.15 * exact.norm()


@pytest.mark.parametrize(("missing", "model_type"), [("keeps_unpacked", "qwen2"), ("are_available", "qwen3")])
def test_the_same_without_spare_memory_or_onednn(models, tmp_path, monkeypatch, missing, model_type):
    expected = sampled_logprobs(trained(models(model_type), tmp_path))
    monkeypatch.setattr(products if missing == "keeps_unpacked" else operators, missing, lambda *_: False)
    slow = trained(models(model_type), tmp_path)
    assert any(hasattr(module, "unpacked") for module in slow.model.modules()) == (missing != "keeps_unpacked")
    assert not few_rows.can_copy(slow.model.get_base_model())
    assert sampled_logprobs(slow) == pytest.approx(expected, abs=1e-4)
    with slow.model.disable_adapter():
        assert sampled_logprobs(slow) != pytest.approx(expected, abs=1e-3)


def test_a_torch_without_the_private_operators_imports_and_is_not_tuned(monkeypatch):
    monkeypatch.setattr(torch, "ops", SimpleNamespace(mkldnn=None, aten=None, quantized=None))
    assert not runpy.run_path(operators.__file__)["are_available"]()
