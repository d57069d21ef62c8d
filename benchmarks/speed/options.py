"""What the speed benchmarks' command lines share."""

from multiprocessing import get_context
from typing import Any

import torch
import yaml

from merf_lite.engine.hardware import Hardware
from merf_lite.preflight.machine import host_memory_gb


def processor() -> str:
    return f"{torch.cpu.get_capabilities()['cpu_name']} with {torch.backends.cpu.get_cpu_capability()}"


def memory_gb(hardware: Hardware) -> float:
    if not hardware.gpu:
        return host_memory_gb()[0]
    # Asked in another process, so that this one holds none of the card.
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(hardware.machine).total_gb


def setting(text: str) -> tuple[str, Any]:
    key, value = text.split("=", 1)
    return key, yaml.safe_load(value)
