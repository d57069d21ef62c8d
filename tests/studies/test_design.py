import pytest

from merf_lite.errors import MerfError
from merf_lite.studies.design import built_in_studies, make_design
from merf_lite.studies.fairness import load_arms, require_comparable
from tests.helpers import ROOT

SMALL = {"eval.problems": 5, "task.train_problems": 20}
STUDY_FILE = """\
preset: base.yaml
set:
  train: {steps: 7}
seeds: 4
baseline: ground-truth
arms:
  none:
  ground-truth:
  hot: {motivation: none, train.temperature: 1.2}
  fading: {train.motivation_fade_steps: 3}
  mine: words.txt
"""


def checked_arms(arms, overrides=None):
    loaded = load_arms(make_design("countdown-tiny", arms, overrides=SMALL | (overrides or {})).arms)
    require_comparable(loaded)
    return loaded


@pytest.fixture
def study_file(tmp_path):
    (tmp_path / "base.yaml").write_text("model: some/model\ntrain: {steps: 100, temperature: 0.9}\n")
    (tmp_path / "words.txt").write_text("Be right.")
    (tmp_path / "study.yaml").write_text(STUDY_FILE)
    return tmp_path / "study.yaml"


def test_the_baseline_is_none_or_else_the_first_arm():
    assert list(make_design("countdown-tiny", "adverse, none").arms) == ["none", "adverse"]
    assert make_design("countdown-tiny", ["placebo", "adverse"]).baseline == "placebo"
    assert make_design("countdown-tiny", baseline="ground-truth").baseline == "ground-truth"


def test_fading_lasts_as_long_as_the_training():
    fading = make_design("countdown-tiny", "none,fading", overrides={"train.steps": "30"}).arms["fading"]
    assert (fading.motivation, fading.train.motivation_fade_steps) == ("ground-truth", 30)


def test_a_study_file_names_overrides_and_its_paths_start_from_its_folder(study_file):
    design = make_design(study_file)
    assert (design.baseline, design.seeds, design.metric) == ("ground-truth", 4, "pass@1")
    assert {config.train.steps for config in design.arms.values()} == {7}
    assert [design.arms[name].train.temperature for name in ("none", "hot")] == [0.9, 1.2]
    assert (design.arms["fading"].motivation, design.arms["fading"].train.motivation_fade_steps) == ("ground-truth", 3)
    assert design.arms["mine"].motivation == str(study_file.with_name("words.txt"))


def test_options_choose_among_a_files_arms_and_yield_to_an_arms_own_settings(study_file):
    design = make_design(study_file, "ground-truth,hot,placebo", 2, {"train.temperature": "0.5"})
    assert [config.train.temperature for config in design.arms.values()] == [0.5, 1.2, 0.5]
    assert design.seeds == 2


def test_a_study_file_reads_the_same_however_it_was_saved(study_file):
    expected = make_design(study_file)
    for encoding in ("utf-8-sig", "utf-16"):
        study_file.write_text(STUDY_FILE, encoding=encoding, newline="\r\n")
        assert make_design(study_file) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": "none"}, "2 to 32 arms"),
        ({"arms": ""}, "2 to 32 arms"),
        ({"arms": "none,none"}, "Two arms are named 'none'"),
        ({"arms": "none,groundtruth"}, "Did you mean 'ground-truth'"),
        ({"arms": {"none": {}, "../up": {}}}, "cannot name an arm"),
        ({"arms": {"none": {}, "=1+1": {}}}, "cannot name an arm"),
        ({"arms": {"none": {}, "a": {"train.seed": 1}}}, "share their seeds"),
        ({"arms": {"none": {}, "a": {"train.temprature": 1}}}, "In the arm 'a'.*train.temperature"),
        ({"arms": {"none": {}, "a": [1]}}, "holds no settings"),
        ({"arms": "none," + "x" * 300}, "There is no arm"),
        ({"seeds": 0}, "1 to 1000"),
        ({"seeds": 10**9}, "1 to 1000"),
        ({"seeds": 2, "overrides": {"train.seed": 2**32 - 1}}, "Lower train.seed"),
        ({"baseline": "placebo"}, "not one of the arms"),
        ({"metric": "pass@8"}, "raise eval.samples"),
        ({"overrides": {"motivation": "adverse"}}, "--arms"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(MerfError, match=message):
        make_design("countdown-tiny", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms: [none, placebo]", "names no preset"),
        ("preset: countdown-tiny\nseed: 3", "Did you mean 'seeds'"),
        ("preset: countdown-tiny\nseeds: [1, 2]", "Give a count"),
        ("preset: countdown-tiny\nset: 3", "holds no settings"),
        ("preset: countdown-tiny\narms: [[none]]", "must be a list"),
        ("preset: countdown-tny", "Did you mean 'countdown-tiny'"),
        ("", "holds no"),
    ],
)
def test_a_mistake_in_a_study_file_is_named(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(MerfError, match=message):
        make_design(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    "twin",
    [
        {"motivation": "none"},
        {"motivation": "none", "train.temperature": "1.0", "train.checkpoint_every": 1},
        {"motivation": "none", "train.motivation_fade_steps": 5},
        {"motivation": "none", "train.motivation_mode": "rescue"},
        {"motivation": "adverse", "train.motivation_share": 0},
    ],
)
def test_arms_that_come_out_identical_are_refused(twin):
    with pytest.raises(MerfError, match="'none' and 'twin'"):
        checked_arms({"none": {}, "twin": twin})


def test_a_template_is_compared_by_what_it_says(tmp_path):
    (tmp_path / "my words.txt").write_text("{{ ground_truth }}")
    with pytest.raises(MerfError, match="'ground-truth' and 'my-words'"):
        checked_arms(["ground-truth", tmp_path / "my words.txt"])


@pytest.mark.parametrize("change", [{"train.steps": 3}, {"eval.temperature": 1}, {"task.max_number": 50}])
def test_arms_share_their_steps_and_their_test(change):
    with pytest.raises(MerfError, match="could not be compared"):
        checked_arms({"none": {}, "other": change})


def test_arms_that_replace_tied_groups_share_neither_problems_nor_budget():
    baseline, other = checked_arms({name: {"train.replace_tied": 2} for name in ("none", "ground-truth")})
    assert (baseline.unshared(baseline), other.unshared(baseline)) == ([], ["data order", "budget"])


def test_what_else_an_arm_does_not_share_is_recorded():
    arms = {"none": {}, "wide": {"lora.rank": 64, "train.group_size": 16}, "full": {"model.precision": "16bit"}}
    baseline, wide, full = checked_arms(arms)
    assert (wide.unshared(baseline), full.unshared(baseline)) == (["initial adapter", "budget"], [])
    assert full.changes(baseline) == {"model.precision": "16bit", "motivation": "ground-truth"}


@pytest.mark.parametrize("name", built_in_studies())
def test_a_built_in_study_gives_a_verdict_against_none(name):
    design = make_design(name)
    assert design.baseline == "none"
    assert design.seeds >= 3


@pytest.mark.parametrize(
    ("change", "is_shared"),
    [
        ({"motivation": "none"}, True),
        ({"warm_start.steps": 0}, False),
        ({"prompt.system": "Think."}, False),
        ({"train.max_new_tokens": 99}, False),
    ],
)
def test_an_arm_with_another_warm_start_is_noted(change, is_shared):
    first, second = checked_arms({"a": {}, "b": change}, {"warm_start.steps": 2, "prompt.prefill": "<think>"})
    assert ("warm start" not in second.unshared(first)) == is_shared


def test_an_arms_mode_comes_from_its_name_or_from_set_and_not_from_the_preset():
    def modes(arms, overrides=None):
        design = make_design(ROOT / "examples/booking/study.yaml", arms, overrides=overrides)
        return [config.train.motivation_mode for config in design.arms.values()]

    assert modes("ground-truth,guided,rescue") == ["prompt", "guide", "rescue"]
    assert modes("placebo,ground-truth", {"train.motivation_mode": "guide"}) == ["guide", "guide"]


def test_an_arm_of_ones_own_that_is_named_guided_keeps_its_meaning():
    arms = make_design("countdown-tiny", {"none": {}, "guided": {"train.temperature": 1.2}}).arms
    assert arms["guided"].train.motivation_mode == "prompt"


def test_guidance_tells_arms_apart_only_where_it_is_used():
    checked_arms({"guided": {}, "less": {"train.motivation_mode": "guide", "guidance.share": 0.25}})
    with pytest.raises(MerfError, match="identical"):
        checked_arms({"ground-truth": {}, "less": {"guidance.share": 0.25}})
