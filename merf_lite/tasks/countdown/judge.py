"""Countdown's rubric, with TinyZero's totals of 1, 0.1 and 0, and its judge."""

from merf_lite.completion import last_answer
from merf_lite.rubric import CORRECTNESS, Criterion, Outcome, Rubric, Verdict
from merf_lite.tasks.countdown.expression import OPERATIONS, Unreadable, evaluate, parse
from merf_lite.tasks.countdown.problems import make_problem
from merf_lite.tasks.task import Problem

WITNESS_PROBLEM = make_problem([7, 9, 20], 43, "7 * 9 - 20")
_RIGHT = "<think>7 * 9 is 63, which is 20 too many.</think>\n<answer>7 * 9 - 20</answer>"
_WRONG_VALUE = "<think>Add them.</think>\n<answer>7 + 9 + 20</answer>"
_WRONG_NUMBERS = "<think>Repeat the target.</think>\n<answer>43</answer>"
_NO_BLOCK = "<think>7 * 9 is 63.</think>\nIt is 7 * 9 - 20."

_FORMAT = Criterion(
    "format",
    (
        Outcome("answer_block", 0.1, "your reply has an <answer> </answer> block (the last one counts)", _WRONG_VALUE),
        Outcome("no_answer_block", 0.0, "it has none", _NO_BLOCK),
    ),
)
_NUMBERS = Criterion(
    "numbers",
    (
        Outcome("given_numbers", 0.2, "your expression uses exactly the given numbers", _WRONG_VALUE),
        Outcome("other_numbers", 0.0, "it does not", _WRONG_NUMBERS),
    ),
)
_CORRECTNESS = Criterion(
    CORRECTNESS,
    (
        Outcome("correct", 0.9, "your expression uses each number exactly once and equals the target", _RIGHT),
        Outcome("wrong", 0.0, "it does not", _WRONG_VALUE),
    ),
)


def countdown_rubric(partial_credit: bool) -> Rubric:
    return Rubric((_FORMAT, _NUMBERS, _CORRECTNESS) if partial_credit else (_FORMAT, _CORRECTNESS))


def judge(problem: Problem, completion: str, partial_credit: bool) -> Verdict:
    answer = last_answer(completion)
    if answer is None:
        uses_numbers, correct, reason = False, False, "there is no closed answer block"
        findings = {"format": ("no_answer_block", reason)}
    else:
        uses_numbers, correct, reason = _check(answer, problem.data["nums"], problem.data["target"])
        findings = {"format": ("answer_block", "there is an answer block")}
    if partial_credit:
        findings["numbers"] = (
            ("given_numbers", "it uses each given number once") if uses_numbers else ("other_numbers", reason)
        )
    findings[CORRECTNESS] = ("correct" if correct else "wrong", reason)
    return Verdict(
        outcomes={criterion: outcome for criterion, (outcome, _) in findings.items()},
        reasons={criterion: why for criterion, (_, why) in findings.items()},
        answer=answer,
    )


def _check(answer: str, numbers: list[int], target: int) -> tuple[bool, bool, str]:
    """Whether the answer uses exactly the given numbers, whether it is correct, and why."""
    try:
        postfix, stated = parse(answer)
    except Unreadable as error:
        return False, False, str(error)
    # The numbers come first: once they match, the arithmetic is known to be small.
    if sorted(token for token in postfix if token not in OPERATIONS) != sorted(map(str, numbers)):
        return False, False, f"it does not use each of {', '.join(map(str, numbers))} exactly once"
    try:
        value = evaluate(postfix)
    except ZeroDivisionError:
        return True, False, "it divides by zero"
    if value != target:
        return True, False, f"it equals {value}, not {target}"
    if stated not in (None, str(target)):
        return True, False, f"it states a result other than {target}"
    return True, True, f"it equals {target}"
