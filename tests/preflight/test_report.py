import json
from dataclasses import replace

import pytest

from merf_lite.errors import MerfError
from merf_lite.plan import make_plan
from merf_lite.preflight.findings import refuse_errors
from merf_lite.preflight.report import check_context, check_overlap, check_plan
from merf_lite.tasks import Problem
from tests.helpers import small_config
from tests.preflight.machines import cpu


@pytest.mark.parametrize(
    ("prompt", "context", "level", "remedy"),
    [(90, 100, "ok", ""), (90, None, "ok", ""), (91, 100, "error", "to 9 or less"), (100, 100, "error", "Shorten")],
)
def test_the_longest_prompt_must_leave_room_for_a_whole_completion(prompt, context, level, remedy):
    finding = check_context(prompt, 10, context)
    assert (finding.level, remedy in finding.remedy) == (level, True)


@pytest.mark.parametrize(
    ("identifier", "question", "level"),
    [("b", "What is 2 + 3?", "ok"), ("b", " what is 1  +\n1? ", "warning"), ("a", "What is 1 + 1?", "error")],
)
def test_overlap(identifier, question, level):
    train = Problem("a", "What is 1 + 1?", "2", "", {})
    assert check_overlap([train], [replace(train, id=identifier, question=question)]).level == level


def test_only_errors_are_refused():
    plan = make_plan(small_config("unused"))
    report = check_plan(plan, cpu(8), None, 50, 100)
    assert [finding.name for finding in report.findings if finding.level != "ok"] == ["memory"]
    assert json.loads(json.dumps(report.as_json()))["ok"] is True
    refuse_errors(report.findings)

    report = check_plan(replace(plan, test_problems=plan.schedule), cpu(8), None, 95, 100)
    assert report.as_json()["ok"] is False
    with pytest.raises(MerfError, match=r"never cut.*also training problems"):
        refuse_errors(report.findings)


@pytest.mark.parametrize(("rate", "warnings"), [(5e-7, 1), (1e-6, 1), (5e-6, 0)])
def test_a_rate_for_full_fine_tuning_is_pointed_out(rate, warnings):
    report = check_plan(make_plan(small_config("unused", {"train.learning_rate": rate})), cpu(8), None, 50, 100)
    found = [finding for finding in report.findings if finding.name == "learning_rate"]
    assert [(each.level, "train.learning_rate=2e-5" in each.remedy) for each in found] == [("warning", True)] * warnings
