"""Products with frozen weights, made fast on a CPU. The values stay the same within float32's rounding.

torch multiplies through MKL, which on an AMD Zen 5 reaches under half the rate of the oneDNN that torch also ships.
"""

import platform
from functools import cache, partial
from typing import Any, cast

import torch
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit
from torch import Tensor, nn

from merf_lite.preflight.machine import host_memory_gb, keeps_unpacked


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`, with a gradient for the inputs alone."""
    inputs = inputs.to(weight.dtype)
    if not suits_onednn(weight):
        return nn.functional.linear(inputs, weight, bias)
    return (_OneDnnProduct.apply if torch.is_grad_enabled() else _multiply)(inputs, weight, bias)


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


def dense_weight(layer: nn.Module) -> Tensor | None:
    return layer.weight if type(layer) is nn.Linear else getattr(layer, "unpacked", None)


def weight_count(layer: Any) -> int:
    return layer.in_features * layer.out_features


def suits_onednn(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and _has_onednn()


def for_few_rows(weight: Tensor) -> Tensor:
    """A copy in oneDNN's own layout, which is read faster and gives no gradient."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, 16)


def _multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _multiply(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(gradients[0], context.weight.T, None), None, None


@cache
def _has_onednn() -> bool:
    """These operators serve torch's compiler and are not public, so another release may lack them."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    try:
        return _multiply(torch.ones(1, 2), for_few_rows(torch.ones(1, 2)), None).item() == 2
    except (AttributeError, RuntimeError):
        return False
