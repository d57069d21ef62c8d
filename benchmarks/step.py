"""Times a GRPO step of merf-lite beside plain TRL's, and on a GPU beside Unsloth's notebook recipe.

    python benchmarks/step.py               shape A and the motivation's cost
    python benchmarks/step.py nf4 B scale   the other comparisons

A CPU runs SmolLM2-135M. A GPU runs random weights of Qwen2.5-1.5B's shape, and needs no network.
docs/performance.md has the method and the results.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.speed import floor
from benchmarks.speed.contenders import Contender
from benchmarks.speed.options import memory_gb, processor, setting
from benchmarks.speed.peers import NOTEBOOK, NOTEBOOK_SETTINGS, OURS, TRL
from benchmarks.speed.race import Failed, Step, race, race_by_process
from benchmarks.speed.work import Work
from merf_lite.config import EngineSettings
from merf_lite.engine import random_model
from merf_lite.engine.hardware import Hardware, detect
from merf_lite.engine.listener import Listener
from merf_lite.preflight.workload import Shape

CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
A = Work(prompts=2, motivation=140, question=56, completion=64)
AGAINST_PEERS = {"A": A, "nf4": replace(A, precision="nf4"), "B": Work(1, 140, 236, 512)}
# The first of each is measured against the second.
AGAINST_ITSELF = {
    "motivation": {"with": replace(A, prompts=4), "without": replace(A, prompts=4, motivation=0)},
    "scale": {"20 prompts": replace(A, prompts=20), "2 prompts": A},
}
# TRL is fastest without checkpointing, in the largest micro-batch that fits. A token takes it about 2.6 MB with the
# CPU's model, and by estimate 4 MB with the GPU's. The rest of the memory is for weights and the other contender.
_TRL_TOKENS_PER_GB = 200
_PARTS = ("sampling", "reference", "gradient", "step", "memory_gb", "trained_tokens")


def contenders_of(comparison: str, hardware: Hardware, options: argparse.Namespace) -> dict[str, Contender]:
    def ours(work: Work) -> Contender:
        return Contender(OURS, work, dict(options.set))

    if comparison in AGAINST_ITSELF:
        return {name: ours(work) for name, work in AGAINST_ITSELF[comparison].items()}
    work = AGAINST_PEERS[comparison]
    most = min(work.rollouts, _TRL_TOKENS_PER_GB * memory_gb(hardware) / work.length)
    rows = max((size for size in (2, 4, 8, 16) if size <= most), default=1)
    fastest = {"per_device_train_batch_size": rows, "gradient_checkpointing": False}
    contenders = {OURS: ours(work), TRL: Contender(TRL, work, fastest | dict(options.trl), options.trl_dtype)}
    if hardware.gpu and find_spec("unsloth"):
        contenders[NOTEBOOK] = Contender(NOTEBOOK, work, NOTEBOOK_SETTINGS)
    return contenders


def summarize(steps: list[Step]) -> dict[str, dict[str, float]]:
    columns = {part: [step[part] for step in steps] for part in _PARTS}
    return {part: {"median": median(each), "min": min(each), "max": max(each)} for part, each in columns.items()}


def compare(comparison: str, model: str, hardware: Hardware, options: argparse.Namespace) -> dict[str, Any]:
    contenders = contenders_of(comparison, hardware, options)
    # The motivation's cost is a small difference, which takes more steps to tell from noise.
    repeats = options.repeats or (9 if comparison == "motivation" else 3)
    steps = (race_by_process if hardware.gpu else race)(contenders, model, repeats)
    if not next(iter(steps.values())):
        raise Failed("merf-lite took no step.")
    failed = [name for name, each in steps.items() if not each]
    steps = {name: each for name, each in steps.items() if each}
    first = steps[next(iter(steps))]
    others = dict(list(steps.items())[1:])
    return {
        "repeats": repeats,
        "contenders": {name: asdict(contenders[name]) | summarize(each) for name, each in steps.items()},
        "failed": failed,
        # The first contender's figure over each other's. Neighbouring steps are paired, since machines change speed.
        "time_ratios": {
            name: median(a["step"] / b["step"] for a, b in zip(first, each, strict=False))
            for name, each in others.items()
        },
        "memory_ratios": {name: first[-1]["memory_gb"] / each[-1]["memory_gb"] for name, each in others.items()},
    }


def floors(work: Work, shape: Shape, rate: float) -> dict[str, dict[str, float]]:
    counts = {name: floor.operations(shape, work, shared) for name, shared in (("shared", True), ("plain", False))}
    seconds = {name: {part: count / rate for part, count in each.items()} for name, each in counts.items()}
    return {name: each | {"step": sum(each.values())} for name, each in seconds.items()}


def headline(results: dict[str, Any]) -> dict[str, float | None]:
    def ratio(comparison: str, kind: str, other: str) -> float | None:
        return results.get(comparison, {}).get(kind, {}).get(other)

    time_ratio = ratio("A", "time_ratios", TRL)
    return {
        "speedup": time_ratio and 1 / time_ratio,
        "memory_ratio": ratio("A", "memory_ratios", TRL),
        "motivation_cost": ratio("motivation", "time_ratios", "without"),
    }


def describe(comparison: str, result: dict[str, Any]) -> str:
    def row(name: str, cells: list[str]) -> str:
        return f"{name:20}" + "".join(f"{cell:>24}" for cell in cells)

    lines = [
        row(
            f"{comparison}, {result['repeats']} steps",
            ["sampling, s", "reference, s", "gradient, s", "step, s", "peak memory, GB", "trained tokens"],
        )
    ]
    for name, figures in result["contenders"].items():
        lines.append(row(name, ["{median:.4g} ({min:.4g}-{max:.4g})".format(**figures[part]) for part in _PARTS]))
    for name, seconds in result.get("floor", {}).items():
        lines.append(row(f"floor, {name}", [f"{each:.2f}" for each in seconds.values()]))
    first, *others = result["contenders"]
    lines += [f"'{name}' failed." for name in result["failed"]]
    for other in others:
        time, memory = result["time_ratios"][other], result["memory_ratios"][other]
        speed = f"is {1 / time:.2f} times as fast" if comparison in AGAINST_PEERS else f"takes {time:.2f} times as long"
        lines.append(f"'{first}' {speed} as '{other}', in {memory:.2f} times the memory.")
    return "\n".join(lines) + "\n"


def parse_options() -> argparse.Namespace:
    names = [*AGAINST_PEERS, *AGAINST_ITSELF]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("comparisons", nargs="*", default=["A", "motivation"], help=f"of {', '.join(names)}")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--repeats", type=int, help="the timed steps of each contender: 3, or 9 for the motivation")
    parser.add_argument("--model", help="a hub id or a folder")
    parser.add_argument("--trl-dtype", default="auto", help="TRL's number format. Ours is --set engine.dtype")
    for flag, what in (("--set", "a setting of merf-lite's"), ("--trl", "a field of TRL's GRPOConfig")):
        parser.add_argument(flag, type=setting, action="append", default=[], metavar="KEY=VALUE", help=what)
    options = parser.parse_args()
    if unknown := set(options.comparisons) - set(names):
        parser.error(f"There is no comparison {', '.join(unknown)}. Choose from {', '.join(names)}.")
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    return options


def main() -> None:
    options = parse_options()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    hardware = detect(EngineSettings(), Listener())
    from merf_lite.engine.hub import load_architecture

    with tempfile.TemporaryDirectory() as scratch:
        model = str(Path(options.model).absolute()) if options.model and Path(options.model).is_dir() else options.model
        if hardware.gpu and not model:
            os.environ["HF_HUB_OFFLINE"] = "1"
            model = str(random_model.save_random_model(Path(scratch), "qwen2", random_model.QWEN_1_5B))
        model = model or CPU_MODEL
        shape = Shape.of(load_architecture(model))
        if not shape:
            raise Failed(f"{model} is no ordinary stack of layers, so its operations cannot be counted. Name another.")
        results = {name: compare(name, model, hardware, options) for name in options.comparisons}

    # Last, so that this process holds none of a GPU while the contenders run.
    rates = floor.matrix_rates(shape, hardware)
    for name in results.keys() & AGAINST_PEERS.keys():
        results[name]["floor"] = floors(AGAINST_PEERS[name], shape, max(rates.values()))
    gflops = {name: round(rate / 1e9) for name, rate in rates.items()}
    if options.json:
        machine = {
            "device": hardware.name,
            "processor": processor(),
            "dtype": str(hardware.dtype),
            "model": model,
            "matrix_gflops": gflops,
        }
        print(json.dumps(headline(results) | machine | {"comparisons": results}, indent=2))
        return
    print(f"{model} on {hardware.name}, {processor()}. Medians, and ranges. Matrix GFLOP/s: {gflops}\n")
    print(*(describe(name, result) for name, result in results.items()), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
