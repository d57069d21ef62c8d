"""The least time that a step's matrix products could take: their count over this machine's measured rate."""

import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.speed.work import RANK, Work
from merf_lite.engine.hardware import Hardware
from merf_lite.preflight.workload import Shape


def operations(shape: Shape, work: Work, shared: bool) -> dict[str, float]:
    """Two for each multiply-add, with the prompts computed once for every rollout, or only once."""

    def keys_seen(start: int, count: int) -> float:
        return count * (start + (count + 1) / 2)

    common, questions = (1, work.prompts) if shared else (work.rollouts, work.rollouts)
    generated = work.rollouts * work.completion
    tokens = common * work.common + questions * work.question + generated
    pairs = (
        common * keys_seen(0, work.common)
        + questions * keys_seen(work.common, work.question)
        + work.rollouts * keys_seen(work.prompt, work.completion)
    )
    frozen = 2 * (tokens * shape.linear_weights + generated * shape.vocabulary * shape.hidden)
    adapter = 2 * tokens * shape.adapter_weights(RANK)
    attention = 4 * pairs * shape.queries * shape.layers
    return {
        # The adapter can be folded in for sampling, and is off in the reference pass.
        "sampling": frozen + attention,
        "reference": frozen + attention,
        # Going back, a product costs as much again for each operand that needs a gradient.
        "gradient": 2 * frozen + 3 * (adapter + attention),
    }


def matrix_rates(shape: Shape, hardware: Hardware) -> dict[str, float]:
    """Operations a second on the model's widest layer, at best: by torch's own product, and by ours."""
    # Importing bitsandbytes starts CUDA, which in a contender's process must wait for Unsloth.
    from merf_lite.engine.cpu.products import product

    options: dict[str, Any] = {"dtype": hardware.dtype, "device": hardware.device}
    inputs, weight = (
        torch.randn(1024, shape.hidden, **options),
        torch.randn(shape.feed_forward, shape.hidden, **options),
    )

    def rate(multiply: Callable[..., torch.Tensor]) -> float:
        began = time.perf_counter()
        for _ in range(10):
            result = multiply(inputs, weight)
        result[0, 0].item()  # Waits for a GPU.
        return 10 * 2 * len(inputs) * weight.numel() / (time.perf_counter() - began)

    ways = {"torch": torch.nn.functional.linear, "merf-lite": product}
    return {name: max(rate(multiply) for _ in range(10)) for name, multiply in ways.items()}
