"""Parses a free-form answer into who is a knight and who is a knave.

The answer becomes a string with one letter a word, and a small grammar finds the claims in that.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

# Apart from blank space. More than this is no list of a few people.
MAX_CHARACTERS = 10_000

# Besides these, N is a name, a line break is itself, and w is any other word.
_LETTERS = {
    "r": "knight knave",
    "R": "knights knaves",
    # What may stand between a name and its role.
    "=": "is are was were be must has have to a an the both all also only too each as s role identity indeed "
    "therefore thus then definitely actually really clearly certainly : = ( ) [ ] | - – — → ⇒ >",
    "&": "and , &",
    ".": ". ; !",
    "1": "one 1 0 zero no",
    # A word of doubt invalidates an answer anywhere, an alternative anywhere after the title,
    # and a negation beside a name or role.
    "~": "maybe perhaps possibly probably likely unlikely might may could unsure uncertain unclear undetermined guess",
    "?": "or either alternatively versa ? /",
    "!": "not t never neither nor non cannot if unless whether except false wrong incorrect ¬ ≠ ~",
}
_LETTER_OF = {word: letter for letter, words in _LETTERS.items() for word in words.split()} | {"\n": "\n"}
_MARKUP = re.compile(r"\\(?:text\w*|math\w+|boxed|quad|(?:begin|end)\{\w+\*?\}|[()\[\],; ])|</?\w+>|[*_`$\"“”{}#]")
_NEW_ITEM = re.compile(r"\\\\|\\item|\\n(?!o)|<br ?/?>|</li>|\(\d+\)|\b\d+[.)]|^ *[-+•] ", re.MULTILINE)
_ARTICLE = re.compile(r"\b(is|be) a(?= +kn)")
_WORD = r"\w+|\n|[^\w\s'\u2018\u2019]"

# `Ann and Bo are knights`. Past a comma or a line's end, a role that heads a list of its own is not theirs.
_NAMES_FIRST = r"N(?:&*+N)*+(?:=*+[rR]|[=&\n]*+[rR](?!=++\n*+N))?"
# `Knights: Ann, Bo`, as far as a name that starts a claim of its own.
_OWN_CLAIM = r"(?:=*+r|(?:&*+N){0,30}+=*+R)(?!=++N)"
_ROLE_FIRST = rf"[rR][=\n]*+N(?!{_OWN_CLAIM})(?:[&\n]*+N(?!{_OWN_CLAIM}))*+"
_CLAIM_OR_ROLE = re.compile(f"{_NAMES_FIRST}|{_ROLE_FIRST}|[rR]")
_ROLE = re.compile("[rR]")
_NAME_BESIDE_ROLE = re.compile("N=*+[rR]|[rR]=*+N")
# A whole sentence of a subject and a role.
_STRAY_CLAIM = re.compile(r"(?:N(?:&++N)*+)?=*+w?=*+[rR][.\n]?")
_NO_SUBJECT = re.compile(r"who|t?here|these|following|some|two|three|four|five|six|seven|eight|\d+")
_SENTENCE = re.compile(r"[^.\n]+")


class Unreadable(Exception):
    """The answer does not give each person exactly one role. The message says why."""


def write_roles(names: Sequence[str], roles: Sequence[bool]) -> str:
    pairs = enumerate(zip(names, roles, strict=True), 1)
    return "\n".join(f"({place}) {name} is a {'knight' if role else 'knave'}" for place, (name, role) in pairs)


def read_roles(answer: str, names: Sequence[str]) -> list[bool]:
    """For each name, whether the answer calls that person a knight."""
    pattern, people = _vocabulary(tuple(names))
    text = _plain(answer)
    words = pattern.findall(_ARTICLE.sub(r"\1", text) if "a" in people else text)
    letters = "".join(["N" if word in people else _LETTER_OF.get(word, "w") for word in words])
    letters = _without_title(letters, words)
    # What comes before the first name's sentence is a title, such as `Knight or knave?`.
    first_name = max(letters.find("N"), 0)
    body = 1 + max(letters.rfind(".", 0, first_name), letters.rfind("\n", 0, first_name))
    if "?" in words[body:first_name]:
        body = words.index("?", body) + 1
    _refuse_hedges(letters, words, body)

    roles: dict[int, bool] = {}
    claimed, claim_end = None, 0
    for match in _CLAIM_OR_ROLE.finditer(letters):
        start, end = match.span()
        if not (role := _ROLE.search(letters, start, end)):
            continue
        is_knight = words[role.start()].startswith("knight")
        if end - start > 1:
            claimed, claim_end = is_knight, end
            for person in [people[word] for word in words[start:end] if word in people]:
                if roles.setdefault(person, is_knight) != is_knight:
                    raise Unreadable(f"it calls {names[person]} both a knight and a knave")
        elif _is_stray_claim(letters, words, start) or (
            claimed is not None
            and "who" not in words[max(start - 3, 0) : start]
            and _is_second_thought(letters[claim_end:end], is_knight == claimed)
        ):
            raise Unreadable(f"it has a '{words[start]}' that is not the one role of a person in the puzzle")
    if missing := [name for person, name in enumerate(names) if person not in roles]:
        raise Unreadable(f"it gives no role to {', '.join(missing)}")
    return [roles[person] for person in range(len(names))]


def _plain(answer: str) -> str:
    if len(answer) > MAX_CHARACTERS:
        answer = "\n".join(filter(None, (" ".join(line.split()) for line in answer.splitlines())))
    if len(answer) > MAX_CHARACTERS:
        raise Unreadable(f"it is over {MAX_CHARACTERS:,} characters long")
    return _MARKUP.sub(" ", _NEW_ITEM.sub("\n", answer.casefold()))


@lru_cache(maxsize=8192)
def _vocabulary(names: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, int]]:
    people = {_plain(name).strip(): index for index, name in enumerate(names)}
    # Only a name such as Mary Ann or O'Neil needs a pattern of its own.
    compound = sorted((name for name in people if not name.isalnum()), key=len, reverse=True)
    return re.compile("|".join([*(rf"{re.escape(name)}(?!\w)" for name in compound), _WORD])), people


def _without_title(letters: str, words: list[str]) -> str:
    """Blanks a title such as `Knight or knave:`, which names both roles and gives neither to anyone."""
    end = words.index(":") if ":" in words else 0
    title = letters[:end]
    roles = {words[role.start()][:3] for role in _ROLE.finditer(title)}
    if len(roles) < 2 or "\n" in title.strip() or _NAME_BESIDE_ROLE.search(title):
        return letters
    return re.sub("[^~]", "w", title) + "." + letters[end + 1 :]


def _is_stray_claim(letters: str, words: list[str], role: int) -> bool:
    """Whether a role with no name goes to a stranger or a crowd: `Zed is a knave`, `All are knaves`."""
    start = 1 + max(letters.rfind(".", 0, role), letters.rfind("\n", 0, role))
    if not _STRAY_CLAIM.fullmatch(letters, start, role + 2):
        return False
    clause = words[start:role]
    return bool({"is", "are", "be"} & set(clause)) and not any(map(_NO_SUBJECT.fullmatch, clause))


def _refuse_hedges(letters: str, words: list[str], body: int) -> None:
    if (position := max(letters.find("~"), letters.find("?", body))) >= 0:
        raise Unreadable(f"it hedges with '{words[position]}'")
    if "!" in letters:
        for sentence in _SENTENCE.finditer(letters, body):
            if "!" in sentence[0] and not set(sentence[0]).isdisjoint("NrR"):
                raise Unreadable(f"it qualifies a role with '{words[letters.index('!', sentence.start())]}'")


def _is_second_thought(since_claim: str, agrees: bool) -> bool:
    """Whether a role with no name, which ends `since_claim`, is more than a count, a heading or a repetition."""
    if since_claim[-2:-1] == "1":
        return False
    if "." in since_claim or "\n" in since_claim:
        return since_claim.endswith("r")
    return not agrees
