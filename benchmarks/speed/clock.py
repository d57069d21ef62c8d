"""Times a trainer's steps and their parts, and lets another process say when each step may begin."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import torch
from transformers import PrinterCallback, TrainerCallback

from merf_lite.engine.hardware import Hardware


class _Ended(Exception):
    pass


def run_on_request(
    trainer: Any, hardware: Hardware, pipe: Connection, after_step: Callable[[], object] = lambda: None
) -> None:
    """Works on TRL's trainer and on those made from it, which all have these two methods."""
    seconds: dict[str, float] = defaultdict(float)
    tokens: Counter[str] = Counter()

    def now() -> float:
        if hardware.gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def timed(name: str) -> None:
        method = getattr(trainer, name)

        def call(*arguments: Any, **options: Any) -> Any:
            began = now()
            result = method(*arguments, **options)
            seconds[name] += now() - began
            if name == "_generate":
                # Our batch also knows the rollouts that it threw away.
                thrown_away = sum(each.tokens for each in trainer.batch.replaced) if hasattr(trainer, "batch") else 0
                tokens.update(prompt=sum(map(len, result[0])), completion=sum(map(len, result[1])) + thrown_away)
            return result

        setattr(trainer, name, call)

    def count_trained(_: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        tokens["trained"] += inputs[0].numel() * torch.is_grad_enabled()

    class Steps(TrainerCallback):
        """The trainer calls these for each update, of which a step may have several."""

        def on_step_begin(self, *_: Any, **__: Any) -> None:
            if trainer.state.global_step % trainer.num_iterations:
                return
            pipe.send("ready")
            if not pipe.recv():
                raise _Ended
            seconds.clear()
            tokens.clear()
            self.began = now()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            if trainer.state.global_step % trainer.num_iterations:
                return
            step, before_gradient = now() - self.began, seconds["_generate_and_score_completions"]
            figures = {
                "sampling": seconds["_generate"],
                "reference": before_gradient - seconds["_generate"],
                # With the optimizer's update.
                "gradient": step - before_gradient,
                "step": step,
                "memory_gb": hardware.peak_memory_gb(),
            }
            after_step()
            pipe.send((figures, dict(tokens)))

    timed("_generate")
    timed("_generate_and_score_completions")
    trainer.model.get_input_embeddings().register_forward_pre_hook(count_trained)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Steps())
    try:
        with suppress(_Ended):
            trainer.train()
    except (EOFError, ConnectionError):
        # The other end has closed the pipe.
        sys.exit()
