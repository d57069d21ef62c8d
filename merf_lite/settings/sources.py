"""Tells the id of a hub data set from the path of a file."""

import os
import re
from pathlib import Path

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[^:/\\]*){0,2}")
_FILE_NAME = re.compile(r".*\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|pq|xls[xm]?|ods|gz|zip)", re.IGNORECASE)


def is_hub_id(source: str | Path, folder: Path = Path()) -> bool:
    """Whether this reads `owner/name`, `owner/name:config` or `owner/name:config:split`, and names no file."""
    if isinstance(source, Path) or not _HUB_ID.fullmatch(source) or _FILE_NAME.fullmatch(source):
        return False
    return not os.path.exists(folder / source.partition(":")[0])  # noqa: PTH110 (Path.exists raises on a long name)


def absolute(path: str, folder: Path) -> str:
    return str((folder / os.path.expanduser(path)).absolute())  # noqa: PTH111 (Path's raises on an unknown ~user)


def locate(source: str, folder: Path) -> str:
    """Makes a file path absolute, and leaves a hub id or a URL as it is."""
    return source if not source or "://" in source or is_hub_id(source, folder) else absolute(source, folder)
