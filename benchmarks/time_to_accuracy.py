"""From one warm start on countdown-cpu, the seconds and tokens that each trainer needs for a held-out accuracy.

    python benchmarks/time_to_accuracy.py [--json] [--out FOLDER]

It runs merf-lite with its best settings and with the paper's, plain TRL, and on a GPU Unsloth's notebook recipe.
With --out it keeps each result, and the same command goes on where it stopped. docs/performance.md has the method.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.speed.learners import Learner, serve
from benchmarks.speed.options import memory_gb, processor, setting
from benchmarks.speed.peers import BACKENDS, NOTEBOOK, NOTEBOOK_SETTINGS, OURS, TRL
from benchmarks.speed.race import Failed, end_early, start, take_step
from merf_lite.config import EngineSettings
from merf_lite.engine.hardware import Hardware, detect
from merf_lite.engine.listener import Listener
from merf_lite.files import to_json, write_text
from merf_lite.preset import load_config

PRESET, TARGET, SEEDS = "countdown-cpu", 0.66, (41, 42, 43, 44, 45)
BEST, PAPER = "best", "paper"
# Over 2,000 tokens a pass, which is full speed on a CPU.
_PEER_CPU_ROWS = 8
# By estimate, a rollout takes TRL 0.6 GB on a GPU.
_PEER_ROWS_PER_GB = 1
_COSTS = ("seconds", "generated_tokens", "trained_tokens")
# Steps of the preset's own size gain less than the evaluation's noise.
_EVERY_SIDE = {
    "eval.temperature": 1.0,
    "eval.samples": 2,
    "train.steps": 8,
    "train.prompts_per_step": 16,
    "train.group_size": 8,
    "train.learning_rate": 1e-4,
    "train.lr_schedule": "constant",
    "engine.micro_batch_tokens": 10_000,
    "engine.sample_batch": 200,
}
_BEST = {"train.loss": "dapo", "train.kl": 0, "train.num_iterations": 2, "train.skip_tied": True}
_PAPER = {"train.loss": "grpo", "train.kl": 0.001, "train.skip_tied": False}

Result = dict[str, Any]
Examine = Callable[[Path], float]


def sides(hardware: Hardware, overrides: dict[str, Any], trl_dtype: str | None) -> dict[str, Learner]:
    """The peers get the best settings too, as far as they have them."""
    rollouts = load_config(PRESET, overrides=overrides).train.rollouts_per_step
    most = _PEER_ROWS_PER_GB * memory_gb(hardware) if hardware.gpu else _PEER_CPU_ROWS
    batch = {"per_device_train_batch_size": max(n for n in range(1, int(most) + 1) if rollouts % n == 0)}
    peers: dict[str, dict[str, Any]] = {TRL: batch | {"gradient_checkpointing": False}}
    if hardware.gpu and find_spec("unsloth"):
        peers[NOTEBOOK] = NOTEBOOK_SETTINGS
    found = {BEST: Learner(OURS, PRESET, _BEST | overrides), PAPER: Learner(OURS, PRESET, _PAPER | overrides)}
    for name, settings in peers.items():
        own = {"engine.backend": BACKENDS[name]} | ({"engine.dtype": trl_dtype} if name == TRL and trl_dtype else {})
        found[name] = Learner(name, PRESET, _BEST | overrides | own, settings)
    return found


def runs_share_process(side: Learner, hardware: Hardware) -> bool:
    """A CPU has no kernels to compile, and vLLM keeps its memory until its process ends."""
    engine = side.config.engine
    return bool(hardware.gpu) and not (hardware.vllm and engine.vllm and engine.backend != "transformers")


def learn_seeds(
    side: Learner, name: str, seeds: Sequence[int], hardware: Hardware, examine: Examine, target: float
) -> Iterator[tuple[int, Result]]:
    """In one process. On a GPU it first takes a step that is not counted, in which kernels compile."""
    warm_up = [side.on_seed(0)] if runs_share_process(side, hardware) else []
    with ExitStack() as stack:
        adapter = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pipe = start(stack, serve, [*warm_up, *map(side.on_seed, seeds)], adapter)
        steps = side.config.train.steps
        if warm_up:
            learn(pipe, f"{name}, warm-up", steps, lambda: target, target)
        for seed in seeds:
            yield seed, learn(pipe, f"{name}, seed {seed}", steps, lambda: examine(adapter), target)


def learn(pipe: Connection, name: str, steps: int, accuracy: Callable[[], float], target: float) -> Result:
    """Trains until it arrives or its steps are used up. Only the steps are timed."""
    spent: Counter[str] = Counter()
    accuracies: list[float] = []
    for step in range(1, steps + 1):
        figures, tokens = take_step(pipe, name)
        spent.update(dict(zip(_COSTS, (figures["step"], tokens["completion"], tokens["trained"]), strict=True)))
        accuracies.append(accuracy())
        print(f"{name}: {accuracies[-1]:.3f} after step {step}, {spent['seconds']:.1f} s", file=sys.stderr)
        if accuracies[-1] >= target:
            break
    if step < steps:
        end_early(pipe, name)
    return {"arrived": accuracies[-1] >= target, "steps": step, "accuracies": accuracies, **spent}


def cost(results: Sequence[Result], name: str) -> float | None:
    """Of one arrival: all that the seeds spent, over the number that arrived. None if none did."""
    arrivals = sum(each["arrived"] for each in results)
    return sum(each[name] for each in results) / arrivals if arrivals else None


def ratio(first: Mapping[int, Result], second: Mapping[int, Result], name: str) -> float | None:
    """On the seeds that both have run."""
    above, below = (cost([side[seed] for seed in first.keys() & second.keys()], name) for side in (first, second))
    return above / below if above and below else None


def summarize(results: Mapping[str, Mapping[int, Result]]) -> dict[str, Any]:
    best = results[BEST]
    return {
        "speedup": ratio(results.get(TRL, {}), best, "seconds"),
        "token_ratio": ratio(best, results[PAPER], "generated_tokens"),
        "speedups": {name: ratio(each, best, "seconds") for name, each in results.items() if name != BEST},
        "sides": {
            name: {**{part: cost(list(each.values()), part) for part in _COSTS}, "seeds": each}
            for name, each in results.items()
        },
    }


def describe(report: Mapping[str, Any]) -> str:
    def row(name: str, *cells: object) -> str:
        shown = ("-" if each is None else f"{each:.0f}" if isinstance(each, float) else each for each in cells)
        return f"{name:32}" + "".join(f"{each:>18}" for each in shown)

    lines = [f"From {report['start']} to {report['target']} on {report['device']}.", row("", "steps", *_COSTS)]
    for name, side in report["sides"].items():
        for seed, each in side["seeds"].items():
            steps = f"{'' if each['arrived'] else 'not in '}{each['steps']}"
            lines.append(row(f"{name}, seed {seed}", steps, *(each[part] for part in _COSTS)))
        lines.append(row(f"{name}, an arrival", "", *(side[part] for part in _COSTS)))
    ratios = {name: report[name] and round(report[name], 2) for name in ("speedup", "token_ratio")}
    return "\n".join(
        [*lines, *(f"{name}: {value or 'none, since a side never arrived'}" for name, value in ratios.items())]
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--out", type=Path, help="a folder for the warm start and the results so far")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--peer-seeds", type=int, help="how many of the seeds the peers run, which take far longer")
    parser.add_argument("--trl-dtype", help="TRL's number format, if another than ours is faster for it")
    parser.add_argument("--target", type=float, default=TARGET, help="sampled pass@1 on the held-out problems")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="for all sides")
    return parser.parse_args()


def measure(options: argparse.Namespace, out: Path) -> dict[str, Any]:
    hardware, overrides = detect(EngineSettings(), Listener()), _EVERY_SIDE | dict(options.set)
    config = load_config(PRESET, overrides=overrides)
    out.mkdir(parents=True, exist_ok=True)

    @cache
    def examiner() -> Any:
        from benchmarks.speed.examiner import Examiner

        return Examiner(config, out / "warm-start")

    def examine(adapter: Path) -> float:
        return examiner().accuracy(adapter)

    def kept(name: str, compute: Callable[[], Any]) -> Any:
        if not (file := out / f"{name}.json").exists():
            write_text(file, to_json(compute()))
        return json.loads(file.read_bytes())

    device = f"{hardware.name}, {processor()}"
    asked = [device, options.target, config.model_dump(mode="json"), _BEST, _PAPER, options.trl_dtype]
    if kept("asked", lambda: asked) != asked:
        raise Failed(f"{out} has results for other settings or another machine. Name another --out.")
    at_start = kept("start", lambda: examine(out / "warm-start"))
    if at_start >= options.target:
        raise Failed(f"The warm start scores {at_start} already. Raise --target.")
    own = {"model.adapter": str(out / "warm-start"), "warm_start.steps": 0}
    learners = sides(hardware, overrides | own, options.trl_dtype)
    files = {
        (name, seed): out / f"{name}-{seed}.json"
        for number, seed in enumerate(options.seeds)
        for name, side in learners.items()
        if side.trainer == OURS or options.peer_seeds is None or number < options.peer_seeds
    }
    # The sides take turns where they can, since a machine's speed drifts.
    while left := [run for run, file in files.items() if not file.exists()]:
        name = left[0][0]
        seeds = [seed for other, seed in left if other == name]
        seeds = seeds if runs_share_process(learners[name], hardware) else seeds[:1]
        for seed, result in learn_seeds(learners[name], name, seeds, hardware, examine, options.target):
            write_text(files[name, seed], to_json(result))
    results: dict[str, dict[int, Result]] = {}
    for (name, seed), file in files.items():
        results.setdefault(name, {})[seed] = json.loads(file.read_bytes())
    return summarize(results) | {"start": at_start, "target": options.target, "device": device}


def main() -> None:
    options = parse_options()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        report = measure(options, (options.out or Path(scratch)).absolute())
    print(json.dumps(report, indent=2) if options.json else describe(report))


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
