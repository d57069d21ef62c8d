"""Our part of a GRPO step. TRL, or Unsloth's version of it, owns the loop, the advantages and the loss.

Unsloth's trainer does not inherit from TRL's, so this is a mixin for either.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from merf_lite.config import TrainSettings
from merf_lite.engine.train.sampler_gap import importance_weights
from merf_lite.engine.train.rollouts import Batch
from merf_lite.runs.records import summarize_step

if TYPE_CHECKING:
    from trl import GRPOTrainer as _Trainer
else:
    _Trainer = object

_BY_TOKEN = {"completion_ids", "completion_mask", "ref_per_token_logps", "old_per_token_logps", "advantages"}


class GroupedSteps(_Trainer):
    """Takes its rollouts from `make_batch(problem_ids, step)`. The data set's `prompt` column holds problem ids."""

    # The current step's rollouts, with their advantages once those are known.
    batch: Batch
    # The places in it of the groups that get a reference pass and a gradient pass.
    trained_places: list[int]
    # How far this step's sampler was from the trainer, if that was corrected for.
    correction: dict[str, float] | None = None
    # Unsloth moves a prompt's padding to the end of its row, which shifts the row's log-probabilities to the left.
    moves_padding_right = False
    # TRL divides a micro-batch's loss by this.
    current_gradient_accumulation_steps: Any

    def __init__(
        self, make_batch: Callable[[Sequence[str], int], Batch], settings: TrainSettings, **arguments: Any
    ) -> None:
        self._make_batch, self._settings = make_batch, settings
        super().__init__(rollout_func=self._roll_out, reward_funcs=self.rubric, **arguments)

    def rubric(self, **_: Any) -> list[float]:
        """The reward function. Trackers show its name."""
        return [rollout.reward for rollout in self.batch.rollouts]

    def save_training_state(self, folder: Path) -> None:
        """All of a checkpoint but the adapter. It needs no random state: every draw is seeded by its step."""
        self._save_optimizer_and_scheduler(str(folder))
        self._save_scaler(str(folder))
        self.state.save_to_json(str(folder / "trainer_state.json"))

    def compute_loss(self, model: torch.nn.Module, inputs: dict[str, Any], *arguments: Any, **options: Any) -> Tensor:
        if not inputs:
            return self._no_loss(model)
        # These losses average over a micro-batch. One that skipping left short must not weigh its rollouts more.
        # Scaling the result would not do: Unsloth has the gradient by then.
        shortness = 1 if self.loss_type == "dapo" else self._micro_batch / len(inputs["advantages"])
        micro_batches = self.current_gradient_accumulation_steps
        self.current_gradient_accumulation_steps = micro_batches * shortness
        try:
            return super().compute_loss(model, inputs, *arguments, **options)
        finally:
            self.current_gradient_accumulation_steps = micro_batches

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            summary, metrics = summarize_step(self.batch.sampled), self._metrics["train"]
            # Unsloth measures no entropy, and TRL takes a stop at the answer tag for a truncation.
            ours = {
                "accuracy": summary["accuracy"],
                "entropy": summary["entropy"],
                "completions/clipped_ratio": summary["truncated"],
                **{f"rewards/{name}/mean": points for name, points in summary["rewards"].items()},
                **{f"sampler_correction/{name}": value for name, value in (self.correction or {}).items()},
            }
            metrics.update({name: [value] for name, value in ours.items()})
        super().log(logs, start_time)
        # It would grow with every step, in memory and in each checkpoint.
        self.state.log_history.clear()

    def _load_from_checkpoint(self, *_: Any, **__: Any) -> None:
        """The backend has loaded the adapter already, into the very tensors that the sampler reads."""

    def _load_scaler(self, checkpoint: str | None) -> None:
        # A run from a T4 may continue on a card that needs no scaler.
        if self.accelerator.scaler is not None:
            super()._load_scaler(checkpoint)

    def _roll_out(self, problem_ids: list[str], _: object) -> dict[str, Any]:
        self.batch = self._make_batch(problem_ids[:: self.num_generations], self.state.global_step + 1)
        skipped = set(self.batch.tied_places if self._settings.skip_tied else ())
        self.trained_places = [place for place in range(len(self.batch.prompts)) if place not in skipped]
        return {
            "prompt_ids": [list(prompt) for prompt in self.batch.prompts for _ in range(self.num_generations)],
            "completion_ids": self.batch.completions,
            "logprobs": None,
        }

    def _get_per_token_logps_and_entropies(
        self, model: torch.nn.Module, input_ids: Tensor, mask: Tensor, width: int, *arguments: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        """TRL asks for the whole step in the reference pass. Skipped groups get zeros, which nothing reads."""
        score = super()._get_per_token_logps_and_entropies
        if torch.is_grad_enabled():
            return score(model, input_ids, mask, width, *arguments, **options)
        batches = self._trained_rows(self._reference_batch)
        parts = [score(model, input_ids[rows], mask[rows], width, *arguments, **options)[0] for rows in batches]
        # Unsloth's are wider than `width` by their rows' padding, and line up at the right.
        widest = max((part.size(1) for part in parts), default=width)
        logprobs = torch.zeros(len(input_ids), widest, device=input_ids.device)
        for rows, part in zip(batches, parts, strict=True):
            logprobs[rows, -part.size(1) :] = part.float()
        return logprobs, None, None

    def _prepare_inputs(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """As TRL's, without shuffling the rollouts: a prompt can be shared only while its group stays together.

        Skipped groups leave the step's last micro-batches empty.
        """
        place = self._step % self.args.gradient_accumulation_steps
        if place == 0:
            inputs = self._generate_and_score_completions(rows)
            inputs["advantages"] = self._keep_advantages(inputs["advantages"])
            self.correction = None
            if self._settings.sampler_correction and self.trained_places:
                inputs |= self._corrected(inputs)
            self._buffered_inputs = [_select(inputs, each) for each in self._trained_rows(self._micro_batch)]
        return self._buffered_inputs[place] if place < len(self._buffered_inputs) else {}

    @torch.no_grad()
    def _corrected(self, inputs: dict[str, Any]) -> dict[str, Tensor]:
        """An advantage for each token, which carries its importance weight. The KL term stays unweighted, as in TRL."""
        ids, mask = (torch.cat([inputs[f"prompt_{each}"], inputs[f"completion_{each}"]], 1) for each in ("ids", "mask"))
        width = inputs["completion_ids"].size(1)
        logprobs = self._get_per_token_logps_and_entropies(self.model, ids, mask, width)[0]
        shifts = (inputs["prompt_mask"] == 0).sum(1) * self.moves_padding_right
        starts = (logprobs.size(1) - width - shifts).tolist()
        rows = [row for place in self.trained_places for row in self.batch.rows(place)]
        weights, self.correction = importance_weights(
            logprobs, {row: (starts[row], self.batch.samples[row].logprobs) for row in rows}
        )
        # Unsloth lays a micro-batch out as wide as the old log-probabilities are, and so as the advantages.
        return {"advantages": inputs["advantages"][:, None] * weights, "old_per_token_logps": logprobs}

    @property
    def _micro_batch(self) -> int:
        return self.args.per_device_train_batch_size

    @property
    def _reference_batch(self) -> int:
        # Unsloth packs sequences only in a call that is small enough, and shares a prompt only in a whole group.
        return max(self._micro_batch, self.num_generations)

    def _trained_rows(self, size: int) -> list[list[int]]:
        rows = [row for place in self.trained_places for row in self.batch.rows(place)]
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def _no_loss(self, model: torch.nn.Module) -> Tensor:
        loss = torch.zeros((), device=self.accelerator.device, requires_grad=True)
        if self.trained_places or self._step % self.args.gradient_accumulation_steps:
            return loss
        # With every group skipped the gradient must be zero, not absent: Adam's momentum still moves the weights.
        return loss + 0 * sum(weight.sum() for weight in model.parameters() if weight.requires_grad)

    def _keep_advantages(self, advantages: Tensor) -> Tensor:
        # Rounding leaves a tied group with tiny advantages, which Adam would scale up into a real update.
        advantages[[row for place in self.batch.tied_places for row in self.batch.rows(place)]] = 0.0
        pairs = zip(self.batch.rollouts, advantages.tolist(), strict=True)
        self.batch.rollouts = [replace(rollout, advantage=advantage) for rollout, advantage in pairs]
        return advantages


def _select(inputs: dict[str, Any], rows: list[int]) -> dict[str, Any]:
    """These rollouts' inputs, without the columns that pad them to the step's longest completion."""
    chosen = {name: value[rows] if torch.is_tensor(value) and value.ndim else value for name, value in inputs.items()}
    if padding := int((chosen["completion_mask"] == 0).all(0).sum()):
        for name in chosen.keys() & _BY_TOKEN:
            chosen[name] = chosen[name][:, :-padding] if chosen[name].ndim > 1 else chosen[name]
    return chosen
