"""The modes guide and rescue. test_unsloth_backend.py has the same under Unsloth's trainer and vLLM."""

import json
from collections import Counter
from statistics import fmean, stdev

import pytest
import torch

from merf_lite.engine.commands import train as train_command
from merf_lite.errors import MerfError
from merf_lite.runs.records import groups_of
from tests.engine import updates
from tests.engine.updates import GUIDE, RESCUE
from tests.helpers import Notices, StopsAt, prepare, results_of, small_config

WEIGHTED = {"guidance.importance_weight": True}
PARTIAL = {"guidance.partial_credit": True}


def trained(model, out, settings):
    return train_command.train(small_config(model, settings), out, Notices())


def kept(group):
    return [each for each in group if each.advantage is not None]


def logprobs(model, prompt, completion):
    logits = model(torch.tensor([[*prompt, *completion]])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(completion)), completion]


@pytest.mark.parametrize(
    ("settings", "plain"),
    [
        (GUIDE, False),
        (GUIDE | WEIGHTED | {"guidance.share": 0.75, "engine.micro_batch_tokens": 1}, False),
        (GUIDE | WEIGHTED | PARTIAL, True),
        (RESCUE | PARTIAL | {"train.skip_tied": True}, False),
        (RESCUE | WEIGHTED | {"train.replace_tied": 1}, False),
    ],
)
def test_the_gradient_is_that_of_each_rollout_alone_under_the_bare_prompt(models, tmp_path, settings, plain):
    model = models("mistral", sliding_window=32) if plain else models()
    settings = settings | {"train.kl": 0, "train.max_grad_norm": 1e9}
    training = prepare(model, tmp_path / "run", settings)
    [found] = updates.observe(training.trainer, training.run)["gradients"]
    batch, questions = training.trainer.batch, {each.id: each.question for each in training.plan.pool}
    assert 0 < sum(each.motivated for each in batch.rollouts) < len(batch.rollouts)

    network = prepare(model, tmp_path / "reference", settings).backend.model
    adapter, weights = updates.fixed_adapter(network), []
    for row, (rollout, sample) in enumerate(zip(batch.rollouts, batch.samples, strict=True)):
        rewards = [each.reward for each in batch.rollouts[row - row % 4 :][:4]]
        advantage = (rollout.reward - fmean(rewards)) / (stdev(rewards) + 1e-4)
        if rollout.motivated and not rollout.solved and "guidance.partial_credit" not in settings:
            advantage = 0
        assert rollout.advantage == pytest.approx(advantage, abs=1e-4)
        bare, told = (
            logprobs(network, training.prompter.prompt(questions[rollout.problem_id], text).token_ids, sample.token_ids)
            for text in ("", rollout.motivation)
        )
        assert sample.logprobs == pytest.approx(told.tolist(), abs=1e-4)
        weight = (bare - told).detach().exp().clamp(0.01, 1) if "guidance.importance_weight" in settings else 1
        (-advantage * (weight * bare).mean() / len(batch.rollouts)).backward()
        weights.append(torch.as_tensor(weight).min())
    assert updates.distance(found, torch.cat([each.grad.flatten() for each in adapter])) < 1e-4
    assert (min(weights) < 0.99) == ("guidance.importance_weight" in settings)


def test_guide_leaves_a_share_of_each_group_unguided_and_fades(models, tmp_path):
    fading = {"train.steps": 4, "guidance.share": 0.75, "train.motivation_fade_steps": 3}
    run = trained(models(), tmp_path, GUIDE | fading)
    for row, guided in zip(run.metrics(), (3, 2, 1, 0), strict=True):
        rollouts = run.rollouts(row["step"])
        assert [sum(each.motivated for each in kept(group)) for group in groups_of(rollouts)] == [guided] * 6
        assert all(bool(each.motivation) == each.motivated for each in rollouts)
        for name, motivated in (("guided_accuracy", True), ("unguided_accuracy", False)):
            solved = [each.solved for each in rollouts if each.motivated == motivated]
            assert row[name] == (fmean(solved) if solved else None)


def test_rescue_samples_as_none_does_and_helps_only_unsolved_groups(models, tmp_path):
    rescued = trained(models(), tmp_path / "rescue", RESCUE)
    alone = trained(models(), tmp_path / "none", RESCUE | {"motivation": "none"})
    helped = Counter()
    for group, unaided in zip(groups_of(rescued.rollouts(1)), groups_of(alone.rollouts(1)), strict=True):
        assert Counter(each.text for each in group if not each.motivated) == Counter(each.text for each in unaided)
        best = max(unaided, key=lambda each: each.reward).outcomes["correctness"]
        told = [each.motivation for each in group if each.motivated]
        assert (len(told), len(kept(group))) == (0 if best == "won" else 2, 4)
        points = {"close": "+0.5", "lost": "0"}.get(best)
        assert set(told) <= {f"Your last reply scored {points} of +1. This time, make sure that you win."}
        helped[best] += 1
    assert helped.keys() >= {"won", "close"}
    [row], [baseline] = rescued.metrics(), alone.metrics()
    assert (row["unguided_accuracy"], row["sampled_groups"]) == (baseline["accuracy"], 6)
    assert row["rollouts"] == 24 + 2 * (6 - helped["won"])
    assert row["tokens"] == sum(each.tokens for each in rescued.rollouts(1)) > baseline["tokens"]


def test_a_wholly_guided_group_with_only_partial_credit_counts_as_tied(models, tmp_path):
    run = trained(models(), tmp_path, GUIDE | {"guidance.share": 1})
    groups = groups_of(run.rollouts(1))
    unsolved = [group for group in groups if not any(each.solved for each in group)]
    assert any(len({each.reward for each in group}) > 1 for group in unsolved)
    assert run.metrics()[0]["tied_groups"] == len(unsolved) / len(groups)


@pytest.mark.parametrize("adapt", [True, False])
def test_guide_samples_again_only_when_a_whole_step_solves_nothing(models, tmp_path, adapt):
    run = trained(models(), tmp_path, GUIDE | {"train.steps": 8, "train.prompts_per_step": 2, "guidance.adapt": adapt})
    was_stuck = []
    for step in range(1, 9):
        rollouts = run.rollouts(step)
        first = [each for each in rollouts if each.motivation in ("", run.manifest["motivation_text"])]
        was_stuck.append(not any(each.solved for each in first))
        assert (len(first), len(rollouts)) == (8, 12 if adapt and was_stuck[-1] else 8)
    assert set(was_stuck) == {True, False}


@pytest.mark.parametrize("mode", [GUIDE, RESCUE])
def test_a_resumed_run_equals_an_unbroken_one(models, mode):
    (unbroken, resumed), _ = updates.unbroken_and_resumed(models(), mode | updates.EVERY_GUIDANCE_OPTION)
    assert resumed | {"checkpoints": None} == unbroken | {"checkpoints": None}
    later = resumed["metrics"][2:]
    assert any(row["sampled_groups"] > 6 for row in later)
    assert any(row["guidance_weight"] for row in later)
    assert all(row["sampler_correction"]["gap"] < 1e-4 for row in later)
    assert later[-1]["sampler_gap"]["adapter"] < 1e-4


def test_a_run_stored_without_these_settings_resumes_in_the_papers_mode(models, tmp_path):
    settings = {"train.steps": 2}
    with pytest.raises(KeyboardInterrupt):
        train_command.train(small_config(models(), settings), tmp_path / "old", StopsAt(1))
    path = tmp_path / "old" / "manifest.json"
    manifest = json.loads(path.read_text())
    is_new = ("guidance.", "train.motivation_mode")
    manifest["settings"] = {key: value for key, value in manifest["settings"].items() if not key.startswith(is_new)}
    path.write_text(json.dumps(manifest))

    def resume(changes):
        return train_command.train(small_config(models(), settings | changes), path.parent, Notices(), resume=True)

    with pytest.raises(MerfError, match=r"train\.motivation_mode was 'prompt' and is now 'guide'"):
        resume({"train.motivation_mode": "guide"})
    assert results_of(resume({}))["adapter"] == results_of(trained(models(), tmp_path / "new", settings))["adapter"]


@pytest.mark.parametrize("mode", ["prompt", "guide"])
def test_reliance_is_what_the_motivation_adds_to_a_tokens_log_probability(models, tmp_path, mode):
    settings = GUIDE | {"train.motivation_mode": mode, "train.prompts_per_step": 1}
    training = prepare(models(), tmp_path / "run", settings)
    network, question = prepare(models(), tmp_path / "reference", settings).backend.model, training.plan.schedule[0]
    [row], batch = training.run().metrics(), training.trainer.batch

    def under(text, sample):
        return logprobs(network, training.prompter.prompt(question.question, text).token_ids, sample.token_ids)

    pairs = [pair for pair in zip(batch.rollouts, batch.samples, strict=True) if pair[0].motivated]
    expected = torch.cat([under(rollout.motivation, sample) - under("", sample) for rollout, sample in pairs]).mean()
    assert abs(expected) > 1e-3
    assert row["reliance"] == pytest.approx(expected.item(), abs=1e-5)


def test_the_last_step_is_also_evaluated_with_the_motivation_where_that_is_cheap(models, tmp_path):
    (template := tmp_path / "mine.txt").write_text("Win.")
    cases = [
        ({"eval.problems": 2}, ["ground-truth"]),
        ({"eval.problems": 2, "motivation": str(template)}, ["template"]),
        ({"eval.problems": 2, "motivation": "none"}, []),
        ({"eval.problems": 3}, []),
    ]
    for number, (settings, names) in enumerate(cases):
        run = trained(models(), tmp_path / str(number), GUIDE | settings)
        evaluated = [(row["step"], row["motivation"]) for row in run.evals()]
        assert evaluated == [(0, "none"), (1, "none"), *((1, name) for name in names)]
        assert all(run.eval_rollouts(1, name)[0].motivation == run.manifest["motivation_text"] for name in names)
