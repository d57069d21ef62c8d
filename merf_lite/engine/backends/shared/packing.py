"""A forward pass over pieces of many sequences, laid end to end in one row with no padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from merf_lite.engine.backends.shared.pieces import Piece
from merf_lite.engine.cpu import attention as cpu_attention
from merf_lite.engine.cpu.products import suits_onednn
from merf_lite.preflight.workload import CPU_BLOCK, GPU_BLOCK

ATTENTION = "shared_prefix"

# From a layer's index, queries, keys and values (each [batch, heads, tokens, size]) and scale, to its output.
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


@dataclass(frozen=True)
class Context:
    """Tokens that are already computed, for later pieces to attend to."""

    # [tokens, 3]: position, and the first and last of the sequences that have the token.
    labels: Tensor
    # For each layer, [1, heads, tokens, size].
    keys: list[Tensor]
    values: list[Tensor]


def enable(model: PreTrainedModel) -> None:
    """Lets this module drive the model's attention. Ordinary calls work as before."""
    AttentionInterface.register(ATTENTION, _attention)
    AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
    model.set_attn_implementation(ATTENTION)


def hidden_states(model: PreTrainedModel, pieces: Sequence[Piece], past: Context | None) -> Tensor:
    """[tokens, hidden], in the order of the pieces."""
    return _Pass(model, pieces, past).run()


def extended(model: PreTrainedModel, pieces: Sequence[Piece], past: Context | None) -> Context:
    """`past` followed by the pieces."""
    if not any(piece.token_ids for piece in pieces):
        return past or _empty_context(model)
    return _Pass(model, pieces, past).run_for_context()


def _empty_context(model: PreTrainedModel) -> Context:
    heads, size = model.config.num_key_value_heads, model.model.layers[0].self_attn.head_dim
    nothing = [torch.empty(1, heads, 0, size, dtype=model.dtype, device=model.device)] * len(model.model.layers)
    return Context(torch.empty(0, 3, dtype=torch.long, device=model.device), nothing, nothing)


class _Pass:
    def __init__(self, model: PreTrainedModel, pieces: Sequence[Piece], past: Context | None) -> None:
        self.model = model
        self.past = past or _empty_context(model)
        self.token_ids = torch.tensor([token for piece in pieces for token in piece.token_ids], device=model.device)
        labels = [(piece.start + i, piece.first, piece.last) for piece in pieces for i in range(len(piece.token_ids))]
        own = torch.tensor(labels, device=model.device)
        self.positions = own[:, 0]
        self.labels = torch.cat([self.past.labels, own])
        self.is_split = suits_onednn(model.lm_head.weight)
        # The keys that are left out of the blocks, since every query sees them.
        self.common = int(_sees(own[:, None], self.past.labels).all(0).cumprod(0).sum()) if self.is_split else 0
        self.blocks = [self._block(queries) for queries in own.split(CPU_BLOCK if own.is_cpu else GPU_BLOCK)]
        self.recording: Context | None = None

    def run(self) -> Tensor:
        model = self.model
        # No weight is read twice, so autocast's cache would only take memory.
        with torch.autocast(model.device.type, model.dtype, enabled=model.dtype != torch.float32, cache_enabled=False):
            return model.model(
                input_ids=self.token_ids[None],
                position_ids=self.positions[None],
                # transformers builds no mask of its own when given one with four dimensions. Nothing reads it.
                attention_mask=self.token_ids.new_ones((1, 1, 1, 1), dtype=torch.bool),
                use_cache=False,
                attend=self._attend,
            ).last_hidden_state[0]

    def run_for_context(self) -> Context:
        self.recording = context = Context(self.labels, [], [])
        self.run()
        # Gradient checkpointing runs the layers again, and must not record again.
        self.recording = None
        return context

    def _block(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The indices of the keys that any of these queries sees, and which query sees which of them."""
        visible = _sees(queries[:, None], self.labels)
        visible[:, : self.common] = False
        indices = visible.any(0).nonzero()[:, 0]
        if not self.is_split:
            return indices, visible[:, indices]
        heads = self.model.config.num_attention_heads // self.model.config.num_key_value_heads
        return cpu_attention.block(indices, visible[:, indices], heads)

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        key = torch.cat([self.past.keys[layer], key], dim=2)
        value = torch.cat([self.past.values[layer], value], dim=2)
        if self.recording:
            self.recording.keys.append(key)
            self.recording.values.append(value)

        if self.is_split:
            return cpu_attention.attend(query, key, value, self.common, self.blocks, scale)

        # The fused kernels that take a mask want as many key heads as query heads.
        repeats = query.size(1) // key.size(1)
        parts = query.split([len(mask) for _, mask in self.blocks], dim=2)
        outputs = [
            scaled_dot_product_attention(
                queries,
                key.index_select(2, indices).repeat_interleave(repeats, dim=1),
                value.index_select(2, indices).repeat_interleave(repeats, dim=1),
                attn_mask=mask,
                scale=scale,
            )
            for queries, (indices, mask) in zip(parts, self.blocks, strict=True)
        ]
        return torch.cat(outputs, dim=2)


def _sees(queries: Tensor, keys: Tensor) -> Tensor:
    """A key that is no later than the query, and that all of the query's sequences have."""
    return (keys[..., :2] <= queries[..., :2]).all(-1) & (keys[..., 2] >= queries[..., 2])


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    attend: Attend | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if attend is None:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **kwargs)
    return attend(module.layer_idx, query, key, value, kwargs["scaling"]).transpose(1, 2), None  # type: ignore[arg-type]
