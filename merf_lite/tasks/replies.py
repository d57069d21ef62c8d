"""Reads warm_start.file: questions with their worked replies, as two columns or as chats."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from merf_lite.tasks.readers import Row, as_text, column_key, read_rows
from merf_lite.tasks.readers.text import Notice
from merf_lite.tasks.verl import structured

_QUESTIONS = ("question", "prompt", "problem", "instruction", "quiz", "query", "input")
_REPLIES = ("reply", "completion", "response", "output", "solution")
_CHATS = ("messages", "conversations", "conversation")
# OpenAI's names, and ShareGPT's.
_ROLES = {"system": "system", "user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}


class Exchange(NamedTuple):
    question: str
    reply: str
    # The question and the row's other columns, which may hold what a judge needs.
    row: Row


def read_exchanges(source: str, notice: Notice) -> Iterator[Exchange]:
    has_system = False
    for row in read_rows(source, (*_QUESTIONS, *_REPLIES, *_CHATS), notice=notice):
        columns = _columns(row)
        turns = [turn for name, role in columns.items() for turn in _turns(row, row.find(name), role)]
        has_system |= any(role == "system" for role, _ in turns)
        spoken = [(role, text) for role, text in turns if role != "system"]
        if [role for role, text in spoken if text] != ["user", "assistant"] or len(spoken) > 2:
            found = ", ".join(role + " (empty)" * (not text) for role, text in spoken) or "none"
            raise row.error(f"its turns are: {found}. Give one question and then one reply, neither of them empty.")
        (_, question), (_, reply) = spoken
        if "instruction" in columns and row.text("input"):
            question += f"\n\n{row.text('input')}"
        # task.question_column may name the question's own column.
        cells = {
            name: question if column_key(name) in columns else value
            for name, value in row.as_written().items()
            if columns.get(column_key(name)) != "assistant" and column_key(name) not in ("question", *_CHATS)
        }
        yield Exchange(question, reply, Row({"question": question, **cells}, row.source, row.number, row.unit))
    if has_system:
        notice(f"{source}: its system messages are not used. The warm start has GRPO's prompt: set prompt.system.")


def reply_text(row: Row, value: Any) -> str:
    """A cell that holds a reply, as text or as one assistant message."""
    turns = _turns(row, value, "assistant")
    if [role for role, _ in turns] != ["assistant"]:
        raise row.error(f"its reply has {len(turns)} messages. Give it as text, or as one assistant message.")
    return turns[0][1]


def _columns(row: Row) -> dict[str, str]:
    """The columns to read, each with the role of the text in it."""
    if chat := next(filter(row.has, _CHATS), None):
        return {chat: "user"}
    question, reply = (next(filter(row.has, names), None) for names in (_QUESTIONS, _REPLIES))
    if question and reply:
        return {question: "user", reply: "assistant"}
    raise row.error(
        f"its columns are {', '.join(name[:40] for name in list(row)[:30])}. "
        "A warm start needs `question` and `reply`, or chats in `messages`. Rename the columns."
    )


def _turns(row: Row, value: Any, role: str) -> list[tuple[str, str]]:
    # A spreadsheet holds a chat as text.
    if isinstance(value, str) and value.lstrip().startswith("[") and _is_chat(parsed := structured(value)):
        value = parsed
    if not isinstance(value, list | dict):
        return [(role, as_text(value))]
    if not _is_chat(value):
        raise row.error("it has a list or a dict that is no chat. Give text, or messages with `role` and `content`.")
    turns = []
    for message in value:
        speaker = as_text(message.get("role") or message.get("from")).lower()
        text = message.get("content", message.get("value"))
        if speaker not in _ROLES:
            raise row.error(f"a message has the role '{speaker[:40]}'. Give each one of: {', '.join(_ROLES)}.")
        if isinstance(text, list | dict):
            raise row.error(f"its {speaker} message is in several parts. Give its content as plain text.")
        turns.append((_ROLES[speaker], as_text(text)))
    return turns


def _is_chat(value: Any) -> bool:
    return bool(value) and all(isinstance(each, dict) and each.keys() & {"role", "from"} for each in value)
