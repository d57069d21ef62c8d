"""The manual's links lead somewhere, and its commands are ones that the command line takes."""

import re
import shlex

import pytest
from typer.main import get_command

import merf_lite
from merf_lite.cli import app
from merf_lite.preset import DEFAULTS
from tests.helpers import ROOT
from tests.manual.pages import PAGES

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


@each_page
def test_commands_and_their_options_exist(page):
    commands = get_command(app).commands
    text = page.read_text("utf-8").replace("\\\n", " ")
    for line in re.findall(r"^merf-lite ([a-z-]+ .*)$", "\n".join(text.split("```")[1::2]), re.MULTILINE) + re.findall(
        r"`merf-lite ([a-z-]+[^`]*)`", text
    ):
        name, *arguments = shlex.split(line, comments=True)
        if not name.startswith("--"):
            options = {option for parameter in commands[name].params for option in parameter.opts}
            assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= options, line


@each_page
def test_settings_exist(page):
    named = re.findall(
        r"(?:`|--set )((?:train|eval|engine|lora|prompt|model|warm_start|guidance)\.[a-z_]+)[`=]",
        page.read_text("utf-8"),
    )
    assert {
        name for name in named if not name.endswith((".log", ".json", ".py", ".parquet", ".jsonl"))
    } <= DEFAULTS.keys()


def test_every_public_name_is_documented():
    text = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in merf_lite.__all__ if f"`{name}" not in text] == []
