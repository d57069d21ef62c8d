"""The accelerators that are known not to start: in this command's earlier attempts, or in the run's last start."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

from merf_lite.config import EngineSettings
from merf_lite.preflight.machine import Accelerator, Gpu
from merf_lite.runs.store import Run
from merf_lite.supervisor import Failure, this_attempt
from merf_lite.version import __version__

_PACKAGES = (
    "torch", "transformers", "trl", "peft", "bitsandbytes", "accelerate", "datasets", "unsloth", "unsloth_zoo", "vllm"
)  # fmt: skip
_DECIDING_SETTINGS = {"backend", "dtype", "vllm", "vllm_memory"}


@dataclass(frozen=True)
class Fallbacks:
    failures: list[Failure]
    # The card, the versions and the settings. A failure is known only for as long as these stay the same.
    conditions: dict[str, Any]

    @classmethod
    def known(cls, settings: EngineSettings, gpu: Gpu | None, run: Run | None) -> Self:
        conditions = {
            "device": gpu and gpu.name,
            "engine": settings.model_dump(include=_DECIDING_SETTINGS),
            "versions": installed_versions(),
        }
        stored = run.manifest.get("fallbacks", []) if run else []
        earlier = [Failure.model_validate(each) for each in stored if each["conditions"] == conditions]
        return cls([*earlier, *this_attempt().failures], conditions)

    def reasons(self) -> dict[Accelerator, str]:
        return {failure.accelerator: failure.reason for failure in self.failures}

    def as_manifest(self) -> list[dict[str, Any]]:
        return [
            {
                "accelerator": each.accelerator,
                "reason": each.reason,
                "conditions": None if each.may_pass else self.conditions,
            }
            for each in self.failures
        ]


def installed_versions() -> dict[str, str]:
    versions = {"merf-lite": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
