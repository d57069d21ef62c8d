"""Truncated importance weights, for tokens that were drawn from other probabilities than the trainer's."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

# TRL's default.
CAP = 3.0


def importance_weights(
    logprobs: Tensor, sampled: Mapping[int, tuple[int, Sequence[float]]]
) -> tuple[Tensor, dict[str, float]]:
    """`min(p_trainer / p_sampler, CAP)` in the shape of the trainer's `logprobs`, and the figures to log.

    `sampled` has, by row, the column where the completion starts and the sampler's log-probabilities.
    """
    of_sampler, is_token = torch.zeros(logprobs.shape), torch.zeros(logprobs.shape, dtype=torch.bool)
    for row, (start, values) in sampled.items():
        of_sampler[row, start : start + len(values)] = torch.tensor(values)
        is_token[row, start : start + len(values)] = True
    differences = (logprobs.cpu() - of_sampler).where(is_token, 0.0)
    weights = differences.exp().clamp(max=CAP)
    gaps, used = differences[is_token].abs(), weights[is_token]
    figures = {
        "gap": gaps.mean(),
        "largest_gap": gaps.max(),
        "weight": used.mean(),
        "capped": (used == CAP).float().mean(),
    }
    return weights.to(logprobs.device), {name: figure.item() for name, figure in figures.items()}
