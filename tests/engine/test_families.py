"""The contract that each family of models keeps, on tiny random ones. docs/models.md lists them."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import peft
import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

from merf_lite.config import ModelSettings
from merf_lite.engine import hub
from merf_lite.engine.backends import base, layers
from merf_lite.engine.backends.sampling import Sampling
from merf_lite.engine.backends.transformers_backend import load_base
from merf_lite.engine.commands.check import check
from merf_lite.engine.commands.evaluate import evaluate
from merf_lite.engine.commands.train import train
from merf_lite.engine.hardware import Hardware
from merf_lite.engine.train.preflight import workload_of
from merf_lite.errors import MerfError
from merf_lite.preflight.findings import has_error
from merf_lite.runs.evaluation_plan import plan_evaluation
from merf_lite.runs.saved_evaluation import ROLLOUTS
from merf_lite.runs.tables import write_rollouts
from merf_lite.runs.weights import UNTRAINED
from merf_lite.studies import comparing
from tests.engine.updates import distance
from tests.exports.exporting import described, export
from tests.families import FAMILIES
from tests.helpers import Notices, prepare, small_config

pytestmark = pytest.mark.slow

# The others differ from one of these in the template alone.
ARCHITECTURES = [name for name in FAMILIES if name not in ("Qwen3.5, large", "LFM2.5")]
SHORT = {"motivation": "none", "prompt.system": "<think> <answer>", "train.max_new_tokens": 8, "eval.problems": 2}
TWO_STEPS = SHORT | {"train.steps": 2, "train.learning_rate": 0.005}
IDS = torch.arange(3, 51)[None]
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folders = {}

    def model(name):
        if name not in folders:
            folders[name] = FAMILIES[name].save(tmp_path_factory.mktemp("model"))
        return folders[name]

    return model


@pytest.fixture(autouse=True)
def float32_on_every_cpu(monkeypatch):
    """With AVX512-BF16, bitsandbytes runs a frozen model in bfloat16, and refuses Qwen3.5's narrow gates."""
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)


def own_class(model):
    return getattr(transformers, AutoConfig.from_pretrained(model).architectures[0])


def as_trained():
    """Through transformers alone."""
    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    return {"quantization_config": nf4, "dtype": torch.float32, "device_map": "cpu"}


def logits(model):
    return model.train(False)(input_ids=IDS).logits.detach()


def require_plain_peft_loads(adapter, model, expected):
    loader = described(adapter)["peft_class"]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        loaded = PeftModel.from_pretrained(own_class(model).from_pretrained(model, **as_trained()), adapter)
        by_the_card = getattr(peft, loader).from_pretrained(adapter, **as_trained())
    assert get_peft_model_state_dict(loaded, save_embedding_layers=False).keys() == load_file(adapter / WEIGHTS).keys()
    assert max(distance(logits(each), expected) for each in (loaded, by_the_card)) < 0.02


def require_plain_transformers_loads(merged, model, expected):
    assert own_class(merged) is own_class(model)
    loaded, report = own_class(model).from_pretrained(merged, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    by_the_card = AutoModelForCausalLM.from_pretrained(merged, dtype=torch.float32)
    assert max(distance(logits(each), expected) for each in (loaded, by_the_card)) < 0.03


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_check_passes(saved, name):
    few = {"train.prompts_per_step": 4, "train.group_size": 2, "train.max_new_tokens": 2, "train.kl": 0}
    report = check(small_config(saved(name), SHORT | few), Notices())
    assert not has_error(report.findings)
    assert "template" not in [finding.name for finding in report.findings]
    assert report.memory.fits
    assert report.trial.groups == 8


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_two_steps_train_and_the_exports_load_without_merf_lite(saved, tmp_path, name):
    model = saved(name)
    training = prepare(model, tmp_path / "run", TWO_STEPS)
    untrained = logits(training.backend.model)
    run, backend = training.run(), training.backend
    trained = logits(backend.model)
    assert distance(untrained, trained) > 0.15
    # A layer that the model never calls would stay at zero.
    adapter = load_file(run.adapter / WEIGHTS)
    assert [key for key, weight in adapter.items() if not weight.any()] == []
    assert len(adapter) == 2 * run.manifest["four_bit_layers"]

    # Padding on the left must not reach a convolution's or a linear attention's state.
    prompts = [training.prompter.prompt(question).token_ids for question in ("a", "a much longer question")]
    samples = backend.sample(prompts, Sampling(1, 1.0, 6, 0, training.prompter, stops=False))
    for prompt, sample in zip(prompts, samples, strict=True):
        assert sample.logprobs == pytest.approx(backend.logprobs(prompt, sample.token_ids, 1.0), abs=1e-3)

    require_plain_peft_loads(export(run, "adapter", tmp_path / "adapter", scores_again=False), model, trained)
    require_plain_transformers_loads(export(run, "merged", tmp_path / "merged", scores_again=False), model, trained)


@pytest.mark.parametrize("name", ["Qwen3.5", "Gemma 3, large"])
def test_a_run_of_the_first_releases_goes_on(saved, tmp_path, monkeypatch, name):
    """They loaded Qwen3.5's language model alone, and put LoRA on Gemma 3's vision model too."""
    model, example = saved(name), {"question": "Make 3.", "reply": "<think>1 + 2</think><answer>1 + 2</answer>"}
    settings = TWO_STEPS | {"prompt.examples": [example]}
    with monkeypatch.context() as then:
        then.setattr(layers, "auto_class", lambda _: AutoModelForCausalLM)
        for module in (layers, base):
            then.setattr(module, "is_outside_language_model", lambda _: False)
        first = settings | {"task.reader_version": 1}
        stored = train(small_config(model, first | {"train.steps": 1}), tmp_path / "stored", Notices())
        training = prepare(model, tmp_path / "unbroken", first)
        unbroken, trained = training.run(), logits(training.backend.model)
    assert any("vision" in key or "language_model" not in key for key in load_file(stored.adapter / WEIGHTS))

    as_in_the_run = {"eval.samples": 1, "eval.temperature": 0}
    found = evaluate(plan_evaluation(unbroken.path, overrides=as_in_the_run), Notices()).rollouts
    assert [each.text for each in found] == [each.text for each in unbroken.eval_rollouts(2)]
    require_plain_transformers_loads(
        export(unbroken, "merged", tmp_path / "merged", scores_again=False), model, trained
    )
    adapter = export(unbroken, "adapter", tmp_path / "adapter", scores_again=False)
    require_plain_peft_loads(adapter, model, trained)

    second = prepare(model, tmp_path / "second", SHORT | {"model.adapter": unbroken.path})
    second.apply_starting_adapter()
    assert distance(logits(second.backend.model), trained) < 1e-4

    resumed = train(small_config(model, settings), stored.path, Notices(), resume=True)
    assert resumed.rollouts(2)[0].text == unbroken.rollouts(2)[0].text
    ours, theirs = (load_file(run.adapter / WEIGHTS) for run in (resumed, unbroken))
    flat = [torch.cat([each[key].flatten() for key in sorted(each)]) for each in (ours, theirs)]
    assert distance(*flat) < 1e-4


def test_an_adapter_that_changes_the_vision_model_is_refused(saved, tmp_path):
    model = saved("Gemma 3, large")
    lora = LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(own_class(model).from_pretrained(model), lora).save_pretrained(tmp_path / "adapter")
    with pytest.raises(MerfError, match=r"also changes model\..*Merge it"):
        prepare(model, tmp_path / "run", SHORT | {"model.adapter": tmp_path / "adapter"})


@pytest.mark.parametrize("name", ["Qwen3.5", "Gemma 3, large"])
def test_a_checkpoint_in_4_bits_with_a_vision_model_trains_and_merges(saved, tmp_path, name):
    """As Unsloth's copies are."""
    model = tmp_path / "model"
    load_base(
        ModelSettings(name=str(saved(name))), Hardware("transformers", None, torch.float32, False)
    ).save_pretrained(model)
    FAMILIES[name].tokenizer().save_pretrained(model)
    (model / "preprocessor_config.json").write_text('{"patch_size": 2}')
    training = prepare(model, tmp_path / "run", TWO_STEPS | {"train.steps": 1})
    merged = export(training.run(), "merged", tmp_path / "merged", scores_again=False)
    require_plain_transformers_loads(merged, model, logits(training.backend.model))
    assert (merged / "preprocessor_config.json").read_text() == '{"patch_size": 2}'


def test_a_base_model_with_a_chat_template_is_named_and_stops_at_its_answer(saved, tmp_path):
    model = shutil.copytree(saved("Qwen3"), tmp_path / "model")
    for file, ends in {"config": 0, "generation_config": 0, "tokenizer_config": "<|endoftext|>"}.items():
        path, key = model / f"{file}.json", "eos_token" if ends else "eos_token_id"
        path.write_text(json.dumps(json.loads(path.read_text()) | {key: ends}))

    def advice(overrides):
        findings = check(small_config(model, SHORT | overrides), Notices(), weights=False).findings
        return [finding.remedy for finding in findings if finding.name == "template"]

    assert advice({}) == ["If it is one, add --set prompt.template=plain."]
    assert advice({"prompt.template": "plain"}) == []
    told = Notices()
    run = train(small_config(model, SHORT | {"train.max_new_tokens": 40}), tmp_path / "run", told)
    assert told.text.count("prompt.template=plain") == 1
    assert "answer_tag" in {rollout.ended for rollout in run.rollouts(1)}

    # Its export declares the template's stop token, and is scored as the run was all the same.
    merged = export(run, "merged", tmp_path / "merged", scores_again=False)
    plan = plan_evaluation(run.path)
    as_merged = plan.config.model_copy(update={"model": ModelSettings(name=str(merged), precision="16bit")})
    scored = evaluate(replace(plan, config=as_merged, weights=UNTRAINED, trained_on=None), Notices())
    assert "answer_tag" in {rollout.ended for rollout in scored.rollouts}


def test_the_estimate_knows_that_a_llama_beside_a_vision_model_shares_no_prefix(tmp_path):
    towers = FAMILIES["Gemma 3, large"].towers["vision_config"] | {"model_type": "siglip_vision_model"}
    llava = replace(FAMILIES["Qwen3"], model_type="llava", text={}, towers={"vision_config": towers})
    training = prepare(llava.save(tmp_path / "model"), tmp_path / "run", SHORT | {"model.precision": "16bit"})
    workload = workload_of(training.plan, 8, [(1, 2)])
    assert workload.shares_prefix is training.backend.shares_prefix is False
    weights = sum(weight.numel() for weight in training.backend.model.parameters() if not weight.requires_grad)
    assert workload.shape.linear_weights + workload.shape.other_weights == weights


@pytest.mark.parametrize("versions", [(1, 2), (2, 1)])
def test_compared_runs_keep_the_prompts_that_they_were_trained_under(saved, tmp_path, monkeypatch, versions):
    """`compare` gives every run the first one's task.reader_version."""
    settings = SHORT | {"train.steps": 1, "train.kl": 0}
    runs = [
        train(small_config(saved("Qwen3.5"), settings | {"task.reader_version": each}), tmp_path / str(each), Notices())
        for each in versions
    ]
    load_prompter, endings = hub.load_prompter, []

    def watched(*arguments):
        prompter = load_prompter(*arguments)
        endings.append(prompter.prompt("a").text.rpartition("assistant\n")[2])
        return prompter

    def in_this_process(_, options, changes, run, quiet):
        scored = evaluate(plan_evaluation(run, overrides=changes), Notices())
        write_rollouts(Path(options["out"], ROLLOUTS), scored.rollouts)
        return scored.result | {"file": None}

    monkeypatch.setattr(hub, "load_prompter", watched)
    monkeypatch.setattr(comparing, "run_for_json", in_this_process)
    comparing.compare(*runs, overrides={"eval.temperature": 0}, quiet=True)
    assert dict(zip(versions, endings, strict=True)) == {1: "<think>\n\n</think>\n\n<think>", 2: "<think>\n"}
