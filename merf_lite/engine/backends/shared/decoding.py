"""Sampling with shared text computed once, and little work for rollouts that have ended.

A token's step reads and writes only tensors whose shapes and places are fixed, so a GPU replays it as a CUDA graph.
The shapes change between spans of tokens.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from merf_lite.engine.backends.sampling import Draws, Sample, Sampling, Tokens
from merf_lite.engine.backends.shared.cache import Cache
from merf_lite.engine.backends.shared.one_token import OneToken
from merf_lite.engine.backends.shared.packing import extended
from merf_lite.engine.backends.shared.pieces import Piece, Tree
from merf_lite.engine.backends.shared.replay import repeatable
from merf_lite.preflight.workload import common_prefix_length

# The samples that have each line of the cache.
Lines = list[list[int]]

# By the type of device. Each span captures a graph, and an ended rollout keeps its line to the span's end.
READS_IN_A_SPAN = {"cuda": 4}


@torch.no_grad()
def sample(model: PreTrainedModel, prompts: Sequence[Tokens], sampling: Sampling, max_rows: int) -> list[Sample]:
    shared = common_prefix_length(prompts)
    common = extended(model, [Piece(prompts[0][:shared])], None)
    layers = OneToken(model)
    samples: list[Sample] = []
    for batch, draws in sampling.batches(prompts, max_rows, model.device):
        tree = Tree()
        places = tree.add([prompt[shared:] for prompt in batch], shared)
        cache = Cache(extended(model, tree.pieces, common), shared, places, len(draws.rows), sampling.max_new_tokens)
        _decode(layers, batch, cache, draws, model.device)
        samples += draws.samples
        # Before the next is made.
        del cache
    return samples


def _decode(layers: OneToken, prompts: Sequence[Tokens], cache: Cache, draws: Draws, device: torch.device) -> None:
    def step(token_ids: Tensor, positions: Tensor) -> None:
        token_ids[draws.line_indices, 0] = draws.choose(layers(token_ids, positions, cache.attend))
        positions.add_(1)

    size, cap, samples = draws.sampling.per_prompt, draws.sampling.max_new_tokens, draws.samples
    span = draws.interval * READS_IN_A_SPAN.get(device.type, 1)
    lines = [draws.rows[first : first + size] for first in range(0, len(samples), size)]
    # Rollouts can share a line only if the host sees at once where they part.
    while lines := _regrouped(lines, draws, cache, may_share=span == 1):
        end = min(draws.collected + span, cap)
        draws.keep(lines)
        cache.open(len(lines), end)
        inputs = []
        for row, *_ in lines:
            prompt, sampled = prompts[row // size], samples[row].token_ids
            inputs.append(((sampled or prompt)[-1], len(prompt) + len(sampled) - 1))
        next_token = repeatable(partial(step, *torch.tensor(inputs, device=device).split(1, dim=1)), device)
        while draws.collected < end and not all(samples[row].ended for row in draws.rows):
            for _ in range(draws.until_read):
                next_token()
            draws.collect()


def _regrouped(lines: Lines, draws: Draws, cache: Cache, may_share: bool) -> Lines:
    """Drops the ended samples and parts those that have come to differ, copying as few lines as it can."""
    parts: dict[tuple[int, ...], list[int]] = {}
    for line, rows in enumerate(lines):
        for row in rows:
            if not (sample := draws.samples[row]).ended:
                parts.setdefault((line, *(sample.token_ids[-1:] if may_share else [row])), []).append(row)
    seated: dict[int, list[int]] = {}
    moving = []
    for (line, *_), rows in parts.items():
        if line < len(parts) and line not in seated:
            seated[line] = rows
        else:
            moving.append((line, rows))
    moves = dict(zip([line for line in range(len(parts)) if line not in seated], moving, strict=True))
    if moves:
        cache.copy({target: source for target, (source, _) in moves.items()}, draws.collected)
    return [seated[line] if line in seated else moves[line][1] for line in range(len(parts))]
