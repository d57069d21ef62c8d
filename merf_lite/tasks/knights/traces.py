"""Writes out a search for a puzzle's solution, for a warm start to imitate.

It gives people roles one at a time, knight first, and goes back when a statement contradicts its speaker's role.
A line is one attempt: `Ann knight, Bo knave: Ann says true and false, so false. No.`
"""

import re
from collections.abc import Iterator, Sequence

from merf_lite.completion import tagged
from merf_lite.tasks.knights.puzzles import Statement
from merf_lite.tasks.knights.roles import write_roles

MAX_PEOPLE = 8

# By each person's place: True for a knight.
Roles = dict[int, bool]

_JOINTS = {"and": "and", "or": "or", "then": "if", "if and only if": "iff"}
_READINGS = {
    "plain": "{}",
    "not": "not {}",
    "and": "{} and {}",
    "or": "{} or {}",
    "if": "if {} then {}",
    "iff": "{} iff {}",
}


def search_trace(question: str, names: Sequence[str]) -> str | None:
    """A whole reply, or None if the puzzle is not worded in a known way."""
    statements = read_statements(question, names)
    if len(statements) != len(names) or len(names) > MAX_PEOPLE:
        return None
    # A statement is decided soon if the people in it come soon after its speaker.
    order = list(dict.fromkeys(each for speaker in range(len(names)) for each in _involved(speaker, statements)))
    lines = []
    for roles, contradicted in _attempts({}, order, statements):
        tried = ", ".join(f"{names[person]} {'knight' if role else 'knave'}" for person, role in roles.items())
        checked = contradicted[:1] or range(len(names))
        checks = " ".join(f"{names[speaker]} says {_reading(statements[speaker], roles)}." for speaker in checked)
        lines.append(f"{tried}: {checks} {'No' if contradicted else 'Yes'}.")
        if not contradicted:
            return tagged(write_roles(names, [roles[person] for person in range(len(names))]), "\n".join(lines))
    return None


def read_statements(question: str, names: Sequence[str]) -> list[Statement]:
    """In generated and published puzzles alike, people speak in the order of their names."""
    claim = rf"\b({'|'.join(map(re.escape, names))}) is (not )?a (knight|knave)"
    statements = []
    for found in re.finditer(rf"{claim}(?:,? ({'|'.join(_JOINTS)}) {claim})?", question):
        name, negation, role, joint, other, _, other_role = found.groups()
        claims = [(name, role), (other, other_role)] if joint else [(name, role)]
        form = _JOINTS[joint] if joint else "not" if negation else "plain"
        statements.append(Statement(form, tuple((names.index(who), what == "knight") for who, what in claims)))
    return statements


def _attempts(roles: Roles, order: list[int], statements: list[Statement]) -> Iterator[tuple[Roles, list[int]]]:
    """Each dead end with the speakers that it contradicts, and each solution with none."""
    decided = [speaker for speaker in range(len(order)) if roles.keys() >= set(_involved(speaker, statements))]
    contradicted = [speaker for speaker in decided if _holds(statements[speaker], roles) != roles[speaker]]
    if contradicted or len(roles) == len(order):
        yield roles, contradicted
        return
    for role in (True, False):
        yield from _attempts(roles | {order[len(roles)]: role}, order, statements)


def _involved(speaker: int, statements: list[Statement]) -> list[int]:
    return [speaker, *(person for person, _ in statements[speaker].claims)]


def _holds(statement: Statement, roles: Roles) -> bool:
    truths = [roles[person] == role for person, role in statement.claims]
    a, b = truths[0], truths[-1]
    return {"plain": a, "not": not a, "and": a and b, "or": a or b, "if": not a or b, "iff": a == b}[statement.form]


def _reading(statement: Statement, roles: Roles) -> str:
    parts = _READINGS[statement.form].format(*(roles[person] == role for person, role in statement.claims))
    return (parts if statement.form == "plain" else f"{parts}, so {_holds(statement, roles)}").lower()
