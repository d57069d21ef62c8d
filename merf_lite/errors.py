"""The one exception that users are meant to see."""

import signal
from collections.abc import Iterable
from difflib import get_close_matches


class MerfError(Exception):
    """Something the user can fix. The message gives the cause and the remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them if none is near."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def how_it_crashed(status: int) -> str:
    """From the exit status of a process that loaded a library and gave no error of its own."""
    if status == -getattr(signal, "SIGKILL", 9):
        return "it crashes Python (Killed), most likely because the machine ran out of RAM"
    return f"it crashes Python ({signal.strsignal(-status) if status < 0 else f'status {status}'})"
