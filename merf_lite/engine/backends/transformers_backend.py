"""The backend for any machine: transformers, peft and bitsandbytes under TRL's trainer."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from bitsandbytes.nn import Linear4bit
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.functional import pad
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel, Trainer, set_seed
from trl import GRPOTrainer

from merf_lite.config import Config, ModelSettings
from merf_lite.engine.backends import plain
from merf_lite.engine.backends import shared
from merf_lite.engine.cpu.lora import fuse
from merf_lite.engine.backends.base import Backend
from merf_lite.engine.hardware import Hardware
from merf_lite.engine.hub import loading
from merf_lite.engine.listener import Listener
from merf_lite.engine.cpu.products import speed_up_on_cpu
from merf_lite.engine.backends.sampling import Sample, Sampling, Tokens
from merf_lite.engine.backends.shared import decoding
from merf_lite.engine.backends.shared import packing
from merf_lite.engine.backends.shared import scoring
from merf_lite.engine.train.step import GroupedSteps
from merf_lite.prompting import Prompter


class TransformersBackend(Backend):
    def __init__(
        self,
        config: Config,
        hardware: Hardware,
        prompter: Prompter,
        max_length: int,
        listener: Listener,
        double_quant: bool | None = None,
    ) -> None:
        self._sample_batch = config.engine.sample_batch
        self.tokenizer = prompter.tokenizer
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token

        base = load_base(config.model, hardware, double_quant)
        obstacle = shared.obstacle(base.config, max_length)
        self.shares_prefix = obstacle is None
        if self.shares_prefix:
            packing.enable(base)
        else:
            listener.notice(f"Every rollout computes its whole prompt, which is slower: {obstacle}.")
        self.generation = "shared-prefix sampling" if self.shares_prefix else "plain sampling"

        set_seed(config.train.seed)
        lora = LoraConfig(
            r=config.lora.rank, lora_alpha=config.lora.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        self.model = get_peft_model(base, lora)
        fuse(self.model)

    def sample(self, prompts: Sequence[Tokens], sampling: Sampling) -> list[Sample]:
        was_training = self.model.training
        self.model.eval()
        try:
            if self.shares_prefix:
                return decoding.sample(self.model.get_base_model(), prompts, sampling, self._sample_batch)
            return plain.sample(self.model, prompts, sampling, self._sample_batch, self.tokenizer.pad_token_id)
        finally:
            self.model.train(was_training)

    def build_trainer(self, **arguments: Any) -> Trainer:
        adapter = {weight: weight.data for weight in self.model.parameters() if weight.requires_grad}
        trainer = (SharedPrefixTrainer if self.shares_prefix else PlainTrainer)(**arguments)
        # On a quantized base TRL casts the adapter to bfloat16, which rounds small updates away, and a T4 lacks it.
        for weight, float32_data in adapter.items():
            weight.data = float32_data
        # TRL copies the adapter for a reference. Ours starts at zero, so the base model is the same reference,
        # and transformers would load only the copy from a checkpoint.
        if "ref" in self.model.peft_config:
            self.model.delete_adapter("ref")
        return trainer


def load_base(settings: ModelSettings, hardware: Hardware, double_quant: bool | None = None) -> PreTrainedModel:
    options: dict[str, Any] = {"dtype": hardware.dtype, "device_map": hardware.device, "trust_remote_code": False}
    if settings.precision == "nf4":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            # Quantizing the scales too saves GPU memory. On a CPU it only costs time.
            bnb_4bit_use_double_quant=bool(hardware.gpu) if double_quant is None else double_quant,
            bnb_4bit_compute_dtype=hardware.dtype,
        )
    with loading(settings.name):
        model = AutoModelForCausalLM.from_pretrained(settings.name, **options)
    for layer in (module for module in model.modules() if isinstance(module, Linear4bit)):
        # On CPUs with AVX512-BF16, bitsandbytes repacks weights while sampling, for a kernel that has no gradient.
        layer.support_avx512bf16_for_cpu = False
        # A checkpoint that is stored in 4 bits brings its own number format, which is bfloat16 even on a T4.
        layer.compute_dtype = layer.weight.quant_state.dtype = hardware.dtype
    if not hardware.gpu:
        speed_up_on_cpu(model, hardware.dtype)
    return model


class _WithoutTriton(GRPOTrainer):
    """TRL's own log-probabilities need Triton, and so a GPU."""

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, mask: Tensor, width: int, *arguments: Any, **options: Any
    ) -> tuple[Tensor, Tensor, None]:
        logprobs = self._logprobs(model, input_ids, mask, width)
        # TRL only logs the entropies, and the log takes the sampler's figure.
        return logprobs, torch.zeros_like(logprobs), None

    def _logprobs(self, model: PreTrainedModel, input_ids: Tensor, mask: Tensor, width: int) -> Tensor:
        size = self.args.per_device_train_batch_size
        micro_batches = zip(input_ids.split(size), mask.split(size), strict=True)
        return torch.cat([plain.completion_logprobs(model, *each, width, self.temperature) for each in micro_batches])


class PlainTrainer(GroupedSteps, _WithoutTriton):
    pass


class SharedPrefixTrainer(PlainTrainer):
    """Scores a step's rollouts as one stream, so that its micro-batches share the prompts' computation."""

    _gradient_pass: Iterator[list[Tensor]] | None = None

    def training_step(self, *arguments: Any) -> Tensor:
        loss = super().training_step(*arguments)
        if self._gradient_pass and self._step % self.args.gradient_accumulation_steps == 0:
            # The stream's end sends the gradient back through the shared text.
            next(self._gradient_pass, None)
            self._gradient_pass = None
        return loss

    @property
    def _reference_batch(self) -> int:
        return len(self.batch.rollouts)

    def _logprobs(self, model: PreTrainedModel, input_ids: Tensor, mask: Tensor, width: int) -> Tensor:
        # This is asked for the whole step in the reference pass, and for the next micro-batch in the gradient pass.
        if torch.is_grad_enabled():
            self._gradient_pass = self._gradient_pass or self._stream()
            rows = next(self._gradient_pass)
        else:
            rows = [row for micro_batch in self._stream() for row in micro_batch]
        return torch.stack([pad(row, (0, width - len(row))) for row in rows])

    def _stream(self) -> Iterator[list[Tensor]]:
        return scoring.micro_batch_logprobs(
            self.model.get_base_model(),
            [self.batch.prompts[place] for place in self.trained_places],
            [self.batch.samples[row].token_ids for place in self.trained_places for row in self.batch.rows(place)],
            self._micro_batch,
            self.temperature,
        )
