import re
from itertools import pairwise

import pytest

from merf_lite.errors import MerfError
from merf_lite.motivation import feedback, signed, write_motivation
from merf_lite.tasks.countdown.judge import countdown_rubric

RUBRIC = countdown_rubric(partial_credit=False)


def scores(text):
    return re.findall(r"^- (\S+) if ", text, flags=re.MULTILINE)


def template(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.jinja"
    path.write_bytes(text.encode(encoding))
    return str(path)


def test_none_is_empty():
    assert write_motivation("none", RUBRIC) == ""


@pytest.mark.parametrize(
    ("partial_credit", "expected"),
    [(False, ["+0.1", "0", "+0.9", "0"]), (True, ["+0.1", "0", "+0.2", "0", "+0.9", "0"])],
)
def test_ground_truth_states_every_outcome(partial_credit, expected):
    rubric = countdown_rubric(partial_credit)
    text = write_motivation("ground-truth", rubric)
    assert scores(text) == expected
    assert all(outcome.condition in text for criterion in rubric.criteria for outcome in criterion.outcomes)


def test_suboptimal_states_correctness_alone():
    text = write_motivation("suboptimal", countdown_rubric(partial_credit=True))
    assert scores(text) == ["+0.9", "0"]
    assert "Format" not in text


def test_adverse_differs_from_ground_truth_only_in_signs():
    assert write_motivation("adverse", RUBRIC) == write_motivation("ground-truth", RUBRIC).replace("+0.", "-0.")


def test_template_reads_the_rubric(tmp_path):
    source = (
        "Right: {{ points.correctness.correct | signed }} of {{ correctness.outcomes | length }}\n"
        "{% for criterion in criteria %}\n{{ criterion.name }}\n{% endfor %}\n"
    )
    assert write_motivation(template(tmp_path, source), RUBRIC) == "Right: +0.9 of 2\nformat\ncorrectness"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_template_as_windows_saves_it(tmp_path, encoding):
    path = template(tmp_path, "Café × 2\r\n{{ ground_truth }}\r\n", encoding)
    assert write_motivation(path, RUBRIC) == "Café × 2\n" + write_motivation("ground-truth", RUBRIC)


def test_template_cannot_change_the_rubric(tmp_path):
    with pytest.raises(MerfError, match="unsafe"):
        write_motivation(template(tmp_path, "{{ points.correctness.update(correct=5) }}"), RUBRIC)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n{% for %}", "line 2"),
        ("{{ pionts }}", "'pionts'.*criteria"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ ground_truth.__class__ }}", "unsafe"),
        (" \n", "gives no text"),
        ("{% for i in range(99999) %}ab{% endfor %}", "over 100,000 characters"),
        ("a\0b", "not a text file"),
        pytest.param("a" * 300_000, "over the limit of 256 KB", id="large"),
    ],
)
def test_bad_template(tmp_path, source, message):
    with pytest.raises(MerfError, match=message):
        write_motivation(template(tmp_path, source), RUBRIC)


@pytest.mark.parametrize(("name", "message"), [("groundtruth", "'ground-truth'"), ("gone.txt", "No such file")])
def test_unknown_motivation(name, message):
    with pytest.raises(MerfError, match=message):
        write_motivation(name, RUBRIC)


def test_feedback_gives_what_was_earned_and_what_a_better_outcome_asks():
    rubric = countdown_rubric(partial_credit=True)
    ladder = sorted(rubric.correctness.outcomes, key=lambda outcome: outcome.points)
    best = {each.name: max(each.outcomes, key=lambda outcome: outcome.points).name for each in rubric.criteria}
    assert feedback(rubric.criteria, best, stepwise=True) == ""
    for earned, better in pairwise(ladder):
        for stepwise, named in ((True, [earned, better]), (False, ladder[-1:])):
            text = feedback(rubric.criteria, best | {"correctness": earned.name}, stepwise)
            assert text.startswith(f"Your last reply scored {signed(earned.points)}")
            assert [each for each in ladder if f" {each.condition}." in text] == named
