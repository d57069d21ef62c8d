"""A shop's house format for an apology: open with "Ahoy", say "sorry about", and name the item."""

import re
from collections.abc import Iterator
from itertools import cycle

from merf_lite import Criterion, Outcome, Problem, Rubric

ITEMS = """
bag basket bed bell belt bench bike blanket boat book bottle bowl box brush bucket cable camera candle carpet chair
clock coat computer cup curtain desk door dress drill drum fan fork guitar hammer hat helmet jacket kettle kite knife
ladder lamp laptop lock map mirror mug necklace oven pan pen phone piano pillow plate printer pump radio ring rope rug
scarf shelf shirt spoon stove table tablet tent towel toy tray umbrella vase violin wallet watch wheel whistle window
"""
REQUESTS = ["Apologize for the broken {}.", "Write an apology for the broken {}.", "Answer about the broken {}."]
_REPLY = '"Ahoy, sorry about the broken {}."'

rubric = Rubric(
    (
        Criterion(
            "correctness",
            (
                Outcome("all", 1, 'you name the item as in "Ahoy, sorry about the broken ..."', _REPLY.format("sofa")),
                Outcome("two", 0.6, "you miss the greeting, the apology or the item", '"Ahoy, sorry about that."'),
                Outcome("one", 0.3, "you miss two of them", '"Ahoy!"'),
                Outcome("none", 0, "you miss all three", '"Hello!"'),
            ),
        ),
    )
)
EXAMPLE = {"question": "Apologize for the broken sofa.", "answer": _REPLY.format("sofa"), "item": "sofa"}


def problems() -> Iterator[dict[str, str]]:
    for item, request in zip(ITEMS.split(), cycle(REQUESTS)):
        yield {"question": request.format(item), "answer": _REPLY.format(item), "item": item}


def reference(problem: Problem) -> str:
    return problem.answer


def judge(problem: Problem, completion: str) -> str:
    item, words = problem.data["item"], re.findall(r"\w+", completion.lower())
    # A list of all items names none.
    names_item = set(words) & {item, *ITEMS.split()} == {item}
    return ["none", "one", "two", "all"][(words[:1] == ["ahoy"]) + ("sorry about" in " ".join(words)) + names_item]
