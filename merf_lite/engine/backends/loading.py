"""Loading a model onto the chosen backend, and building its trainer. Import this only after `hardware.set_up`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import trl
from datasets import Dataset
from transformers import PrinterCallback, Trainer

from merf_lite.config import Config
from merf_lite.engine.train import settings as trainer_settings
from merf_lite.engine.backends.base import Backend
from merf_lite.engine.hardware import Hardware
from merf_lite.engine.cpu.heap import keep_freed_memory
from merf_lite.engine.listener import Listener
from merf_lite.engine.train.rollouts import Batch
from merf_lite.errors import MerfError
from merf_lite.plan import Plan
from merf_lite.preflight.fitting import changed
from merf_lite.prompting import Prompter
from merf_lite.runs.base_weights import TrainedOn


def load_backend(
    config: Config,
    hardware: Hardware,
    prompter: Prompter,
    max_length: int,
    listener: Listener,
    trained_on: TrainedOn | None = None,
) -> Backend:
    """The base model with a fresh adapter, for sequences of up to `max_length` tokens.

    For a run that has begun it is the weights that the run was trained on, whichever backend loads them.
    """
    backend: Backend
    name = trained_on.source if trained_on else config.model.name
    is_copy = name != config.model.name
    listener.notice(f"Loading {name}" + f", the copy of {config.model.name} that the run was trained on" * is_copy)
    config = changed(config, {"model.name": name})
    if hardware.backend == "unsloth":
        with hardware.starting():
            from merf_lite.engine.backends.unsloth_backend import UnslothBackend

            backend = UnslothBackend(config, hardware, prompter, max_length, may_take_copy=not trained_on)
    else:
        from merf_lite.engine.backends.transformers_backend import TransformersBackend

        double_quant = trained_on.base.double_quant if trained_on else None
        backend = TransformersBackend(config, hardware, prompter, max_length, listener, double_quant)

    loaded = backend.base_weights
    if (config.model.precision == "nf4") != (loaded.four_bit_layers > 0):
        raise MerfError(
            f"model.precision is {config.model.precision}, but '{name}' loaded with {loaded.four_bit_layers} layers "
            "in 4 bits. Name the model's unquantized release, or change model.precision."
        )
    if trained_on:
        trained_on.require(loaded.weights_sample, loaded.four_bit_layers)
    return backend


def build_trainer(
    plan: Plan,
    hardware: Hardware,
    backend: Backend,
    max_length: int,
    make_batch: Callable[[Sequence[str], int], Batch],
    out: Path,
) -> Trainer:
    """The backend's trainer, holding exactly the settings that were asked for. Only trackers write to `out`."""
    if not hardware.gpu:
        keep_freed_memory()
    requested = trainer_settings.requested_settings(plan.config, max_length)
    machine_settings = trainer_settings.machine_settings(plan.config, hardware)
    with hardware.starting():
        trainer = backend.build_trainer(
            make_batch=make_batch,
            settings=plan.config.train,
            model=backend.model,
            processing_class=backend.tokenizer,
            args=trl.GRPOConfig(output_dir=str(out), run_name=out.name, **requested, **machine_settings),
            # Laid out for every step and never shuffled: the trainer's own later epochs would not survive a resume.
            train_dataset=Dataset.from_dict({"prompt": [problem.id for problem in plan.schedule]}),
        )
        trainer_settings.require_unchanged(requested, trainer.args)
    trainer.remove_callback(PrinterCallback)
    return trainer
