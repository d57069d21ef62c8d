"""An export's held-out scores, and whether merging lowered them."""

from collections.abc import Sequence
from typing import Any

from merf_lite.runs.records import Rollout, groups_of, summarize_evaluation

LABELS = {"untrained": "Untrained", "start": "Before GRPO", "trained": "Trained adapter", "merged": "Merged model"}


def score_of(rollouts: Sequence[Rollout]) -> dict[str, Any] | None:
    if not rollouts:
        return None
    summary = summarize_evaluation(rollouts)
    return {
        "pass@1": summary["pass@1"],
        "interval": summary["intervals"]["pass@1"],
        "problems": summary["problems"],
        "samples": summary["samples"],
    }


def score_rows(description: dict[str, Any]) -> list[list[str]]:
    """Label, pass@1 and interval, for the terminal and the model card."""
    rows = [
        [LABELS[name], f"{score['pass@1']:.3f}", "{:.2f} to {:.2f}".format(*score["interval"])]
        for name, score in description["scores"].items()
        if score
    ]
    trivial = description["trivial_strategy"]
    return [*rows, [f"Trivial strategy: {trivial['name']}", f"{trivial['pass@1']:.3f}", ""]] if rows else []


def merging_warning(trained: Sequence[Rollout], merged: Sequence[Rollout]) -> str | None:
    """Both are on the same problems, so a sign test tells a real loss from answers that rounding flips both ways."""
    from scipy.special import bdtr

    before, after = ([sum(each.solved for each in group) for group in groups_of(r)] for r in (trained, merged))
    if sum(after) >= sum(before):
        return None
    worse = sum(new < old for old, new in zip(before, after, strict=True))
    better = sum(new > old for old, new in zip(before, after, strict=True))
    is_chance = bdtr(better, better + worse, 0.5) > 0.05
    return (
        f"Accuracy fell in merging, from {sum(before) / len(trained):.3f} to {sum(after) / len(merged):.3f}: "
        f"{worse} of {len(before)} problems got worse and {better} got better, "
        f"{'which chance can explain' if is_chance else 'which is more than chance'}. "
        "--format adapter keeps the weights exactly as they were trained."
    )
