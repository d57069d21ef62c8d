"""Linear layers for a few rows, whose time goes into reading the weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from merf_lite.engine.cpu import operators
from merf_lite.engine.cpu.products import adapter_of, base_of, dense_weight, product, suits_onednn, weight_count
from merf_lite.preflight.machine import holds_folded_copy, host_memory_gb

Linear = Callable[[Tensor], Tensor]

# By the first of the joined layers. Base weights never change, and packing them is slow.
_halved: WeakKeyDictionary[nn.Module, Linear | None] = WeakKeyDictionary()


def can_copy(model: PreTrainedModel) -> bool:
    projections = [base_of(each) for name, each in model.model.layers.named_modules() if name.endswith("_proj")]
    is_dense = all((weight := dense_weight(each)) is not None and suits_onednn(weight) for each in projections)
    size = model.dtype.itemsize * sum(map(weight_count, [*projections, model.lm_head]))
    return is_dense and holds_folded_copy(size, host_memory_gb()[0])


def joined(*layers: Any) -> Linear:
    """A copy of these layers of one input as one, with the adapter as it is now."""
    bases = [base_of(each) for each in layers]
    dtype = cast(Tensor, dense_weight(bases[0])).dtype
    down, up = (each.to(dtype) for each in adapter_of(*layers))
    if bases[0] not in _halved:
        _halved[bases[0]] = operators.from_float16(*_weight_and_bias(bases))
    if halved := _halved[bases[0]]:
        down, up = down.T.contiguous(), up.T.contiguous()
        return (lambda inputs: halved(inputs).addmm_(inputs @ down, up)) if len(up) else halved
    weight, bias = _weight_and_bias(bases)
    if dtype == torch.float32 or not len(down):
        return partial(product, weight=operators.for_few_rows(weight.addmm_(up, down)), bias=bias)
    # In 16 bits the sum would round a small update away.
    weight, down, up = map(operators.for_few_rows, (weight, down, up))
    return lambda inputs: product(inputs, weight, bias).add_(product(product(inputs, down), up))


def _weight_and_bias(bases: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    weight = torch.cat([cast(Tensor, dense_weight(each)) for each in bases])
    return weight, None if bases[0].bias is None else torch.cat([each.bias for each in bases]).to(weight.dtype)
