"""The example tasks: their judges, and that no fixed reply solves them."""

import pytest

from merf_lite.plan import make_plan
from merf_lite.preset import load_config
from merf_lite.studies.design import make_design
from tests.helpers import ROOT


def plan_of(name):
    return make_plan(load_config(ROOT / "examples" / name / "preset.yaml"))


@pytest.mark.parametrize("name", ["greeting", "apology", "booking"])
def test_a_test_problem_is_solved_by_its_own_answer_and_no_other(name):
    plan = plan_of(name)
    answers = [problem.answer for problem in plan.pool + plan.test_problems]
    for problem in plan.test_problems:
        solving = [each for each in answers if plan.task.rubric.score(plan.task.judge(problem, each)).solved]
        assert solving == [problem.answer]
        assert not plan.task.rubric.score(plan.task.judge(problem, " ".join(answers))).solved
    assert {"none", "ground-truth", "guided", "rescue"} <= set(
        make_design(ROOT / "examples" / name / "study.yaml").arms
    )
