"""Sampling with shared text computed once, and no work for rollouts that have ended."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from merf_lite.engine.backends.sampling import Draws, Sample, Sampling, Tokens
from merf_lite.engine.backends.shared.packing import Attend, Context, Piece, extended, run_layers
from merf_lite.engine.cpu.folded import FoldedLayers, can_fold
from merf_lite.preflight.workload import common_prefix_length

Layers = Callable[[Tensor, Tensor, Attend], Tensor]


@torch.no_grad()
def sample(model: PreTrainedModel, prompts: Sequence[Tokens], sampling: Sampling, max_rows: int) -> list[Sample]:
    shared = common_prefix_length(prompts)
    common = extended(model, [Piece(prompts[0][:shared])], None)
    layers: Layers = FoldedLayers(model) if can_fold(model) else partial(run_layers, model)
    samples: list[Sample] = []
    for batch, draws in sampling.batches(prompts, max_rows, model.device):
        pieces, places = _branches(batch, shared)
        _decode(model, layers, batch, _Cache(common, extended(model, pieces, common), places, sampling), draws)
        samples += draws.samples
    return samples


def _branches(prompts: Sequence[Tokens], shared: int) -> tuple[list[Piece], list[list[int]]]:
    """Pieces that hold the prompts from token `shared` on, and the places of each prompt's tokens in the context.

    Prompts that go on alike, such as those with a motivation, have that part in one piece. Equal ones share both.
    """
    branches: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
    for prompt in dict.fromkeys(map(tuple, prompts)):
        branches.setdefault(prompt[shared : shared + 1], []).append(prompt)
    pieces: list[Piece] = []
    places: dict[tuple[int, ...], list[int]] = {}
    filled = shared

    def add(piece: Piece) -> list[int]:
        nonlocal filled
        pieces.append(piece)
        filled += len(piece.token_ids)
        return list(range(filled - len(piece.token_ids), filled))

    for branch, members in enumerate(branches.values()):
        fork = common_prefix_length(members)
        stem = add(Piece(members[0][shared:fork], shared, branch))
        for leaf, prompt in enumerate(members):
            places[prompt] = stem + add(Piece(prompt[fork:-1], fork, branch, leaf))
    return pieces, [places[tuple(prompt)] for prompt in prompts]


class _Cache:
    """Keys and values: the common start's once, and a row for each rollout with its question and its own tokens.

    Keys are float32, because their products with queries overflow float16 in some models, Qwen2.5 among them.
    """

    def __init__(self, common: Context, prompts: Context, places: list[list[int]], sampling: Sampling) -> None:
        self.common_keys = [keys[0].float() for keys in common.keys]
        self.common_values = [values[0] for values in common.values]

        # Questions are padded on the left, so that every row's next token goes into the same column.
        self.filled = width = max(map(len, places))
        device = common.labels.device
        padded = torch.tensor([[0] * (width - len(each)) + each for each in places], dtype=torch.long, device=device)
        lengths = torch.tensor([len(each) for each in places], device=device)
        columns = torch.arange(width + sampling.max_new_tokens, device=device)
        self.is_padding = (columns < width - lengths[:, None]).repeat_interleave(sampling.per_prompt, dim=0)
        sources = padded.repeat_interleave(sampling.per_prompt, dim=0)

        def rows_from(packed: Tensor) -> Tensor:
            rows = packed.new_empty(len(sources), packed.size(1), len(columns), packed.size(3))
            rows[:, :, :width] = packed[0][:, sources].transpose(0, 1)
            return rows

        self.keys = [rows_from(keys.float()) for keys in prompts.keys]
        self.values = [rows_from(values) for values in prompts.values]

    def move(self, sources: list[int], targets: list[int]) -> None:
        self.is_padding[targets] = self.is_padding[sources]
        for tensor in self.keys + self.values:
            tensor[targets, :, : self.filled] = tensor[sources, :, : self.filled]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """One new token for each of the first rows."""
        rows, heads, _, size = key.shape
        keys, values = self.keys[layer][:rows, :, : self.filled + 1], self.values[layer][:rows, :, : self.filled + 1]
        keys[:, :, -1], values[:, :, -1] = key[:, :, 0], value[:, :, 0]

        with torch.autocast(query.device.type, enabled=False):
            query = query.reshape(rows, heads, -1, size).float() * scale
            to_common = torch.einsum("rhqd,htd->rhqt", query, self.common_keys[layer])
            to_own = (query @ keys.mT).masked_fill(self.is_padding[:rows, None, None, : self.filled + 1], -torch.inf)
            weights = torch.cat([to_common, to_own], dim=-1).softmax(-1).to(values.dtype)
            to_common, to_own = weights.split([to_common.size(-1), to_own.size(-1)], dim=-1)
            output = torch.einsum("rhqt,htd->rhqd", to_common, self.common_values[layer]) + to_own @ values
        return output.reshape(rows, -1, 1, size)


def _decode(model: PreTrainedModel, layers: Layers, prompts: Sequence[Tokens], cache: _Cache, draws: Draws) -> None:
    """`draws.rows[slot]` is the sample that has that slot of the cache."""
    while draws.rows:
        inputs = []
        for row in draws.rows:
            prompt, sampled = prompts[row // draws.sampling.per_prompt], draws.samples[row].token_ids
            inputs.append(((sampled or prompt)[-1], len(prompt) + len(sampled) - 1))
        token_ids, positions = torch.tensor(inputs, device=model.device).split(1, dim=1)
        # Nothing in this loop waits for the device.
        while not draws.is_due:
            hidden = layers(token_ids, positions, cache.attend)[:, 0]
            cache.filled += 1
            token_ids = draws.choose(model.lm_head(hidden.to(model.lm_head.weight.dtype)))[:, None]
            positions = positions + 1
        draws.collect()
        draws.keep(_close_gaps(draws.rows, draws, cache))


def _close_gaps(rows: list[int], draws: Draws, cache: _Cache) -> list[int]:
    """Moves the last unfinished rows into the slots of finished ones, so that the unfinished stay at the front."""
    unfinished = [slot for slot, row in enumerate(rows) if not draws.samples[row].ended]
    gaps = [slot for slot in range(len(unfinished)) if draws.samples[rows[slot]].ended]
    kept = rows[: len(unfinished)]
    if gaps:
        movers = unfinished[-len(gaps) :]
        cache.move(movers, gaps)
        for gap, mover in zip(gaps, movers, strict=True):
            kept[gap] = rows[mover]
    return kept
