"""The figures of docs/study-results.md that a study's own report lacks.

    python -m benchmarks.guidance report STUDY [STUDY ...]
    python -m benchmarks.guidance figure FIGURE.png STUDY [STUDY ...]
    python -m benchmarks.guidance cost PRESET [STEPS]

`cost` times the same steps in the modes prompt and guide, twice each, with every group trained on and a learning rate
too small to change the model.
"""

import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import merf_lite
from merf_lite.charts.style import colour, new_figure
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.listener import Listener
from merf_lite.motivation import GROUND_TRUTH, NONE
from merf_lite.preset import load_config
from merf_lite.runs.store import Run
from merf_lite.studies.inference import interval

LAST_STEPS = 3
MODES = ("prompt", "guide")


def is_stuck(run: Run) -> bool:
    return not any(row["accuracy"] for row in run.metrics()[-LAST_STEPS:])


def report(*studies: str) -> None:
    for found in map(merf_lite.report, studies):
        runs, data = found.runs(), found.data
        scores = {arm["name"]: arm["final"]["pass@1"]["values"] for arm in data["arms"]}
        any_run = runs[NONE][0]
        resolution = 1 / len(any_run.eval_rollouts(0))
        longest = {name: each[0].manifest["longest_prompt_tokens"] for name, each in runs.items()}
        print(f"{found.path.name}: at step 0", [(row["motivation"], row["pass@1"]) for row in any_run.evals()[:2]])
        for arm in data["arms"]:
            name, own = arm["name"], scores[arm["name"]]
            told = arm["evaluated_with"].get(GROUND_TRUTH)
            print(f"  {name}: {fmean(own):.2f}, by seed", " ".join(f"{score:.2f}" for score in own), end="; ")
            print(f"with the motivation {told['mean']:.2f}; " if told else "", end="")
            tokens = fmean(sum(row["tokens"] for row in run.metrics()) for run in runs[name])
            print(f"stuck {sum(map(is_stuck, runs[name]))}; {tokens:.0f} tokens; longest prompt {longest[name]}")
            for rival in (each for each in (NONE, GROUND_TRUTH) if each in scores and each != name):
                differences = [ours - theirs for ours, theirs in zip(own, scores[rival], strict=True)]
                low, high = interval(differences, resolution) or (-1, 1)
                print(f"    less {rival}: {fmean(differences):+.2f} ({low:+.2f} to {high:+.2f})")


def figure(file: str, *studies: str) -> None:
    """A bar for each arm's mean, and a dot for each seed."""
    from benchmarks.browser import chromium

    reports = [merf_lite.report(study) for study in studies]
    drawn = new_figure("Held-out pass@1 without the motivation", [each.path.name for each in reports])
    for panel, found in enumerate(reports, 1):
        for position, arm in enumerate(found.data["arms"]):
            name, score = arm["name"].replace(GROUND_TRUTH, "the paper's"), arm["final"]["pass@1"]
            place = {"row": 1, "col": panel, "showlegend": False}
            drawn.add_bar(x=[name], y=[score["mean"]], marker_color=colour(position, 0.45), **place)
            dots = {"boxpoints": "all", "jitter": 1, "pointpos": 0, "fillcolor": "rgba(0,0,0,0)", "line_width": 0}
            drawn.add_box(name=name, y=score["values"], marker_color=colour(position), **dots, **place)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 860, "height": 400}, device_scale_factor=1.5)
        page.set_content(drawn.update_layout(height=380).to_html(config={"staticPlot": True}))
        page.locator(".js-plotly-plot").screenshot(path=file)


class Steps(Listener):
    def __init__(self, wanted: int) -> None:
        self.rows: list[Mapping[str, Any]] = []
        self._wanted = wanted

    def stepped(self, metrics: Mapping[str, Any]) -> None:
        self.rows.append(metrics)
        if len(self.rows) == self._wanted:
            raise KeyboardInterrupt


def cost(preset: str, steps: str = "5") -> None:
    still = {"train.learning_rate": 1e-12, "train.skip_tied": False, "eval.problems": 1, "eval.every": 0}
    rows: dict[str, list[Mapping[str, Any]]] = {name: [] for name in MODES}
    for name in [*MODES, *reversed(MODES)]:
        config, timed = load_config(preset, GROUND_TRUTH, still | {"train.motivation_mode": name}), Steps(int(steps))
        with tempfile.TemporaryDirectory() as out, suppress(KeyboardInterrupt):
            train_command.train(config, Path(out), timed)
        rows[name] += timed.rows
    for kind, tried_again in (("ordinary steps", False), ("steps that solved nothing and sampled again", True)):
        pairs = zip(rows["guide"], rows["prompt"], strict=True)
        chosen = [pair for pair in pairs if (pair[0]["rollouts"] > pair[1]["rollouts"]) == tried_again]
        if chosen:
            guide, prompt = (fmean(pair[side]["seconds"] for pair in chosen) for side in (0, 1))
            print(f"{len(chosen)} {kind}: guide {guide:.2f} s, prompt {prompt:.2f} s, ratio {guide / prompt:.2f}")


if __name__ == "__main__":
    commands: dict[str, Any] = {"report": report, "figure": figure, "cost": cost}
    commands[sys.argv[1]](*sys.argv[2:])
