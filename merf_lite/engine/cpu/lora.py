"""LoRA layers that compute what PEFT's do, faster, in float32 on a CPU. The base weights never change."""

import weakref
from functools import partial
from typing import Any, cast

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from merf_lite.engine.cpu.products import dense_weight, product, suits_onednn


def fuse(model: nn.Module) -> None:
    """PEFT writes each output three times, to scale the adapter's share and to add it. This adds it in place."""
    for layer in _layers(model):
        # A cycle would keep a dropped model in memory.
        layer.forward = partial(_fused_forward, weakref.proxy(layer))


def with_adapter(layer: Any) -> Tensor:
    """A linear layer's matrix with its adapter added, if it has one that is on."""
    if not isinstance(layer, LoraLayer):
        return cast(Tensor, dense_weight(layer))
    down, up, scale, weight, _ = _parts(layer)
    return weight if layer.disable_adapters else torch.addmm(weight, up, down, alpha=scale)


def _layers(model: nn.Module) -> list[Any]:
    weights = {each: dense_weight(each.base_layer) for each in model.modules() if isinstance(each, LoraLayer)}
    return [layer for layer, weight in weights.items() if weight is not None and suits_onednn(weight)]


def _parts(layer: Any) -> tuple[Tensor, Tensor, float, Any, Tensor | None]:
    (name,), base = layer.active_adapters, layer.base_layer
    return layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name], dense_weight(base), base.bias


def _fused_forward(layer: Any, inputs: Tensor) -> Tensor:
    if layer.disable_adapters:
        return layer.base_layer(inputs)
    return _Fused.apply(inputs.reshape(-1, layer.in_features).float(), *_parts(layer)).view(
        *inputs.shape[:-1], layer.out_features
    )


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
