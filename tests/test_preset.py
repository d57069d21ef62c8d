import re

import pytest

from merf_lite.errors import MerfError
from merf_lite.preset import list_presets, load_config, parse_overrides, task_settings, to_yaml
from tests.helpers import DATA

CLEAN = """model:
  name: café/model
motivation: none
train:
  steps: 10
  learning_rate: 0.000005
engine:
  vllm: false
"""


def from_text(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text.encode(encoding))
    return load_config(path)


def with_set(*assignments):
    return load_config("countdown-tiny", overrides=parse_overrides(assignments))


@pytest.mark.parametrize("preset", list_presets(), ids=lambda preset: preset.name)
def test_built_in_presets_say_what_to_expect_and_survive_storing(preset, tmp_path):
    assert re.findall(r"^(Hardware|Time|Result):", preset.about, flags=re.MULTILINE) == ["Hardware", "Time", "Result"]
    config = load_config(preset.name)
    assert config.model.precision == "nf4"
    assert from_text(tmp_path, to_yaml(config)) == config


def test_the_stated_overrides_for_a_small_card_are_valid():
    about = next(preset.about for preset in list_presets() if preset.name == "countdown-1.5b")
    config = load_config("countdown-1.5b", overrides=parse_overrides(re.findall(r"--set (\S+)", about)))
    assert not config.engine.vllm


def test_a_stored_preset_of_the_first_format_loads():
    config = load_config(DATA / "run-v1" / "config.yaml")
    assert (config.train.steps, config.task.numbers) == (2, (2,))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        ("```yaml\n" + CLEAN.replace(" ", "\u00a0") + "```", "utf-8"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("0.000005", "5e-6").replace("false", "off").replace("10", "010"), "utf-8"),
        (f"---\n# notes\n{CLEAN}eval:\ntask: countdown\n", "utf-8"),
        ("model: café/model\nmotivation: none\ntrain.steps: 10\ntrain.learning_rate: 5e-6\nengine.vllm: no", "utf-8"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text, encoding):
    config = from_text(tmp_path, text, encoding)
    assert config == from_text(tmp_path, CLEAN)
    assert (config.train.steps, config.train.learning_rate, config.engine.vllm) == (10, 5e-6, False)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2003", "\u3000", " \u00a0", " \u200b"])
@pytest.mark.parametrize(
    "text",
    [
        "model:\n  name:~a/b\ntask:\n  numbers: [2, 3]",
        "model:~a/b~\ntask.numbers:~[2,~3]~",
        "model:~\n~~name: a/b~~#~a comment\n~\ntask:\n~numbers:\n~-~2\n~-~3\n",
        "model:\n  name~:~'a/b'~\ntask: {numbers:~[2,~3]}",
    ],
)
def test_a_pasted_space_between_keys_and_values_is_a_space(tmp_path, text, space):
    config = from_text(tmp_path, text.replace("~", space))
    assert (config.model.name, config.task.numbers) == ("a/b", (2, 3))


@pytest.mark.parametrize("system", ["Réponse\u00a0:\u00a0oui", "n°\u00a0#1", "a:\u00a0b\n\u00a0c", "你好\u3000世界"])
def test_a_special_space_inside_a_value_stays(tmp_path, system):
    config = with_set(f"prompt.system={system}", "model.name=\u00a0a/b\u00a0")
    assert (config.prompt.system, config.model.name) == (system, "a/b")
    assert from_text(tmp_path, to_yaml(config)) == config


def test_set_reads_a_value_by_its_key():
    config = with_set("prompt.system=[x] a: b # c=d", "prompt.prefill=", "model.name=007", "train.kl=1e-2")
    assert (config.prompt.system, config.prompt.prefill) == ("[x] a: b # c=d", "")
    assert (config.model.name, config.train.kl) == ("007", 0.01)
    assert with_set("task.numbers=3,4") == with_set("task.numbers=[3, 4]")


def test_motivation_flag_wins():
    assert load_config("countdown-tiny", "adverse", {"motivation": "none"}).motivation == "adverse"


def test_a_template_is_found_beside_its_preset_or_in_the_working_folder(tmp_path, monkeypatch):
    assert from_text(tmp_path, "model: m\nmotivation: a.txt").motivation == str(tmp_path / "a.txt")
    monkeypatch.chdir(DATA)
    assert load_config(tmp_path / "mine.yaml", "b.txt").motivation == str(DATA / "b.txt")


def test_data_and_task_files_are_found_beside_their_preset_or_in_the_working_folder(tmp_path, monkeypatch):
    config = from_text(
        tmp_path, "model: m\ntask:\n  name: t.yaml\n  file: data/a.csv\n  test_file: owner/name:all:test"
    )
    assert (config.task.name, config.task.file) == (str(tmp_path / "t.yaml"), str(tmp_path / "data/a.csv"))
    assert config.task.test_file == "owner/name:all:test"
    assert from_text(tmp_path, to_yaml(config)) == config
    monkeypatch.chdir(DATA)
    assert load_config(tmp_path / "mine.yaml", overrides={"task.file": "b.csv"}).task.file == str(DATA / "b.csv")
    assert task_settings("qa", {"task.file": "run-v1/evals"}).file == str(DATA / "run-v1/evals")


def test_another_task_leaves_the_preset_s_task_settings_behind():
    assert with_set("task.name=qa", "task.check=math").task == task_settings("qa", {"task.check": "math"})
    assert with_set("task.name=countdown").task.numbers == (2,)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.stpes=3", "Did you mean 'train.steps'"),
        ("trian.steps=3", "Did you mean 'train.steps'"),
        ("learning_rate=1", "Did you mean 'warm_start.learning_rate' or 'train.learning_rate'"),
        ("lora.zzzzzzzz=1", "Choose from: lora.rank, lora.alpha"),
        ("train=3", "is a section"),
        ("train.steps", "KEY=VALUE"),
        ("train.steps=0", "train.steps .*'0'.* 1"),
        ("train.steps=2.5", "valid integer"),
        ("train.steps=true", "valid integer"),
        ("train.steps=1000000000", "over 10,000,000"),
        ("train.group_size=1", "greater than or equal to 2"),
        ("train.learning_rate=nan", "finite"),
        ("train.temperature=0", "greater than or equal to 0.01"),
        ("train.seed=4294967296", "less than"),
        ("train.loss=drgrpo", "Did you mean 'dr_grpo'"),
        ("task.name=countdwn", "Did you mean 'countdown'"),
        ("task.name=mine.csv", "choose the task qa"),
        ("task.tolerance=1", "is a setting of qa, not of countdown"),
        ("task.min_number=500", "above task.max_number"),
        ("task.numbers=[3", "not valid YAML"),
        ("eval.samples=4", "Set eval.temperature above 0"),
        ("prompt.stop_at_answer=perhaps", "auto, true, false"),
        ("prompt.examples=[{question: a}]", "prompt.examples.0.reply is missing"),
    ],
)
def test_bad_override(assignment, message):
    with pytest.raises(MerfError, match=message):
        with_set(assignment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no `key: value` settings"),
        ("train:\n  steps: 1", "model.name is missing"),
        ("model:\n\tname: m", "line 2.*not tabs"),
        ("model: m\ntrain:\n  steps: 1\n  steps: 2", "line 4: 'steps' is given twice"),
        ("model: m\ntrain.steps: 1\ntrain:\n  steps: 2", "train.steps is given twice"),
        ("model: m\nprompt:\n  prefill:", "prompt.prefill has no value"),
        ('model: "C:\\models"', "Windows path in single quotes"),
        ("model: !!python/name:print", "not valid YAML"),
        pytest.param("[" * 5000, "not valid YAML", id="deep"),
    ],
)
def test_bad_file(tmp_path, text, message):
    with pytest.raises(MerfError, match=message):
        from_text(tmp_path, text)
