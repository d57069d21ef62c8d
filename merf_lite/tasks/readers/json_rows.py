"""JSON Lines, and JSON documents: a list of objects, such a list under a key, or a table as pandas writes one."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from merf_lite.errors import MerfError
from merf_lite.tasks.readers.limits import MAX_DOCUMENT_BYTES, MAX_LINE_CHARACTERS, check_size
from merf_lite.tasks.readers.row import Row, WrittenFloat, column_key
from merf_lite.tasks.readers.text import lines

# `strict=False` lets a string hold a raw tab or form feed.
_DECODER = json.JSONDecoder(parse_float=WrittenFloat, strict=False)
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


def json_rows(text: TextIO, path: Path, columns: set[str]) -> Iterator[Row]:
    is_lines = _is_json_lines(text)
    text.seek(0)
    if is_lines:
        for number, line in enumerate(lines(text, path), 1):
            if line.strip():
                yield from _rows(_values(line, path, number), path, "line", number)
        return

    check_size(path, path.stat().st_size, MAX_DOCUMENT_BYTES, "Save it as JSON Lines or Parquet")
    values = _values(text.read(), path, 1)
    records = _records(values[0], columns) if len(values) == 1 else values
    for number, record in enumerate(records, 1):
        yield from _rows([record], path, "item", number)


def _is_json_lines(text: TextIO) -> bool:
    """Whether the first line is a whole object, and more follows."""
    filled = (line for line in iter(lambda: text.readline(MAX_LINE_CHARACTERS), "") if line.strip())
    try:
        return isinstance(_DECODER.decode(next(filled, "")), dict) and next(filled, None) is not None
    except (ValueError, RecursionError):
        return False


def _values(text: str, path: Path, first_line: int) -> list[Any]:
    """All the JSON values in a text, one after another."""
    values, position = [], 0
    try:
        while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = _DECODER.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        line = first_line + text.rstrip().count("\n", 0, error.pos)
        raise MerfError(
            f"{path}, line {line}: it is not valid JSON at column {error.colno} ({error.msg.lower()}). "
            f"{_remedy(error)}."
        ) from None
    except (ValueError, RecursionError):
        line = first_line + text.count("\n", 0, position)
        raise MerfError(
            f"{path}, from line {line}: a value is nested too deeply or has thousands of digits. Write it as a string."
        ) from None
    return values


def _remedy(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 3]
    if "escape" in error.msg:
        return "Write each backslash twice"
    if after.startswith(("#", "//", "/*", "```")):
        return "Remove the comment or code fence, which JSON does not allow"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "Remove the comma after the last item"
    return "Put text in double quotes" if after.startswith(("'", "\u201c")) else "Fix that line"


def _rows(values: list[Any], path: Path, unit: str, number: int) -> Iterator[Row]:
    for value in values:
        if isinstance(value, dict) and any(inner not in (None, "") for inner in value.values()):
            yield Row(value, path, number, unit)
        elif value is not None and not isinstance(value, dict):
            raise Row({}, path, number, unit).error('it is not an object. Write a problem as {"column": value, ...}.')


def _records(document: Any, columns: set[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and _is_list_of(document.get("data"), list):
        return [dict(zip(map(str, document["columns"]), cells, strict=False)) for cells in document["data"]]
    is_chat = any(_is_list_of(value, dict) and _names_any(value[0], {"role", "from"}) for value in values)
    if is_chat and _names_any(document, columns):
        return [document]
    if values and all(isinstance(value, list) for value in values) and _names_any(document, columns):
        return _transposed({name: dict(enumerate(cells)) for name, cells in document.items()})
    if values and all(isinstance(value, dict) for value in values):
        return _transposed(document) if _names_any(document, columns) else values
    tables = [value for value in values if _is_list_of(value, dict)]
    if tables and not _names_any(document, columns):
        return [record for table in tables if len(tables) == 1 or _names_any(table[0], columns) for record in table]
    return [document]


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _names_any(record: dict[str, Any], columns: set[str]) -> bool:
    return any(column_key(name) in columns for name in record)


def _transposed(table: dict[str, dict[Any, Any]]) -> list[dict[str, Any]]:
    indexes = dict.fromkeys(index for cells in table.values() for index in cells)
    return [{name: cells.get(index) for name, cells in table.items()} for index in indexes]
