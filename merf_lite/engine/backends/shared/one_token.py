"""The model's layers for one new token a row, in few calls, since so few rows cost by the call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm
from transformers import PreTrainedModel

from merf_lite.engine.cpu import few_rows
from merf_lite.engine.cpu.few_rows import Linear
from merf_lite.engine.cpu.products import adapter_of, base_of


class OneToken:
    """Holds the adapter as it is now."""

    def __init__(self, model: PreTrainedModel) -> None:
        joined: Callable[..., Linear] = few_rows.joined if few_rows.can_copy(model) else partial(_uncopied, model.dtype)
        self._body: Any = model.model
        self._layers = [_Layer(layer, joined) for layer in self._body.layers]
        self._head = joined(model.lm_head)

    def __call__(self, token_ids: Tensor, positions: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """Each row's logits."""
        hidden = self._body.embed_tokens(token_ids[:, 0])
        cos, sin = (each[:, None] for each in self._body.rotary_emb(hidden, positions))
        # With the sign here, rotating half of a head is one roll.
        sin[..., : sin.size(-1) // 2] *= -1
        for layer in self._layers:
            layer.add_to(hidden, cos, sin, attend)
        return self._head(_normed(hidden, self._body.norm))


class _Layer:
    def __init__(self, layer: Any, joined: Callable[..., Linear]) -> None:
        self.attention, mlp = layer.self_attn, layer.mlp
        self.first_norm, self.second_norm = layer.input_layernorm, layer.post_attention_layernorm
        self.activation = mlp.act_fn
        self.qkv = joined(self.attention.q_proj, self.attention.k_proj, self.attention.v_proj)
        self.output = joined(self.attention.o_proj)
        self.gate_up, self.down = joined(mlp.gate_proj, mlp.up_proj), joined(mlp.down_proj)
        self.heads = [self.attention.config.num_attention_heads, self.attention.config.num_key_value_heads]
        self.has_head_norms = hasattr(self.attention, "q_norm")

    def add_to(self, hidden: Tensor, cos: Tensor, sin: Tensor, attend: Callable[..., Tensor]) -> None:
        attention, rows, size = self.attention, len(hidden), cos.size(-1)
        projected = self.qkv(_normed(hidden, self.first_norm)).view(rows, -1, 1, size)
        query_key, value = projected.split([sum(self.heads), self.heads[1]], dim=1)
        if self.has_head_norms:
            query, key = query_key.split(self.heads, dim=1)
            query_key = torch.cat([_normed(query, attention.q_norm), _normed(key, attention.k_norm)], dim=1)
        query, key = (query_key * cos).addcmul_(query_key.roll(size // 2, -1), sin).split(self.heads, dim=1)
        hidden += self.output(attend(attention.layer_idx, query, key, value, attention.scaling).reshape(rows, -1))

        gate, up = self.gate_up(_normed(hidden, self.second_norm)).chunk(2, dim=-1)
        hidden += self.down(self.activation(gate).mul_(up))


def _uncopied(dtype: torch.dtype, *layers: Any) -> Linear:
    """These layers of one input as one. Only their adapters are joined, so 4-bit weights stay packed."""
    bases = [base_of(each) for each in layers]
    down, up = (each.T.to(dtype) for each in adapter_of(*layers))

    def linear(inputs: Tensor) -> Tensor:
        outputs = torch.cat([base(inputs) for base in bases], dim=-1) if bases[1:] else bases[0](inputs)
        return outputs.addmm_(inputs @ down, up) if len(up) else outputs

    return linear


def _normed(hidden: Tensor, norm: Any) -> Tensor:
    return rms_norm(hidden, hidden.shape[-1:], norm.weight, norm.variance_epsilon)
