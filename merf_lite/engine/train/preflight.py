"""Feeds the checks that need no weights with what only the libraries know: the tokens, the model and the device."""

from collections.abc import Iterable

from transformers import PreTrainedConfig

from merf_lite.engine.backends import shared
from merf_lite.engine.backends.sampling import Tokens
from merf_lite.engine.hardware import Hardware
from merf_lite.engine.listener import Listener
from merf_lite.plan import Plan
from merf_lite.preflight.findings import refuse_errors
from merf_lite.preflight.report import Report, check_plan
from merf_lite.preflight.workload import PromptLengths, Shape, Workload, common_prefix_length


def check_setup(
    plan: Plan,
    hardware: Hardware,
    architecture: PreTrainedConfig,
    longest_prompt: int,
    training_prompts: Iterable[Tokens],
) -> Report:
    workload = workload_of(plan, architecture, longest_prompt, training_prompts)
    context = getattr(architecture, "max_position_embeddings", None)
    return check_plan(plan, hardware.machine(), workload, longest_prompt, context)


def workload_of(
    plan: Plan, architecture: PreTrainedConfig, longest_prompt: int, training_prompts: Iterable[Tokens]
) -> Workload | None:
    if (shape := Shape.of(architecture)) is None:
        return None
    obstacle = shared.obstacle(architecture, longest_prompt + plan.config.train.max_new_tokens)
    return Workload(shape, PromptLengths(longest_prompt, common_prefix_length(training_prompts)), obstacle is None)


def require_sound(report: Report, listener: Listener) -> None:
    """Refuses what is certainly wrong, and passes on what may be."""
    refuse_errors(report.findings)
    for finding in report.findings:
        if finding.level == "warning":
            listener.notice(f"Warning: {finding}")
