"""What countdown-cpu learns on each seed, and what GRPO's time would buy as more supervised steps.

    merf-lite train --preset countdown-cpu --set train.seed=11 --out FOLDER/seed11    # and so on
    python -m benchmarks.warm_start control FOLDER/seed11
    python -m benchmarks.warm_start describe FOLDER/seed11
    python -m benchmarks.warm_start report FOLDER [FIGURE.png]

The control goes on from the run's own warm start, for as many supervised steps as fit in the time of its GRPO steps.
Intervals are 95% t intervals over seeds.
"""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import merf_lite
from merf_lite import charts
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from merf_lite.preset import load_config
from merf_lite.runs import store
from merf_lite.runs.store import Run
from merf_lite.studies.inference import interval

SAMPLES = 2
WARM, GRPO, CONTROL = "warm-started", "after GRPO", "more supervised steps"


class UntilGrpo(Listener):
    def __init__(self, original: Run) -> None:
        self._original = original

    def started(self, run: Run) -> None:
        # The base model is the same, so it need not be scored again.
        shutil.copytree(self._original.path / store.UNTRAINED, run.path / store.UNTRAINED, dirs_exist_ok=True)

    def evaluated(self, summary: Mapping[str, Any]) -> None:
        raise KeyboardInterrupt


def control_folder(run: Run) -> Path:
    return run.path.with_name(f"control-{run.path.name}")


def control(folder: str) -> None:
    run = Run(folder)
    log = (run.path / store.WARM_START / store.METRICS).read_text("utf-8")
    step_seconds = fmean(json.loads(line)["seconds"] for line in log.splitlines())
    steps = round(sum(row["seconds"] for row in run.metrics()) / step_seconds)
    settings = {"model.adapter": run.path / store.START, "warm_start.steps": steps}
    with suppress(KeyboardInterrupt):
        config = load_config(run.path / store.CONFIG, overrides=settings)
        train_command.train(config, control_folder(run), UntilGrpo(run), resume=True)


def sampled(run: Run, step: int) -> float:
    """pass@1 at the temperature of training. The result is kept beside the run."""
    out = run.path.with_name(f"sampled-{run.path.name}-step{step}")
    if not (result := out / "result.json").exists():
        merf_lite.evaluate(run, checkpoint=step, overrides={"eval.samples": SAMPLES}, out=out, quiet=True)
    return float(json.loads(result.read_text("utf-8"))["pass@1"])


def scores(run: Run) -> dict[str, dict[str, float]]:
    """The greedy and the sampled score at each stage."""
    stages = {WARM: (run, 0), GRPO: (run, -1)}
    if store.holds_run(control_folder(run)):
        stages[CONTROL] = (Run(control_folder(run)), 0)
    found = {name: (source, source.summary()["evals"][place]) for name, (source, place) in stages.items()}
    return {
        "greedy": {name: result["pass@1"] for name, (_, result) in found.items()},
        "sampled": {name: sampled(source, result["step"]) for name, (source, result) in found.items()},
    }


def describe(folder: str | Path) -> dict[str, dict[str, float]]:
    run = Run(folder)
    summary, found = run.summary(), scores(run)
    print(
        f"{run.path.name}: trivial {summary['trivial_strategy']['pass@1']:.2f}, untrained "
        f"{summary['untrained']['pass@1']:.2f}; {summary['seconds']:.0f} s, "
        f"{run.metrics()[-1]['peak_memory_gb']:.2f} GB, alarms {[alarm['name'] for alarm in summary['alarms']]}"
    )
    for decoding, stages in found.items():
        print(f"  {decoding}:", ", ".join(f"{name} {score:.3f}" for name, score in stages.items()))
    return found


def report(folder: str, figure: str = "") -> None:
    runs = [Run(path) for path in sorted(Path(folder).glob("seed*"))]
    seeds, resolution = [describe(run.path) for run in runs], 1 / runs[0].config().eval.problems
    for decoding in ("greedy", "sampled"):
        for first, second in combinations([WARM, CONTROL, GRPO], 2):
            stages = [seed[decoding] for seed in seeds if {first, second} <= seed[decoding].keys()]
            gains = [stage[second] - stage[first] for stage in stages]
            if ends := interval(gains, resolution):
                print(f"{decoding}, {second} less {first}: {fmean(gains):+.3f} ({ends[0]:+.3f} to {ends[1]:+.3f})")
    if figure:
        draw(runs, figure)


def draw(runs: list[Run], file: str) -> None:
    """The held-out curve of each run, with the warm start's steps counted down to step 0."""
    from benchmarks.browser import chromium

    figure, before = charts.held_out(runs), runs[0].config().warm_start.steps
    for curve, run in zip(figure.data, runs, strict=True):
        curve.update(x=[-before, *curve.x], y=[run.summary()["untrained"]["pass@1"], *curve.y])
    last = runs[0].config().train.steps
    labels = {
        "tickvals": [-before, 0, last],
        "ticktext": ["untrained", f"{before} supervised steps", f"{last} of GRPO"],
    }
    figure.update_xaxes(tickmode="array", title=None, **labels).update_yaxes(range=[-0.03, 1])
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 760, "height": 400}, device_scale_factor=1.5)
        page.set_content(figure.update_layout(height=380).to_html(config={"staticPlot": True}))
        page.locator(".js-plotly-plot").screenshot(path=file)


if __name__ == "__main__":
    commands: dict[str, Any] = {"control": control, "describe": describe, "report": report}
    commands[sys.argv[1]](*sys.argv[2:])
