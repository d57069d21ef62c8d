"""Gathers the facts about this Python and this machine, without importing any library that might be broken."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from itertools import takewhile
from pathlib import Path
from typing import Any

from merf_lite.errors import how_it_crashed
from merf_lite.preflight.machine import GB, Gpu, training_environment, unsloth_environment, xformers_lacks_kernels
from merf_lite.preflight.versions import BUILT_FOR_TORCH, TESTED

# Each needs only those before it, so the first to fail is the one to blame.
_TRAINING_PACKAGES = ("torch", "bitsandbytes", "accelerate", "datasets", "transformers", "peft", "trl")
_PROBE = Path(__file__).parent.parent / "engine" / "commands" / "probe.py"
# Unsloth's first import compiles for minutes on a slow disk.
_IMPORT_SECONDS = 600
_DRIVER_SECONDS = 30
_MIB = 2**20


@dataclass(frozen=True)
class Card:
    name: str
    capability: float
    total_gb: float
    free_gb: float

    @property
    def gpu(self) -> Gpu:
        return Gpu(self.name, is_modern=self.capability >= 8)


@dataclass(frozen=True)
class Installation:
    versions: dict[str, str]
    # The card that torch can use, and the one that the driver reports.
    card: Card | None = None
    driver_card: Card | None = None
    driver: str | None = None
    # The CUDA release that torch was built for.
    torch_cuda: str | None = None
    # For each package that was tried, why it failed, or None.
    errors: dict[str, str | None] = field(default_factory=dict)
    # Packages built for another torch, that show in the traceback of a failure.
    suspects: frozenset[str] = frozenset()
    gpu_is_hidden: bool = False
    xformers_lacks_kernels: bool = False
    system: str = sys.platform


def inspect_installation(try_imports: bool = True) -> Installation:
    versions = {}
    for name in TESTED | BUILT_FOR_TORCH:
        with suppress(PackageNotFoundError):
            # A half-removed package leaves metadata without a version.
            if found := version(name):
                versions[name] = found
    visible = training_environment()["CUDA_VISIBLE_DEVICES"]
    is_hidden = visible in ("", "-1")
    driver_card, driver = _ask_driver("0" if is_hidden else visible)
    card = None if is_hidden or "+cpu" in versions.get("torch", "+cpu") else driver_card

    outcomes = _probe(list(takewhile(versions.__contains__, _TRAINING_PACKAGES))) if try_imports else {}
    torch = outcomes.get("torch", {})
    if try_imports:
        seen = torch.get("gpu")
        card = Card(seen["name"], seen["capability"], seen["total"] / GB, seen["free"] / GB) if seen else None
    if card and outcomes.get(_TRAINING_PACKAGES[-1]) == {}:
        # Unsloth must be the first import of its process.
        for name in versions.keys() & {"unsloth", "vllm"}:
            outcomes |= _probe([name])

    traces = "".join(outcome.get("traceback", "") for outcome in outcomes.values())
    return Installation(
        versions=versions,
        card=card,
        driver_card=driver_card,
        driver=driver,
        torch_cuda=torch.get("cuda"),
        errors={name: outcome.get("error") for name, outcome in outcomes.items()},
        suspects=frozenset(name for name in BUILT_FOR_TORCH if name in versions and name in traces),
        gpu_is_hidden=is_hidden,
        xformers_lacks_kernels=xformers_lacks_kernels(),
    )


def _ask_driver(card_id: str) -> tuple[Card | None, str | None]:
    query = "--query-gpu=name,compute_cap,memory.total,memory.free,driver_version"
    command = ["nvidia-smi", f"--id={card_id}", query, "--format=csv,noheader,nounits"]
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=_DRIVER_SECONDS, check=True).stdout
        name, capability, total, free, driver = next(csv.reader(said.splitlines(), skipinitialspace=True))
        return Card(name, float(capability), float(total) * _MIB / GB, float(free) * _MIB / GB), driver
    except (OSError, subprocess.SubprocessError, ValueError, StopIteration):
        return None, None


def _probe(packages: Sequence[str]) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory(prefix="merf-lite-", ignore_cleanup_errors=True) as folder:
        results = Path(folder, "results.jsonl")
        results.touch()
        try:
            status = subprocess.run(
                [sys.executable, "-P", str(_PROBE), str(results), *packages],
                env=os.environ | training_environment() | unsloth_environment(Path(folder)),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_IMPORT_SECONDS,
                check=False,
            ).returncode
            ending = how_it_crashed(status)
        except subprocess.TimeoutExpired:
            ending = f"it does not load within {_IMPORT_SECONDS} seconds"
        outcomes = [json.loads(line) for line in results.read_text(encoding="utf-8").splitlines()]
    if not any("error" in outcome for outcome in outcomes):
        # Goes to the first package without an outcome, if there is one.
        outcomes.append({"error": ending})
    return dict(zip(packages, outcomes, strict=False))
