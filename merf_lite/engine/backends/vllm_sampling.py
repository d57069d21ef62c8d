"""Sampling through the vLLM engine that Unsloth starts beside the model."""

from collections.abc import Callable, Sequence
from typing import Any

from merf_lite.engine.backends.sampling import Sample, Sampling, Tokens
from merf_lite.errors import MerfError
from merf_lite.stats import stable_hash


def require_room(engine: Any, max_length: int) -> None:
    """Short of memory, Unsloth shortens vLLM's context instead of failing, which would cut rollouts."""
    room = engine.llm_engine.model_config.max_model_len
    if room < max_length:
        raise MerfError(
            f"engine.vllm_memory leaves it room for sequences of {room} tokens, and {max_length} are needed"
        )


def sample(generate: Callable[..., Any], adapter: Any, prompts: Sequence[Tokens], sampling: Sampling) -> list[Sample]:
    from vllm import SamplingParams

    stop_text = sampling.stop_text
    parameters = [
        SamplingParams(
            n=sampling.per_prompt,
            temperature=sampling.temperature,
            max_tokens=sampling.max_new_tokens,
            seed=stable_hash(sampling.seed, sampling.first_prompt + index),
            stop_token_ids=sorted(sampling.stop_ids),
            ignore_eos=not sampling.stops,
            stop=[stop_text] if stop_text else [],
            detokenize=bool(stop_text),
            skip_special_tokens=False,
            # The sampled token's log-probability alone: Unsloth's engine allows no more.
            logprobs=0,
        )
        for index in range(len(prompts))
    ]
    inputs = [{"prompt_token_ids": list(prompt)} for prompt in prompts]
    results = generate(inputs, sampling_params=parameters, lora_request=adapter, use_tqdm=False)
    return [_sample_from(output, sampling) for result in results for output in result.outputs]


def _sample_from(output: Any, sampling: Sampling) -> Sample:
    token_ids = list(output.token_ids)
    logprobs = [step[token].logprob for token, step in zip(token_ids, output.logprobs, strict=True)]
    ended = sampling.ending(token_ids) or ("length" if output.finish_reason == "length" else "stop_token")
    # vLLM returns no distributions. The sampled tokens' surprisal is an unbiased estimate of their entropy.
    return Sample(token_ids, logprobs, entropy=-sum(logprobs), ended=ended)
