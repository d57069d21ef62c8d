"""Reading text as people save it, and writing files that are never seen half-written."""

import errno
import io
import json
import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from merf_lite.encoding import SAVE_AS_UTF8, detect_encoding
from merf_lite.errors import MerfError

MAX_TEXT_BYTES = 256 * 1024


def read_text(path: Path, what: str) -> str:
    """A small file in the encoding that it was saved in, with its line ends as `\\n`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise MerfError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_TEXT_BYTES:
        raise MerfError(f"The {what} {path} is over the limit of {MAX_TEXT_BYTES // 1024} KB. Is it the right file?")

    with suppress(UnicodeError):
        text = data.decode(detect_encoding(io.BytesIO(data), f"The {what} {path}"))
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise MerfError(f"The {what} {path} is not a text file. {SAVE_AS_UTF8}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden sibling to write, a file or a folder, which then takes `path`'s name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sibling = _hidden(path)
    _delete(sibling)
    try:
        yield sibling
        # Otherwise a machine that loses power may keep the new name and not the content.
        for file in list(sibling.iterdir()) if sibling.is_dir() else [sibling]:
            with suppress(PermissionError, IsADirectoryError), file.open("rb+") as opened:
                flush_to_disk(opened.fileno())
        if sibling.is_dir() and path.is_dir():
            remove(path)
        sibling.replace(path)
    finally:
        _delete(sibling)


def flush_to_disk(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # Not every file system can.
            raise


def write_text(path: Path, text: str) -> None:
    with replacing(path) as sibling:
        sibling.write_text(text, encoding="utf-8")


def remove(folder: Path) -> None:
    """Hides a folder first, so that it is never seen half-removed."""
    hidden = _hidden(folder.with_name(f"{folder.name}.old"))
    _delete(hidden)
    _delete(folder.rename(hidden))


def is_leftover(path: Path) -> bool:
    """Whether this is what a writer that was killed left behind."""
    return bool(re.fullmatch(r"\..+\.[0-9]+\.tmp", path.name))


def remove_leftovers(folder: Path) -> None:
    for path in filter(is_leftover, folder.glob(".*")):
        if path != _hidden(folder / path.name[1:].rsplit(".", 2)[0]):  # This process may be writing that one.
            _delete(path)


def to_json(content: Any, indent: int | None = None) -> str:
    """Strict JSON: a number that is not finite becomes null."""

    def finite(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: finite(inner) for key, inner in value.items()}
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(content), indent=indent, default=str) + "\n"


def _hidden(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.tmp")


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
