"""Trainers that learn a real task from a starting adapter, a step at a time, and hand over the adapter after each."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.speed.peers import OURS, Job, peer, set_up_process
from merf_lite.config import Config
from merf_lite.engine.hardware import Hardware
from merf_lite.engine.listener import Listener
from merf_lite.preset import load_config
from merf_lite.runs.inputs import plan_run


@dataclass(frozen=True)
class Learner:
    trainer: str
    preset: str
    # A peer takes from these the task, the batch, the objective and the optimizer.
    overrides: dict[str, Any]
    # Fields of a peer's `GRPOConfig`.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return load_config(self.preset, overrides=self.overrides)

    def on_seed(self, seed: int) -> "Learner":
        return replace(self, overrides=self.overrides | {"train.seed": seed})


def serve(learners: Sequence[Learner], adapter: Path, pipe: Connection) -> None:
    """Runs of one trainer, in turn. Each writes its adapter into this folder after each step, off the clock."""
    hardware = set_up_process(learners[0].trainer, learners[0].config)
    for learner in learners:
        _run(learner, hardware, adapter, pipe)
        gc.collect()


def _run(learner: Learner, hardware: Hardware, adapter: Path, pipe: Connection) -> None:
    from benchmarks.speed.clock import run_on_request

    config = learner.config
    trainer = _ours(config, hardware) if learner.trainer == OURS else _peer(learner, config, hardware)
    run_on_request(trainer, hardware, pipe, lambda: trainer.model.save_pretrained(adapter, save_embedding_layers=False))


def _ours(config: Config, hardware: Hardware) -> Any:
    from merf_lite.engine.train.run import Training

    training = Training(plan_run(config), hardware, Path.cwd(), Listener())
    training.apply_starting_adapter()
    if config.train.kl:
        training.backend.keep_as_reference()
    return training.trainer


def _peer(learner: Learner, config: Config, hardware: Hardware) -> Any:
    """On the same problems in the same order, with the same prompts and judge."""
    from peft import load_peft_weights, set_peft_model_state_dict

    from merf_lite.engine import hub

    assert not config.train.kl, "A peer's reference would be the base model, and ours the starting adapter."
    plan = plan_run(config)
    prompter = hub.load_prompter(config, hub.load_architecture(config.model.name))
    prompts = [prompter.prompt(problem, plan.motivation_text) for problem in plan.schedule]

    def reward(completions: list[str], place: list[int], **_: Any) -> list[float]:
        pairs = zip(place, completions, strict=True)
        verdicts = (plan.task.judge(plan.schedule[at], prompts[at].prefill + text) for at, text in pairs)
        return [plan.task.rubric.score(verdict).reward for verdict in verdicts]

    length = max(len(prompt.token_ids) for prompt in prompts) + config.train.max_new_tokens
    columns: dict[str, list[Any]] = {"prompt": [each.text for each in prompts], "place": list(range(len(prompts)))}
    trainer = peer(learner.trainer, config, hardware, Job(length, columns, reward, learner.settings))
    set_peft_model_state_dict(trainer.model, load_peft_weights(str(config.model.adapter), device="cpu"))
    return trainer
