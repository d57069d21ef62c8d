"""How far the sampler's probabilities are from the trainer's, and importance weights that correct for it."""

import logging
from collections.abc import Mapping, Sequence

import torch
from peft import PeftModel
from torch import Tensor

from merf_lite.engine.backends.base import Backend
from merf_lite.engine.train.rollouts import Batch

log = logging.getLogger(__name__)

_FIRST_STEP = 5
_EVERY = 10
_TOKENS = 128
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


def sampler_gap(backend: Backend, batch: Batch, temperature: float, step: int) -> dict[str, float] | None:
    """Per token, how far the sampler's log-probabilities are from the model's with the adapter on, and with it off.

    A sampler that ignores the adapter would train all night on the base model's text.
    """
    if step != _FIRST_STEP and step % _EVERY:
        return None
    row = max(range(len(batch.samples)), key=lambda row: len(batch.samples[row].token_ids))
    prompt, sample = batch.prompts[row // batch.group_size], batch.samples[row]

    def gap() -> float:
        found = backend.logprobs(prompt, sample.token_ids[:_TOKENS], temperature)
        return sum(abs(ours - its) for ours, its in zip(found, sample.logprobs, strict=False)) / len(found)

    try:
        # The model's own method gives the KL reference, which may have an adapter.
        with PeftModel.disable_adapter(backend.model):
            to_base = gap()
        return {"adapter": gap(), "base": to_base}
    except Exception:  # A diagnosis is not worth a run.
        log.warning("The sampler could not be checked.", exc_info=True)
        return None
