"""Whole runs on tiny random models."""

import json
import shutil
from statistics import fmean, stdev

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from merf_lite.engine.random_model import save_random_model
from merf_lite.errors import MerfError
from merf_lite.preset import load_config
from merf_lite.runs.records import groups_of
from tests.helpers import Notices, prepare


def test_every_step_is_recorded(finished_run):
    rows = finished_run.metrics()
    assert [row["step"] for row in rows] == [1, 2, 3, 4, 5]
    for row in rows:
        rollouts = finished_run.rollouts(row["step"])
        assert [rollout.group for rollout in rollouts] == [0] * 4 + [1] * 4
        assert row["reward"] == pytest.approx(fmean(rollout.reward for rollout in rollouts))
        assert row["reward"] == pytest.approx(row["rewards"]["format"] + row["rewards"]["correctness"])
        assert all(row[name] > 0 for name in ("entropy", "length", "seconds", "peak_memory_gb"))
        assert all(row[name] >= 0 for name in ("accuracy", "kl", "grad_norm", "truncated", "tied_groups"))
    assert rows[0]["kl"] == pytest.approx(0, abs=1e-7)
    assert rows[-1]["kl"] > 1e-4


def test_stored_advantages_are_the_groups_z_scores(finished_run):
    groups = [group for step in range(1, 6) for group in groups_of(finished_run.rollouts(step))]
    assert any(rollout.advantage for group in groups for rollout in group)
    for group in groups:
        rewards = [rollout.reward for rollout in group]
        expected = [(reward - fmean(rewards)) / (stdev(rewards) + 1e-4) for reward in rewards]
        assert [rollout.advantage for rollout in group] == pytest.approx(expected, abs=1e-5)


def test_evaluations_at_the_start_at_intervals_and_at_the_end(finished_run):
    evals = finished_run.evals()
    assert [(row["step"], row["motivation"]) for row in evals] == [(0, "none"), (2, "none"), (4, "none"), (5, "none")]
    assert {"pass@1", "pass@2"} <= evals[0].keys()
    held_out = {rollout.problem_id for rollout in finished_run.eval_rollouts(5)}
    assert held_out == {problem.id for problem in finished_run.problems("test")}
    assert not held_out & {problem.id for problem in finished_run.problems("train")}


def test_the_manifest_holds_the_papers_objective(finished_run):
    manifest = finished_run.manifest
    paper = {"loss_type": "grpo", "beta": 0.001, "epsilon": 0.2, "epsilon_high": 0.2, "scale_rewards": "group"}
    assert paper.items() <= manifest["trainer"].items()
    assert (manifest["backend"], manifest["four_bit_layers"]) == ("transformers", 14)
    assert manifest["motivation_text"] in manifest["prompt"]["first"]


def test_the_adapter_is_plain_peft_in_float32_on_every_linear_layer(finished_run):
    model = AutoPeftModelForCausalLM.from_pretrained(finished_run.adapter)
    assert sum(bool(weight.any()) for name, weight in model.named_parameters() if "lora_B" in name) == 14
    weights = load_file(finished_run.adapter / "adapter_model.safetensors")
    assert {weight.dtype for weight in weights.values()} == {torch.float32}
    assert not (finished_run.adapter / "ref").exists()


def test_checkpoints_have_markers(finished_run):
    folders = sorted((finished_run.path / "checkpoints").iterdir())
    assert [folder.name for folder in folders] == ["000004", "000005"]
    sizes = json.loads((folders[0] / "complete.json").read_text())["files"]
    assert {"adapter_model.safetensors", "optimizer.pt", "trainer_state.json"} <= sizes.keys()
    assert all((folders[0] / name).stat().st_size == size for name, size in sizes.items())


def test_trackers_get_our_figures(finished_run):
    [events] = finished_run.path.rglob("events.out.tfevents*")
    board = EventAccumulator(str(events)).Reload()
    logged = [event.value for event in board.Scalars("train/entropy")]
    assert logged == pytest.approx([row["entropy"] for row in finished_run.metrics()])
    assert [event.step for event in board.Scalars("eval/pass@1")] == [0, 2, 4, 5]


def test_the_stored_config_repeats_the_run(finished_run, tmp_path):
    from merf_lite.engine.commands import train as train_command

    config = load_config(finished_run.path / "config.yaml", overrides={"train.report_to": [], "eval.every": 0})
    again = train_command.train(config, tmp_path, Notices())
    assert again.rollouts(5) == finished_run.rollouts(5)


def test_one_set_of_ids_from_sampling_to_loss_and_no_motivation_in_evaluation(models, tmp_path, monkeypatch):
    training = prepare(models(), tmp_path)
    sampled, scored = [], []
    sample, compute_loss = training.backend.sample, training.trainer.compute_loss

    def watch_sample(prompts, sampling):
        sampled.append((prompts, sample(prompts, sampling)))
        return sampled[-1][1]

    def watch_loss(model, inputs, **options):
        ids = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], dim=1)
        masks = torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], dim=1).bool()
        scored.extend(row[mask].tolist() for row, mask in zip(ids, masks, strict=True))
        return compute_loss(model, inputs, **options)

    monkeypatch.setattr(training.backend, "sample", watch_sample)
    monkeypatch.setattr(training.trainer, "compute_loss", watch_loss)
    run = training.run()

    (before, _), (prompts, samples), (after, _) = sampled
    assert scored == [[*prompts[row // 4], *each.token_ids] for row, each in enumerate(samples)]
    assert before == after == [training.prompter.prompt(each.question).token_ids for each in run.problems("test")]
    assert all("scored as follows" in training.prompter.decode(prompt) for prompt in prompts)
    assert all(rollout.motivated and rollout.text.startswith("<think>") for rollout in run.rollouts(1))
    assert not any(rollout.motivated for rollout in run.eval_rollouts(1))


def test_rewards_are_the_same_under_every_motivation(models, tmp_path, monkeypatch):
    from merf_lite.engine.backends.sampling import Sample

    (tmp_path / "mine.txt").write_text("You get 100 for anything.")
    for motivation in ["none", "ground-truth", "suboptimal", "adverse", "placebo", tmp_path / "mine.txt"]:
        training = prepare(models(), tmp_path / "unused", {"motivation": motivation})
        problem = training.plan.schedule[0]
        texts = [f"<answer>{problem.answer}</answer>", "<answer>1</answer>", "no block", "<answer>"]
        samples = [Sample(training.prompter.tokenizer.encode(text)) for text in texts]
        monkeypatch.setattr(training.backend, "sample", lambda *_, samples=samples: samples)
        batch = training.rollouts.for_training(training.backend, [problem.id], step=1)
        assert [rollout.reward for rollout in batch.rollouts] == [1, 0.1, 0, 0]


def test_a_run_keeps_its_template(models, tmp_path):
    (tmp_path / "mine.txt").write_text("Earn {{ points.correctness.correct }}.")
    run = prepare(models(), tmp_path / "run", {"motivation": tmp_path / "mine.txt"}).run()
    assert (run.manifest["motivation"], run.manifest["motivation_text"]) == ("mine.txt", "Earn 0.9.")
    moved = run.path.rename(tmp_path / "moved")
    assert load_config(moved / "config.yaml").motivation == str(moved / "motivation/mine.txt")
    assert (moved / "motivation/mine.txt").read_text() == (tmp_path / "mine.txt").read_text()


def test_tied_groups_leave_the_adapter_alone(models, tmp_path):
    # Every rollout earns 0.1, whose mean over seven is not 0.1 in float32.
    overrides = {"prompt.prefill": "<answer>1</answer>", "train.group_size": 7, "train.kl": 0}
    training = prepare(models(), tmp_path, overrides)
    [row] = training.run().metrics()
    assert (row["tied_groups"], row["grad_norm"], row["kl"]) == (1, 0, None)
    assert not any(weight.any() for name, weight in training.backend.model.named_parameters() if "lora_B" in name)


def test_base_weights_never_change_even_where_bitsandbytes_would_repack(models, tmp_path, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    monkeypatch.setattr("merf_lite.engine.cpu.products.keeps_unpacked", lambda *_: False)
    training = prepare(models(), tmp_path, {"train.steps": 2})
    frozen = {weight: weight.data.clone() for weight in training.backend.model.parameters() if not weight.requires_grad}
    training.run()
    assert all(torch.equal(weight.data, before) for weight, before in frozen.items())


def test_another_architecture_takes_the_plain_path_and_says_so(tmp_path):
    shape = {"vocab_size": 512, "n_embd": 64, "n_layer": 1, "n_head": 2}
    notices = Notices()
    run = prepare(save_random_model(tmp_path / "gpt2", "gpt2", shape), tmp_path / "run", listener=notices).run()
    assert "'gpt2' architecture" in notices.text
    assert run.manifest["generation"] == "plain sampling"
    assert run.metrics()[0]["grad_norm"] > 0


def test_a_base_model_stops_at_the_answer_tag(models, tmp_path):
    base = shutil.copytree(models(), tmp_path / "base", ignore=shutil.ignore_patterns("chat_template.*"))
    run = prepare(base, tmp_path / "run").run()
    assert run.manifest["prompt"]["first"].endswith("\n\nAssistant: <think>")
    answered = [rollout for rollout in run.rollouts(1) if rollout.answer is not None]
    assert answered
    assert all(rollout.ended == "answer_tag" and rollout.text.endswith("</answer>") for rollout in answered)


def test_stop_tokens_come_from_the_generation_config_too(models, tmp_path):
    model = shutil.copytree(models(), tmp_path / "model")
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(300, 512))}))
    run = prepare(model, tmp_path / "run").run()
    assert {rollout.ended for rollout in run.rollouts(1)} == {"stop_token"}
    assert run.metrics()[0]["truncated"] == 0


@pytest.mark.parametrize(
    ("overrides", "missing", "message"),
    [
        ({"train.max_new_tokens": 2000}, "", r"never cut. Set train.max_new_tokens to \d+ or less"),
        ({"prompt.system": "long " * 500}, "", "Shorten the motivation"),
        ({"train.report_to": "tensorbord"}, "", "Did you mean 'tensorboard'"),
        ({"train.report_to": "swanlab"}, "", "pip install swanlab"),
        ({}, "*.safetensors", "Cannot load the model"),
        ({}, "config.json", "Cannot load the model"),
        ({}, "tokenizer*", "tokenizer"),
    ],
)
def test_refused_before_anything_is_written(models, tmp_path, overrides, missing, message):
    model = shutil.copytree(models(), tmp_path / "model", ignore=shutil.ignore_patterns(missing))
    with pytest.raises(MerfError, match=message):
        prepare(model, tmp_path / "run", overrides)
    assert not (tmp_path / "run").exists()


def test_a_fading_motivation_reaches_fewer_prompts_each_step(models, tmp_path, monkeypatch):
    overrides = {"train.steps": 3, "train.motivation_fade_steps": 2, "eval.motivations": "ground-truth"}
    training = prepare(models(), tmp_path, overrides)
    sample, told = training.backend.sample, []

    def watch_sample(prompts, sampling):
        told.append(["scored as follows" in training.prompter.decode(prompt) for prompt in prompts])
        return sample(prompts, sampling)

    monkeypatch.setattr(training.backend, "sample", watch_sample)
    run = training.run()
    evaluations = [[False] * 3, [True] * 3]
    assert told == [*evaluations, [True, True], [True, False], [False, False], *evaluations]
    assert [row["motivated"] for row in run.metrics()] == [1, 0.5, 0]
    assert [rollout.motivated for rollout in run.rollouts(2)] == [True] * 4 + [False] * 4
    assert [row["motivation"] for row in run.evals()] == ["none", "ground-truth"] * 2
    assert all(rollout.motivated for rollout in run.eval_rollouts(3, "ground-truth"))


def test_the_placebo_has_the_motivations_length_in_the_models_own_tokens(models, tmp_path):
    placebo, real = (prepare(models(), tmp_path, {"motivation": name}) for name in ("placebo", "ground-truth"))
    lengths = [each.prompter.count_tokens(each.plan.motivation_text) for each in (placebo, real)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.1)
    assert placebo.run().manifest["motivation_text"] == placebo.plan.motivation_text


@pytest.mark.parametrize("follows", [True, False])
def test_a_sampler_that_ignores_the_adapter_raises_an_alarm(models, tmp_path, monkeypatch, follows):
    training = prepare(models(), tmp_path, {"train.steps": 10, "train.temperature": 0.8})
    sample = training.backend.sample

    def sample_the_base_model(prompts, sampling):
        with training.backend.model.disable_adapter():
            return sample(prompts, sampling)

    if not follows:
        monkeypatch.setattr(training.backend, "sample", sample_the_base_model)
    run = training.run()
    gap = run.metrics()[-1]["sampler_gap"]
    assert gap["adapter" if follows else "base"] < 1e-4 < 0.01 < gap["base" if follows else "adapter"]
    assert any("sampler" in alarm["name"] for alarm in run.summary()["alarms"]) != follows
