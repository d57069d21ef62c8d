"""Log-probabilities of completions, a micro-batch at a time, with shared text computed once in both directions.

Micro-batches attend to detached copies of the shared keys and values. Their gradients add up on those copies, and
then go back through the shared text in one pass.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from merf_lite.engine.cpu.products import product
from merf_lite.engine.backends.sampling import Tokens
from merf_lite.engine.backends.shared.packing import Context, Piece, extended, hidden_states, split_prompts
from merf_lite.preflight.workload import LOGIT_ROWS

# Keeps small probabilities above the least that float16 holds.
_LIFT = 1024


def micro_batch_logprobs(
    model: PreTrainedModel, prompts: Sequence[Tokens], completions: Sequence[Tokens], size: int, temperature: float
) -> Iterator[list[Tensor]]:
    """Yields the log-probabilities of `size` completions at a time. Each prompt has an equal run of completions.

    For gradients, call `backward` on each micro-batch's loss before taking the next, and exhaust the iterator.
    """
    group_size = len(completions) // len(prompts)
    groups_at_once = max(1, size // group_size)
    start, questions = split_prompts(prompts)

    def piece(row: int) -> Piece:
        prompt = prompts[row // group_size]
        return Piece([prompt[-1], *completions[row][:-1]], len(prompt) - 1, row // group_size, row)

    with _shared(model, [start], None) as common:
        for first in range(0, len(prompts), groups_at_once):
            batch = questions[first : first + groups_at_once]
            rows = range(first * group_size, (first + len(batch)) * group_size)
            with _shared(model, batch, common) as context:
                for micro_batch in (rows[i : i + size] for i in range(0, len(rows), size)):
                    hidden = hidden_states(model, [piece(row) for row in micro_batch], context)
                    yield _logprobs(model.lm_head, hidden, [completions[row] for row in micro_batch], temperature)


@contextmanager
def _shared(model: PreTrainedModel, pieces: Sequence[Piece], past: Context | None) -> Iterator[Context]:
    context = extended(model, pieces, past)
    if context is past:
        yield context
        return

    def detached(tensors: list[Tensor]) -> list[Tensor]:
        return [tensor.detach().requires_grad_(tensor.requires_grad) for tensor in tensors]

    copy = Context(context.labels, detached(context.keys), detached(context.values))
    yield copy
    pairs = zip(context.keys + context.values, copy.keys + copy.values, strict=True)
    gradients = [(original, twin.grad) for original, twin in pairs if twin.grad is not None]
    if gradients:
        originals, totals = zip(*gradients, strict=True)
        torch.autograd.backward(originals, totals)


def _logprobs(head: nn.Linear, hidden: Tensor, completions: Sequence[Tokens], temperature: float) -> list[Tensor]:
    token_ids = torch.tensor([token for completion in completions for token in completion], device=hidden.device)
    chunks = zip(hidden.split(LOGIT_ROWS), token_ids.split(LOGIT_ROWS), strict=True)
    logprobs = torch.cat([_of_chunk(head.weight.detach(), *chunk, temperature) for chunk in chunks])
    return list(logprobs.split([len(completion) for completion in completions]))


def _of_chunk(head: Tensor, hidden: Tensor, targets: Tensor, temperature: float) -> Tensor:
    """A log-probability's slope in its hidden state is found at once, so its logits are never needed again."""
    distribution = product(hidden.detach(), head).float().div_(temperature).log_softmax(-1)
    logprobs = distribution.gather(-1, targets[:, None])[:, 0]
    if not hidden.requires_grad:
        return logprobs
    # The target's 1 is taken off in float32. In 16 bits, nothing would be left of a confident token's difference.
    excess = distribution.exp_().scatter_(-1, targets[:, None], logprobs.expm1()[:, None])
    slope = product(excess.mul_(_LIFT), head.T).float() / (-_LIFT * temperature)
    return logprobs + ((hidden - hidden.detach()) * slope).sum(-1)
