"""Importance weights, for tokens that were sampled by another policy than the one that is trained on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Bounds(NamedTuple):
    least: float
    most: float


# For a sampler that rounds differently from the trainer. TRL's default.
OF_SAMPLER = Bounds(0.0, 3.0)
# For a sampler that saw the motivation. OC-GRPO's.
OF_GUIDANCE = Bounds(0.01, 1.0)


def importance_weights(
    logprobs: Tensor, sampled: Mapping[int, tuple[int, Sequence[float]]], bounds: Bounds
) -> tuple[Tensor, dict[str, float]]:
    """`p_trainer / p_sampler` within bounds, in the shape of the trainer's `logprobs`, and the figures to log.

    `sampled` has, by row, the column where the completion starts and the sampler's log-probabilities. Other rows get 1.
    """
    of_sampler, is_token = torch.zeros(logprobs.shape), torch.zeros(logprobs.shape, dtype=torch.bool)
    for row, (start, values) in sampled.items():
        of_sampler[row, start : start + len(values)] = torch.tensor(values)
        is_token[row, start : start + len(values)] = True
    differences = (logprobs.cpu() - of_sampler).where(is_token, 0.0)
    weights = differences.exp().clamp(*bounds)
    gaps, used = differences[is_token].abs(), weights[is_token]
    figures = {
        "gap": gaps.mean(),
        "largest_gap": gaps.max(),
        "weight": used.mean(),
        "capped": (used == bounds.most).float().mean(),
    }
    return weights.to(logprobs.device), {name: figure.item() for name, figure in figures.items()}
