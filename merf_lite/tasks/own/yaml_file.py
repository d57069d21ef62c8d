"""A YAML task file: where the data is, how its rows are read, and a rubric of built-in checks."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from merf_lite.errors import MerfError, suggest
from merf_lite.files import read_text
from merf_lite.rubric import CORRECTNESS
from merf_lite.settings import Settings
from merf_lite.settings.mistakes import explain
from merf_lite.settings.yaml_text import parse_yaml
from merf_lite.tasks.copies import copy_beside
from merf_lite.tasks.own.checked import CHECKS, CheckedTask
from merf_lite.tasks.own.checks import Check
from merf_lite.tasks.own.settings import Layout, TaskFileSettings, with_default_sources

FORMAT_VERSION = 1
MAX_CRITERIA = 20

Model = TypeVar("Model", bound=Settings)


class _Document(Layout):
    version: int = FORMAT_VERSION
    file: str = ""
    test_file: str = ""
    rubric: dict[Any, Any]


class YamlTask(CheckedTask):
    def __init__(self, settings: TaskFileSettings) -> None:
        self.path = Path(settings.name)
        source = f"The task file {self.path}"
        values = parse_yaml(read_text(self.path, "task file"), source)
        if not isinstance(values, dict) or not isinstance(values.get("rubric"), dict):
            raise MerfError(f"{source} has no `rubric` section. `merf-lite new-task NAME` writes an example.")
        try:
            if values.get("version", str(FORMAT_VERSION)) != str(FORMAT_VERSION):
                raise MerfError(
                    f"This release reads only version {FORMAT_VERSION}. Upgrade merf-lite, or fix `version`."
                )
            document = _validated(_Document, values, "")
            checks = _checks(document.rubric)
        except MerfError as error:
            raise MerfError(f"{source} cannot be used. {error}") from None
        sourced = with_default_sources(settings, document.file, document.test_file)
        super().__init__(sourced, document, checks)

    def identity(self) -> dict[str, str]:
        """Comments and layout may change. Defaults are left out, so that a release may add keys."""
        checks = {
            name: [type(each).__name__, each.model_dump(exclude_defaults=True)] for name, each in self.checks.items()
        }
        return {"task file's rubric": hashlib.sha256(json.dumps(checks, sort_keys=True).encode()).hexdigest()}

    def copy_into(self, run_folder: Path) -> dict[str, Any]:
        return super().copy_into(run_folder) | {"name": copy_beside(self.path, [], run_folder)}


def _checks(rubric: Mapping[str, Any]) -> dict[str, Check]:
    if CORRECTNESS not in rubric:
        raise MerfError(f"Its rubric has no criterion '{CORRECTNESS}', which decides what is solved. Name one so.")
    if len(rubric) > MAX_CRITERIA:
        raise MerfError(f"Its rubric is over the limit of {MAX_CRITERIA} criteria. Keep fewer.")
    checks: dict[str, Check] = {}
    for name, entry in rubric.items():
        if not isinstance(name, str) or not name.strip():
            raise MerfError("Each criterion of its rubric needs a name, such as `format`.")
        key, values = f"rubric.{name}", {"check": entry} if isinstance(entry, str) else entry
        if not isinstance(values, dict) or not isinstance(values.get("check"), str):
            raise MerfError(f"{key} names no check. Give it `check:` with one of {', '.join(CHECKS)}.")
        kind = values["check"].lower()
        if kind not in CHECKS:
            raise MerfError(f"{key}.check cannot be '{kind[:60]}'. {suggest(kind, CHECKS)}")
        check = _validated(CHECKS[kind], values | {"check": kind}, f"{key}.")
        if check.requires and check.requires not in checks:
            raise MerfError(f"{key}.requires must name a criterion listed above it. Move '{check.requires}' up.")
        if name == CORRECTNESS and check.points <= check.otherwise:
            raise MerfError(f"{key}.points must be above {key}.otherwise, or a wrong answer would count as solved.")
        checks[name] = check
    return checks


def _validated(model: type[Model], values: Mapping[Any, Any], prefix: str) -> Model:
    for key in values:
        if key not in model.model_fields:
            raise MerfError(f"There is no key '{prefix}{key}'. {suggest(str(key), model.model_fields)}")
    try:
        return model.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        mistake = error.errors()[0]
        where = f"In {prefix.rstrip('.')}: " if mistake["type"] == "value_error" and prefix else prefix
        raise MerfError(where + explain(mistake, "task file")) from None
