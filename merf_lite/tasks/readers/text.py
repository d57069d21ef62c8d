"""Reads a text file of any size, a line at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from merf_lite.encoding import SAVE_AS_UTF8, detect_encoding
from merf_lite.errors import MerfError
from merf_lite.tasks.readers.limits import MAX_LINE_CHARACTERS

Notice = Callable[[str], object]


@contextmanager
def open_text(path: Path, notice: Notice) -> Iterator[TextIO]:
    """Every line end is read as `\\n`."""
    with path.open("rb") as file:
        encoding = detect_encoding(file, str(path))
    if not encoding.startswith("utf"):
        notice(f"{path} is not UTF-8, and was read as {encoding}. If its letters look wrong, save it as UTF-8.")
    try:
        with path.open(encoding=encoding) as text:
            yield text
    except UnicodeError:
        raise MerfError(f"{path} looks like {encoding} text, but part of it is not. {SAVE_AS_UTF8}") from None


def lines(text: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise MerfError(
                f"{path}, line {number}: it is over the limit of {MAX_LINE_CHARACTERS:,} characters. Shorten it."
            )
        # Joined files have a byte order mark at each seam, and DOS programs end a file with Ctrl-Z.
        yield line.lstrip("\ufeff").rstrip("\x1a")
