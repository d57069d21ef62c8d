"""Tries the libraries for `doctor`, in a process of its own, since a broken one can crash or hang its importer.

    python -P probe.py RESULTS PACKAGE...

Adds a JSON line to RESULTS for each package, and stops at the first that fails. It imports nothing of merf-lite.
"""

import importlib
import json
import sys
import traceback
from pathlib import Path
from typing import Any


def _torch() -> dict[str, Any]:
    import torch

    facts: dict[str, Any] = {"cuda": torch.version.cuda, "gpu": None}
    if torch.cuda.is_available():
        # A build without code for this card sees it all the same, and fails only here.
        torch.ones(8, device="cuda").sum().item()
        free, total = torch.cuda.mem_get_info()
        capability = float("{}.{}".format(*torch.cuda.get_device_capability()))
        facts["gpu"] = {"name": torch.cuda.get_device_name(), "capability": capability, "free": free, "total": total}
    return facts


def _bitsandbytes() -> None:
    import torch
    from bitsandbytes.functional import quantize_4bit

    # It imports without its native library, and fails on first use.
    quantize_4bit(torch.ones(64, device="cuda" if torch.cuda.is_available() else "cpu"), quant_type="nf4")


def _transformers() -> None:
    from transformers import Qwen2ForCausalLM, Trainer  # noqa: F401


def _trl() -> None:
    # As in a run without it. Otherwise TRL imports vLLM, and would get the blame for a broken one.
    sys.modules["vllm"] = None  # type: ignore[assignment]
    from trl import GRPOTrainer  # noqa: F401


def _unsloth() -> None:
    importlib.import_module("unsloth")
    from trl import GRPOTrainer

    if not GRPOTrainer.__name__.startswith("Unsloth"):
        raise RuntimeError("it could not set up its trainer for this TRL")


def _vllm() -> None:
    from vllm import LLM  # noqa: F401


# Several of these load their parts lazily, so a bare import would prove nothing.
_TRIALS = {trial.__name__[1:]: trial for trial in (_torch, _bitsandbytes, _transformers, _trl, _unsloth, _vllm)}


def _try(package: str) -> dict[str, Any]:
    try:
        if package in _TRIALS:
            return _TRIALS[package]() or {}
        importlib.import_module(package.replace("-", "_"))
    except BaseException as error:  # Some exit the interpreter.
        trace = "".join(traceback.format_exception(error))
        while error.__cause__:
            error = error.__cause__
        said = next(iter(str(error).strip().splitlines()), "")
        return {"error": f"{type(error).__name__}: {said}".rstrip(":. "), "traceback": trace}
    return {}


def main(results: str, *packages: str) -> None:
    for package in packages:
        outcome = _try(package)
        with Path(results).open("a", encoding="utf-8") as file:
            file.write(json.dumps(outcome) + "\n")
        if "error" in outcome:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
