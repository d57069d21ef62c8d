"""Rows from a user's file, as people really save it, or from a data set on the hub."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from merf_lite.errors import MerfError
from merf_lite.settings.sources import absolute, is_hub_id
from merf_lite.tasks.readers.delimited import delimited_rows
from merf_lite.tasks.readers.hub import hub_rows
from merf_lite.tasks.readers.json_rows import json_rows
from merf_lite.tasks.readers.limits import MAX_FILE_BYTES, MB, check_row_count, check_size
from merf_lite.tasks.readers.parquet import parquet_rows
from merf_lite.tasks.readers.row import Row, as_text, column_key
from merf_lite.tasks.readers.text import Notice, open_text
from merf_lite.tasks.readers.workbook import workbook_rows

__all__ = ["Row", "as_text", "column_key", "read_rows"]

_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx, without a password",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": f"a PDF. Give a {_FORMATS} file",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
}


def read_rows(
    source: str | Path,
    columns: Sequence[str] = (),
    *,
    config: str = "",
    split: str = "",
    notice: Notice = lambda _: None,
) -> Iterator[Row]:
    """The rows that are not empty, one at a time. There is at least one.

    `columns` are names that the caller may look for. They tell a table's header from title rows, and a workbook's
    sheet from its cover. `config` and `split` are for a hub id that does not give its own. `notice` is told of a
    guessed encoding.
    """
    if "://" in str(source):
        raise MerfError(f"{source} is a web address. Download the file, or give a data set's hub id, as owner/name.")
    if is_hub_id(source):
        rows = hub_rows(str(source), config, split)
    else:
        rows = _file_rows(Path(absolute(str(source), Path())), {column_key(name) for name in columns}, notice)
    count = 0
    try:
        for count, row in enumerate(rows, 1):
            check_row_count(source, count)
            yield row
    except OSError as error:
        raise MerfError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from None
    if not count:
        raise MerfError(f"{source} holds no rows. Give it a problem a row, under a header that names the columns.")


def _file_rows(path: Path, columns: set[str], notice: Notice) -> Iterator[Row]:
    """The content decides the format, since files are often misnamed."""
    if path.is_fifo():
        yield from _piped_rows(path, columns, notice)
        return
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    if not path.is_file():
        raise MerfError(f"{path} is a folder or a device, not a file. Give a {_FORMATS} file.")
    with path.open("rb") as file:
        start = file.read(32)
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise MerfError(f"{path} is {what}.")

    if start.startswith(b"PK\x03\x04"):
        yield from workbook_rows(path, columns)
    elif start.startswith(b"PAR1"):
        yield from parquet_rows(path)
    else:
        with open_text(path, notice) as text:
            opens_as_json = text.read(4096).lstrip().startswith(("{", "["))
            text.seek(0)
            suffix = path.suffix.lower()
            if suffix in (".json", ".jsonl", ".ndjson") or (opens_as_json and suffix not in (".csv", ".tsv")):
                yield from json_rows(text, path, columns)
            else:
                yield from delimited_rows(text, path, columns)


def _piped_rows(pipe: Path, columns: set[str], notice: Notice) -> Iterator[Row]:
    """Through a file, since the readers look at the start twice."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, pipe.name)
        with pipe.open("rb") as stream, path.open("wb") as file:
            while chunk := stream.read(MB):
                check_size(pipe, file.tell() + len(chunk), MAX_FILE_BYTES)
                file.write(chunk)
        yield from _file_rows(path, columns, notice)
