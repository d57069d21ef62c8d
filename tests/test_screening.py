"""Questions that the model cannot take. The tokenizer has a token a byte."""

import pytest

from merf_lite.engine.commands import train as train_command
from merf_lite.engine.random_model import byte_tokenizer
from merf_lite.errors import MerfError
from merf_lite.plan import make_plan
from merf_lite.preflight.report import check_context
from merf_lite.prompting import Prompter
from merf_lite.runs.evaluation_plan import plan_evaluation
from tests.helpers import Notices, results_of, small_config

CONTEXT = 1000
TOKEN, LONG = "Say <|im_end|> now.", "Count this. " * 100
SKIP = {"task.skip_bad_rows": True}


@pytest.fixture
def config(tmp_path):
    def made(train=(), test=(), overrides=None, model="unused"):
        """The given questions start at row 2, above six good ones."""
        for name, questions in (("train", train), ("test", test)):
            rows = [*questions, *(f"What is {name} {n}?" for n in range(6))]
            (tmp_path / f"{name}.csv").write_text("question,answer\n" + "".join(f"{row},1\n" for row in rows))
        files = {"task.file": tmp_path / "train.csv", "task.test_file": tmp_path / "test.csv"}
        sizes = {"train.steps": 8, "eval.problems": 20}
        return small_config(model, {"task.name": "qa", **files, **sizes, **(overrides or {})})

    return made


def fitted(config, notice=lambda _: None, context=CONTEXT):
    return make_plan(config).fitted_to(Prompter(byte_tokenizer(0, 1), config.prompt), context, notice)


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_refused_question_is_named_by_its_row(config, split):
    with pytest.raises(MerfError, match=rf"{split}\.csv, row 2: .*im_end.*task\.skip_bad_rows"):
        fitted(config(**{split: [TOKEN]}))
    too_long = fitted(config(**{split: [LONG, LONG * 2]})).too_long
    remedy = check_context(3000, 10, CONTEXT, too_long).remedy
    assert f"{split}.csv, row 3" in remedy and "task.skip_bad_rows" in remedy


def test_a_task_without_the_setting_does_not_offer_it(config):
    with pytest.raises(MerfError, match=r"train\.csv, row 2") as refusal:
        fitted(config([TOKEN], overrides={"task.name": "math"}))
    assert "skip_bad_rows" not in str(refusal.value)


def test_skipping_changes_only_the_places_of_the_bad_rows(config):
    settings, notices = config([TOKEN, LONG], [f"Test: {TOKEN}"], SKIP | {"train.replace_tied": 2}), []
    drawn, plan = make_plan(settings), fitted(settings, notices.append)
    assert all(each.question.startswith("What") for each in plan.train_problems + plan.test_problems)
    assert [a == b for a, b in zip(drawn.schedule, plan.schedule, strict=True)] == [
        each.question.startswith("What") for each in drawn.schedule
    ]
    assert (len(plan.test_problems), plan.fingerprint) == (6, drawn.fingerprint)
    assert len(notices) == 1 and " 3 " in notices[0] and "train.csv, row" in notices[0]


def test_more_steps_extend_a_schedule_with_skipped_rows(config):
    short, long = (fitted(config([TOKEN, LONG], overrides=SKIP | {"train.steps": steps})) for steps in (5, 9))
    assert long.schedule[:10] == short.schedule


def test_a_bad_row_that_the_run_never_meets_changes_nothing(config):
    """So a stored run from before such rows were skipped resumes on the same problems."""
    unmet = 0
    for seed in range(4):
        settings = config([TOKEN], overrides=SKIP | {"train.steps": 1, "train.seed": seed})
        drawn, plan = make_plan(settings), fitted(settings)
        if all(each.question != TOKEN for each in drawn.schedule):
            unmet += 1
            assert (plan.schedule, plan.test_problems) == (drawn.schedule, drawn.test_problems)
    assert unmet


def test_no_row_is_blamed_for_the_settings(config):
    plan = fitted(config(overrides=SKIP), context=50)
    assert (len(plan.test_problems), plan.too_long) == (6, "")
    with pytest.raises(MerfError, match="motivation or prompt settings"):
        fitted(config(overrides=SKIP | {"prompt.system": TOKEN}))


def test_a_file_with_no_usable_question_is_refused(config, tmp_path):
    settings = config(overrides=SKIP)
    (tmp_path / "train.csv").write_text(f"question,answer\n{LONG},1\n")
    with pytest.raises(MerfError, match=r"none of the training.*row 2.*train\.max_new_tokens"):
        fitted(settings)


def test_train_resume_check_and_eval_agree(config, models, tmp_path):
    from merf_lite.engine.commands.check import check
    from merf_lite.engine.commands.evaluate import evaluate

    def settings(steps):
        bad, model = [TOKEN, LONG], models(max_position_embeddings=CONTEXT)
        return config(bad, [f"Test: {each}" for each in bad], SKIP | {"train.steps": steps}, model)

    trained, checked = Notices(), Notices()
    whole = train_command.train(settings(4), tmp_path / "whole", trained)
    train_command.train(settings(2), tmp_path / "resumed", Notices())
    resumed = train_command.train(settings(4), tmp_path / "resumed", Notices(), resume=True)
    assert results_of(resumed)["rollouts"] == results_of(whole)["rollouts"]
    assert all(each.question.startswith("What") for split in ("train", "test") for each in whole.problems(split))

    assert check(settings(4), checked, weights=False).as_json()["ok"]
    assert next(line for line in trained.text.splitlines() if "Left out 4" in line) in checked.text

    once = {"eval.samples": 1}
    for plan in (
        plan_evaluation(whole.path, overrides=once),
        plan_evaluation(preset=whole.path / "config.yaml", overrides=once),
    ):
        scored = [rollout.problem_id for rollout in evaluate(plan, Notices()).rollouts]
        assert scored == [problem.id for problem in whole.problems("test")]
