"""Linear layers, frozen or with a LoRA adapter, made fast on a CPU. The base weights never change.

torch multiplies through MKL, which on an AMD Zen 5 reaches under half the rate of the oneDNN that torch also ships.
"""

import weakref
from functools import partial
from typing import Any, cast

import torch
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from merf_lite.engine.cpu import operators
from merf_lite.preflight.machine import host_memory_gb, keeps_unpacked


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`, with a gradient for the inputs alone."""
    inputs = inputs.to(weight.dtype)
    if not suits_onednn(weight):
        return nn.functional.linear(inputs, weight, bias)
    return (_OneDnnProduct.apply if torch.is_grad_enabled() else operators.multiply)(inputs, weight, bias)


def speed_up_on_cpu(model: nn.Module, dtype: torch.dtype) -> None:
    """Sends a base model's linear layers through `product`, with 4-bit ones unpacked once where memory allows."""
    packed = [module for module in model.modules() if isinstance(module, Linear4bit)]
    if keeps_unpacked(dtype.itemsize * sum(map(weight_count, packed)), host_memory_gb()[0]):
        for layer in packed:
            weight = dequantize_4bit(layer.weight.data, layer.weight.quant_state).to(dtype)
            layer.unpacked = weight.reshape(layer.out_features, layer.in_features)
    for module in model.modules():
        if (weight := dense_weight(module)) is not None:
            module.forward = partial(product, weight=weight, bias=cast(Tensor | None, module.bias))


def base_of(layer: nn.Module) -> Any:
    return getattr(layer, "base_layer", layer)


def dense_weight(layer: nn.Module) -> Tensor | None:
    return layer.weight if type(layer) is nn.Linear else getattr(layer, "unpacked", None)


def weight_count(layer: Any) -> int:
    return layer.in_features * layer.out_features


def suits_onednn(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype in (torch.float32, torch.bfloat16) and operators.are_available()


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return operators.multiply(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return operators.multiply(gradients[0], context.weight.T, None), None, None


def fuse(model: nn.Module) -> None:
    """PEFT writes each output three times, to scale the adapter's share and to add it. This adds it in place."""
    layers: list[Any] = [each for each in model.modules() if isinstance(each, LoraLayer)]
    for layer in layers:
        if (weight := dense_weight(layer.base_layer)) is not None and suits_onednn(weight):
            # A cycle would keep a dropped model in memory.
            layer.forward = partial(_fused_forward, weakref.proxy(layer))


def adapter_of(*layers: Any) -> tuple[Tensor, Tensor]:
    """Linear layers of one input add `up @ down` to their stacked matrices. The rank is 0 if no adapter is on."""
    downs, ups = zip(*map(_own_adapter, layers), strict=True)
    return torch.cat(downs), torch.block_diag(*ups)


def _own_adapter(layer: Any) -> tuple[Tensor, Tensor]:
    if not isinstance(layer, LoraLayer) or layer.disable_adapters:
        empty = partial(torch.empty, device=layer.weight.device)
        return empty(0, layer.in_features), empty(layer.out_features, 0)
    down, up, scale, *_ = _parts(layer)
    return down, up * scale


def _parts(layer: Any) -> tuple[Tensor, Tensor, float, Any, Tensor | None]:
    (name,), base = layer.active_adapters, layer.base_layer
    return layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name], dense_weight(base), base.bias


def _fused_forward(layer: Any, inputs: Tensor) -> Tensor:
    if layer.disable_adapters:
        return layer.base_layer(inputs)
    down, up, scale, weight, bias = _parts(layer)
    rows, down, up = (each.to(weight.dtype) for each in (inputs.reshape(-1, layer.in_features), down, up))
    return _Fused.apply(rows, down, up, scale, weight, bias).view(*inputs.shape[:-1], layer.out_features)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, down: Tensor, up: Tensor, scale: float, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        narrow = product(inputs, down).mul_(scale)
        context.save_for_backward(inputs, narrow, down, up)
        context.scale, context.weight = scale, weight
        return product(inputs, weight, bias).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (inputs, narrow, down, up) = gradients, context.saved_tensors
        of_narrow = product(gradient, up.T).mul_(context.scale)
        of_inputs = product(gradient, context.weight.T).addmm_(of_narrow, down)
        return of_inputs, of_narrow.T @ inputs, (narrow.T @ gradient).T, None, None, None
