"""A task for merf-lite: sort a few numbers. The reward and the motivation both come from its rubric."""

import random
import re
from collections.abc import Iterator

from merf_lite import Criterion, Outcome, Problem, Rubric, last_answer

# An outcome has a name, its points, the words that follow "if" in the motivation, and optionally an example reply.
# A reply counts as solved when it earns the top points of the criterion "correctness".
rubric = Rubric(
    (
        Criterion(
            "format",
            (
                Outcome("tagged", 0.1, "your reply has an <answer> </answer> block", "<answer>3</answer>"),
                Outcome("untagged", 0, "it has none", "3, 5, 8"),
            ),
        ),
        Criterion(
            "correctness",
            (
                Outcome("sorted", 0.9, "your answer is the given numbers in rising order", "<answer>3, 5, 8</answer>"),
                Outcome("unsorted", 0.2, "it is the given numbers in another order", "<answer>8, 5, 3</answer>"),
                Outcome("wrong", 0, "it is anything else", "<answer>3, 5</answer>"),
            ),
        ),
    )
)
# A sample row. Each outcome's example reply is scored against it when the task loads.
EXAMPLE = {"question": "Sort these numbers in rising order: 8, 3, 5", "answer": "3, 5, 8"}


def problems() -> Iterator[dict[str, str]]:
    """Must give the same problems each time, so seed any randomness. To read a file instead, set DATA = "my.csv"."""
    rng = random.Random(0)
    for _ in range(1000):
        numbers = rng.sample(range(1, 100), rng.randint(3, 5))
        if numbers != sorted(numbers):
            yield {
                "question": f"Sort these numbers in rising order: {', '.join(map(str, numbers))}",
                "answer": ", ".join(map(str, sorted(numbers))),
                "slice": f"{len(numbers)} numbers",
            }


def worked_reply(problem: Problem) -> str:
    """Optional: a reply for a warm start (warm_start.steps) to imitate."""
    steps = " ".join(f"The smallest left is {number}." for number in problem.answer.split(", "))
    return f"<think>{steps}</think>\n<answer>{problem.answer}</answer>"


def judge(problem: Problem, completion: str) -> dict[str, str]:
    """Returns an outcome's name for each criterion. A completion can be any text at all: never evaluate it."""
    answer = last_answer(completion)
    given, right = re.findall(r"[^,\s\[\]]+", answer or ""), problem.answer.split(", ")
    if given == right:
        correctness = "sorted"
    elif sorted(given) == sorted(right):
        correctness = "unsorted"
    else:
        correctness = "wrong"
    return {"format": "untagged" if answer is None else "tagged", "correctness": correctness}
