"""From the launch form to the arguments of a command, which name only what differs from the preset."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from merf_lite.config import Config
from merf_lite.errors import MerfError, suggest
from merf_lite.preset import fields, load_config, parse_overrides, parse_settings
from merf_lite.runs.resuming import settings_of
from merf_lite.studies.design import BUILT_IN_ARMS, MAX_SEEDS
from merf_lite.tasks import task_kind
from merf_lite.ui.guards import require_allowed, require_plain_gym

# The settings that have a control of their own, with its label.
CONTROLS = {
    "model.name": "Model",
    "train.steps": "Steps",
    "train.prompts_per_step": "Prompts a step",
    "train.group_size": "Group size",
    "train.max_new_tokens": "Token limit",
    "train.learning_rate": "Learning rate",
}
MAX_YAML_CHARACTERS = 50_000
_BOX = "The YAML box"


@dataclass(frozen=True)
class Form:
    """What is typed, as text. `preset` is a preset's name or path."""

    preset: str
    motivation: str
    controls: Mapping[str, str]
    rest: str

    @classmethod
    def of_preset(cls, preset: str) -> "Form":
        return cls(preset, "", {}, "").with_values(settings_of(load_config(preset)))

    def values(self) -> dict[str, Any]:
        """Every setting by dotted key, unchecked."""
        if len(self.rest) > MAX_YAML_CHARACTERS:
            raise MerfError(f"{_BOX} holds over {MAX_YAML_CHARACTERS:,} characters. Shorten it.")
        values = parse_settings(self.rest, _BOX)
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(self.rest, yaml.SafeLoader)):
            raise MerfError(f"{_BOX} takes no aliases (*name). Write the value out.")
        for key, label in {"motivation": "Motivation", **CONTROLS}.items():
            if key in values:
                raise MerfError(f"{key} is set by the control '{label}'. Remove it from the YAML box.")
        for key, text in self.controls.items():
            if not text.strip():
                raise MerfError(f"{CONTROLS[key]} is empty. Fill it in, or choose the preset again.")
        return {**values, "motivation": self.motivation, **{key: text.strip() for key, text in self.controls.items()}}

    def with_questions(self, file: Path) -> "Form":
        """Trains on a table. Another task's worked examples and warm start would not fit it."""
        values = self.values()
        if values.get("task.name") != "qa":
            values = {**_without_task(values), "prompt.examples": [], "warm_start.steps": 0}
        task = settings_of(load_config(self.preset, overrides={**values, "task.name": "qa"}))
        task = {key: value for key, value in task.items() if key.startswith("task.")}
        return self.with_values({**task, "task.file": str(file), "task.test_file": "", **_without_task(values)})

    def with_preset_task(self) -> "Form":
        preset = settings_of(load_config(self.preset))
        task = {key: value for key, value in preset.items() if key.startswith("task.")}
        taught = {key: preset[key] for key in ("prompt.examples", "warm_start.steps")}
        return self.with_values({**task, **_without_task(self.values()), **taught})

    def with_values(self, values: Mapping[str, Any]) -> "Form":
        sections: dict[str, Any] = {}
        for key, value in values.items():
            if key != "motivation" and key not in CONTROLS and value is not None:
                section, _, name = key.partition(".")
                # A key with no section is a mistake, which is kept for the form to point out.
                (sections.setdefault(section, {}) if name else sections)[name or key] = value
        rest = yaml.dump(sections, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True, width=1000)
        controls = {key: _as_text(values[key]) for key in CONTROLS}
        return replace(self, motivation=values["motivation"], controls=controls, rest=rest)


@dataclass(frozen=True)
class Request:
    """A form that is valid and allowed."""

    preset: str
    config: Config
    changes: Mapping[str, Any]

    @property
    def arguments(self) -> list[str]:
        """For `train` and `check`."""
        motivation = ["--motivation", self.config.motivation] if "motivation" in self.changes else []
        return ["--preset", self.preset, *motivation, *self._sets()]

    def study_arguments(self, arms: Sequence[str], seeds: str) -> list[str]:
        if unknown := set(arms) - set(BUILT_IN_ARMS):
            raise MerfError(f"There is no arm '{min(unknown)}'. {suggest(min(unknown), BUILT_IN_ARMS)}")
        if len(set(arms)) < 2:
            raise MerfError("A study compares arms. Choose two or more.")
        if not (seeds.strip().isdecimal() and len(seeds) < 10 and 1 <= int(seeds) <= MAX_SEEDS):
            raise MerfError(f"Seeds cannot be '{seeds[:20]}'. Give a whole number from 1 to {MAX_SEEDS:,}.")
        chosen = ",".join(arm for arm in BUILT_IN_ARMS if arm in arms)
        return ["--preset", self.preset, "--arms", chosen, "--seeds", str(int(seeds)), *self._sets()]

    def _sets(self) -> list[str]:
        return [word for each in _assignments(self.changes) for word in ("--set", each)]


def read_form(form: Form, runs_folder: Path) -> Request:
    preset, values = settings_of(load_config(form.preset)), form.values()
    # These two come first, since reading the rest may open the files that they name.
    named = {key: values[key] for key in ("task.name", "motivation") if values.get(key, preset[key]) != preset[key]}
    require_allowed(named, runs_folder)
    changes = _changes(load_config(form.preset, overrides=values), preset)
    if any("\0" in each for each in _assignments(changes)):
        raise MerfError("A setting holds a NUL character, which no command can take. Remove it.")
    # What is checked is what the command will read from its arguments.
    config = load_config(form.preset, values["motivation"], parse_overrides(_assignments(changes)))
    require_allowed(_changes(config, preset), runs_folder)
    require_plain_gym(config.task.name, changes)
    return Request(form.preset, config, changes)


def _changes(config: Config, preset: Mapping[str, Any]) -> dict[str, Any]:
    if config.task.name != preset["task.name"]:
        # Another task starts from its own defaults.
        known = fields(task_kind(config.task.name))
        own = {key: field for key, field in known.items() if key.startswith("task.") and key != "task.name"}
        defaults = {key: field.get_default(call_default_factory=True) for key, field in own.items()}
        preset = {**preset, **to_jsonable_python(defaults, fallback=lambda _: None)}
    return {key: value for key, value in settings_of(config).items() if value != preset.get(key)}


def _without_task(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not key.startswith("task.")}


def _assignments(changes: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_as_text(value)}" for key, value in changes.items() if key != "motivation"]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _PlainDumper(yaml.SafeDumper):
    """Writes short lists on a line, and no quotes around numbers that were read as text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_flat = not any(isinstance(each, dict | list) for each in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_flat)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, data, (True, False))
        return self.represent_scalar(
            tag if tag.endswith((":int", ":float", ":bool")) else "tag:yaml.org,2002:str", data
        )


_PlainDumper.add_representer(list, _PlainDumper.represent_list)
_PlainDumper.add_representer(str, _PlainDumper.represent_str)
