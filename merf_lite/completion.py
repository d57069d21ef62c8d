"""The tags that structure a completion."""

THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"
ANSWER_OPEN = "<answer>"
ANSWER_CLOSE = "</answer>"
_TAGS = (THINK_OPEN, THINK_CLOSE, ANSWER_OPEN, ANSWER_CLOSE)
_TAIL = 10_000
# In characters other than spaces.
_LEAST_REASONING = 5


def tagged(answer: str, reasoning: str = "Working.") -> str:
    """A completion in the format that the system prompt asks for."""
    return f"{THINK_OPEN}{reasoning}{THINK_CLOSE}\n{ANSWER_OPEN}{answer}{ANSWER_CLOSE}"


def last_answer(completion: str) -> str | None:
    """The text of the last closed answer block, or None if there is none."""
    start = completion.rfind(ANSWER_OPEN, 0, max(completion.rfind(ANSWER_CLOSE), 0))
    if start < 0:
        return None
    start += len(ANSWER_OPEN)
    return completion[start : completion.index(ANSWER_CLOSE, start)].strip()


def strict_answer(completion: str) -> tuple[str | None, str]:
    """The answer, if there is exactly one think block and then exactly one answer block, and the reason either way."""
    for tag in _TAGS:
        if (count := completion.count(tag)) != 1:
            return None, f"{tag} occurs {count} times" if count else f"there is no {tag}"
    positions = [completion.index(tag) for tag in _TAGS]
    if positions != sorted(positions):
        return None, "the tags are out of order"
    answer = completion[positions[2] + len(ANSWER_OPEN) : positions[3]].strip()
    return answer, "there is one think block and then one answer block"


def has_empty_reasoning(completion: str) -> bool:
    """Whether it closes a think block that holds next to nothing."""
    reasoning, is_closed, _ = completion.partition(THINK_CLOSE)
    return bool(is_closed) and len("".join(reasoning.rpartition(THINK_OPEN)[2].split())) < _LEAST_REASONING


def loose_answer(completion: str) -> str:
    """Where the answer stands if the format is forgiven: in an answer block, else after the thinking, else anywhere."""
    if answer := last_answer(completion):
        return answer
    text = completion.rpartition(ANSWER_OPEN)[2]
    text = text.rpartition(THINK_CLOSE)[2].strip() or text
    for tag in _TAGS:
        text = text.replace(tag, "\n")
    return text.strip()


def last_lines(text: str, count: int = 1) -> str:
    return "\n".join([line for line in text[-_TAIL:].splitlines() if line.strip()][-count:])
