"""How far the sampler's probabilities are from the trainer's."""

import logging

from peft import PeftModel

from merf_lite.engine.backends.base import Backend
from merf_lite.engine.train.batch import Batch

log = logging.getLogger(__name__)

_FIRST_STEP = 5
_EVERY = 10
_TOKENS = 128


def sampler_gap(backend: Backend, batch: Batch, temperature: float, step: int) -> dict[str, float] | None:
    """Per token, how far the sampler's log-probabilities are from the model's with the adapter on, and with it off.

    A sampler that ignores the adapter would train all night on the base model's text.
    """
    if step != _FIRST_STEP and step % _EVERY:
        return None
    row = max(range(len(batch.samples)), key=lambda row: len(batch.samples[row].token_ids))
    sample = batch.samples[row]
    prompt = sample.guided_by or batch.prompts[row // batch.group_size]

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
