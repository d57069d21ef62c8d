"""What the two backends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from peft import PeftModel, load_peft_weights, set_peft_model_state_dict
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from merf_lite.engine.backends import plain
from merf_lite.engine.backends.sampling import Sample, Sampling, Tokens
from merf_lite.runs.base_weights import BaseWeights, sample_of

AnyTrainer = TypeVar("AnyTrainer")


class Scorer(Protocol):
    """Log-probabilities for one pass over a step's rollouts, a micro-batch at a time."""

    def __call__(self, completions: Mapping[int, Tokens], input_ids: Tensor, mask: Tensor, width: int) -> Tensor:
        """[rows, width]. It gets the same rollouts twice: by their rows in the step, and padded as TRL holds them."""

    def finish(self) -> None:
        """Ends the pass, after the last micro-batch's `backward`."""


class Backend(ABC):
    """A base model with a fresh LoRA adapter, a way to sample from it, and a trainer for it."""

    model: PeftModel
    # Only for the trainer's padding. Prompts come from the `Prompter`.
    tokenizer: PreTrainedTokenizerBase
    # How rollouts are generated, in words, for the terminal and the manifest.
    generation: str
    has_vllm = False
    # Whether the trainer moves a prompt's padding to the end of its row, which shifts the log-probabilities left.
    moves_padding_right = False

    @abstractmethod
    def sample(self, prompts: Sequence[Tokens], sampling: Sampling) -> list[Sample]:
        """Completions from the adapter as it is now, a prompt's together and in the order of the prompts."""

    @abstractmethod
    def build_trainer(self, trainer_class: Callable[[type], type[AnyTrainer]], **arguments: Any) -> AnyTrainer:
        """From `GRPOTrainer`'s arguments. `trainer_class` makes our subclass of this backend's `GRPOTrainer`."""

    def warm_up(self) -> None:  # noqa: B027
        """Runs whatever compiles on first use, so that a missing compiler or kernel counts as a failure to start."""

    def scorer(self, prompts: Mapping[int, Tokens], group_size: int, temperature: float) -> Scorer | None:
        """For one pass over the groups with these prompts. None leaves the log-probabilities to the trainer."""
        return None

    @property
    def base_weights(self) -> BaseWeights:
        packed: list[Any] = [each for each in self.model.parameters() if type(each).__name__ == "Params4bit"]
        return BaseWeights(
            weights=self.model.config.name_or_path,
            weights_sample=sample_of(self.model.get_input_embeddings().weight),
            four_bit_layers=len(packed),
            double_quant=any(each.quant_state.nested for each in packed),
        )

    @torch.no_grad()
    def logprobs(self, prompt: Tokens, completion: Tokens, temperature: float) -> list[float]:
        """What the model's own forward pass gives for the figures that the sampler reports."""
        ids = torch.tensor([[*prompt, *completion]], device=self.model.device)
        dtype = self.model.get_input_embeddings().weight.dtype
        with torch.autocast(ids.device.type, dtype, enabled=dtype != torch.float32):
            return plain.completion_logprobs(self.model, ids, torch.ones_like(ids), len(completion), temperature)[
                0
            ].tolist()

    def load_adapter(self, folder: Path) -> None:
        """Copies a saved adapter's weights into the live ones, which the optimizer and vLLM go on using."""
        set_peft_model_state_dict(self.model, load_peft_weights(str(folder), device="cpu"))

    def save_adapter(self, folder: Path) -> None:
        # Left to decide about the embeddings itself, PEFT asks the hub on every save.
        self.model.save_pretrained(str(folder), save_embedding_layers=False)
