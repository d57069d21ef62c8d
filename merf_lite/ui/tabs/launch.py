"""Launch: a form that shows the prompt, the check and the command, and then runs that very command."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from merf_lite.errors import MerfError
from merf_lite.motivation import BUILT_IN, GROUND_TRUTH, NONE
from merf_lite.preset import Preset, load_config
from merf_lite.studies.design import BUILT_IN_ARMS
from merf_lite.ui import previews, uploads
from merf_lite.ui.checks import Checker
from merf_lite.ui.folder import RunsFolder
from merf_lite.ui.form import CONTROLS, Form, Request, read_form
from merf_lite.ui.jobs import as_typed
from merf_lite.ui.views import clicked, explaining, memory, message, on, render, unless_shown, view

QUICKSTART = "countdown-cpu"
ONE_RUN, A_STUDY = "One run", "A study"
_MOTIVATIONS = (
    "What the prompt says about the reward: nothing, all of it, only correctness, its opposite, or filler of the "
    "same length. The reward itself never changes."
)


class LaunchTab:
    def __init__(self, folder: RunsFolder, presets: Mapping[str, Preset]) -> None:
        """`presets` are by what `--preset` takes, and the first is the one to start with."""
        self._folder, self._presets, self._checker = folder, presets, Checker()
        first = Form.of_preset(next(iter(presets)))
        self._offer = view("welcome")
        with gr.Row(elem_id="launch"):
            with gr.Column(min_width=340):
                self._build_form(first)
            with gr.Column(min_width=340):
                self._preview = view("preview", self._first_preview(first), live=True)
        self._timer = gr.Timer(1, active=False)

    def _first_preview(self, first: Form) -> str:
        """It comes with the page, so that the first screen waits for no further answer from the server."""
        request, arguments, stem = self._command(ONE_RUN, [], "", first)
        out = self._folder.as_argument(self._folder.free_name("", stem))
        return previews.show_preview(request.config, None, as_typed([*arguments, "--out", out]))

    def _build_form(self, first: Form) -> None:
        def box(label: str, value: str = "", **options: Any) -> gr.Textbox:
            return gr.Textbox(value, label=label, max_lines=1, **{"min_width": 100, **options})

        with gr.Row(elem_classes="controls"):
            choices = [(preset.name, key) for key, preset in self._presets.items()]
            self._preset = gr.Dropdown(choices, value=first.preset, label="Preset", filterable=False, min_width=150)
            self._kind = gr.Dropdown([ONE_RUN, A_STUDY], label="Launch as", filterable=False, min_width=150)
        self._about = view("preset-about", self._describe(first.preset))
        self._motivation = gr.Radio(_motivations(first), value=first.motivation, label="Motivation", info=_MOTIVATIONS)
        with gr.Row(visible=False, elem_classes="controls") as self._study:
            self._arms = gr.CheckboxGroup(BUILT_IN_ARMS, value=[NONE, GROUND_TRUTH], label="Arms", scale=5)
            self._seeds = box("Seeds", "3", min_width=70)
        (model_key, model_label), *numbers = CONTROLS.items()
        with gr.Row(elem_classes="controls"):
            self._controls = [box(model_label, first.controls[model_key], scale=3, min_width=260)]
            self._name = box("Name", placeholder="Chosen for you", scale=2)
        with gr.Row(elem_classes="controls"):
            self._controls += [box(label, first.controls[key]) for key, label in numbers]
        self._problems = view("form-problems")
        self._button = gr.Button("Launch", variant="primary", elem_id="launch-button")
        with gr.Accordion("Train on your own questions and answers", open=False):
            self._upload = gr.File(label="A table with the columns question and answer", height=150)
            self._uploaded = view("uploaded")
        with gr.Accordion("All other settings, as YAML", open=False):
            self._rest = gr.Code(
                first.rest, language="yaml", wrap_lines=True, show_label=False, max_lines=24, buttons=[], elem_id="yaml"
            )

    def connect(self, tab: gr.Tab, shown_tab: gr.Textbox, current: gr.Textbox, tabs: gr.Tabs) -> None:
        filled = [self._motivation, *self._controls, self._rest]
        form, launch = [self._preset, *filled], [self._kind, self._arms, self._seeds, self._name]
        shown = memory()
        on(
            [self._preset.change],
            self._choose_preset,
            self._preset,
            [*filled, self._about, self._upload, self._uploaded],
        )
        on([self._upload.upload], self._use_upload, [self._upload, *form], [*filled, self._uploaded])
        on([self._rest.blur], self._review_upload, [self._upload, *form], self._uploaded)
        on([self._upload.clear], self._drop_upload, form, [*filled, self._uploaded])
        on([self._preview.click], self._apply_overrides, form, filled)
        on([self._kind.change], _show_kind, self._kind, [self._motivation, self._study])
        on([tab.select], self._welcome, None, self._offer)
        triggers = [tab.select, self._timer.tick, *(each.change for each in (*form, *launch))]
        on(
            triggers,
            self._show,
            [shown_tab, shown, *launch, *form],
            [self._timer, self._problems, self._preview, shown],
        )

        went = [current, tabs, self._problems, self._name]
        on([self._button.click], self._launch, [*launch, *form], went, trigger_mode="once")
        on([self._offer.click], self._accept_welcome, None, [current, tabs, self._offer], trigger_mode="once")

    def _form(self, preset: str, motivation: str, *texts: str | None) -> Form:
        if preset not in self._presets:
            raise MerfError("Choose a preset from the list.")
        *controls, rest = (text or "" for text in texts)
        return Form(preset, motivation, dict(zip(CONTROLS, controls, strict=True)), rest)

    def _command(self, kind: str, arms: list[str], seeds: str, form: Form) -> tuple[Request, list[str], str]:
        """The request, the command's arguments but for `--out`, and the stem of a name for its folder."""
        request = read_form(form, self._folder.path)
        config, preset = request.config, self._presets[form.preset].name
        subject = preset if "task.name" not in request.changes else config.task.name
        if kind == A_STUDY:
            return request, ["study", *request.study_arguments(arms, seeds)], f"{subject}-study"
        return request, ["train", *request.arguments], f"{subject}-{Path(config.motivation).stem}"

    def _show(self, tab: str, shown: str, kind: str, arms: list[str], seeds: str, name: str, *typed: str) -> list[Any]:
        if tab != "launch":
            return [gr.Timer(active=False), gr.skip(), gr.skip(), gr.skip()]
        # With this in it, a message from the Launch button stays until the form changes.
        stamp = f"<!--{hash(str((kind, arms, seeds, name, typed)))}-->"
        try:
            request, arguments, stem = self._command(kind, arms, seeds, self._form(*typed))
            out = self._folder.as_argument(self._folder.free_name(name.strip(), stem))
        except MerfError as error:
            waiting = message("The prompt, the check and the command appear once the form is in order.")
            return [gr.Timer(active=False), *unless_shown([message(str(error), "error") + stamp, waiting], shown)]
        result = self._checker.ask(request.arguments)
        page = previews.show_preview(request.config, result, as_typed([*arguments, "--out", out]))
        return [gr.Timer(active=result is None), *unless_shown([stamp, page], shown)]

    def _launch(self, kind: str, arms: list[str], seeds: str, name: str, *typed: str) -> list[Any]:
        try:
            request, arguments, stem = self._command(kind, arms, seeds, self._form(*typed))
            previews.require_no_error(self._checker.known(request.arguments))
            return [self._folder.launch(arguments, name.strip(), stem), gr.Tabs(selected="monitor"), "", ""]
        except MerfError as error:
            return [gr.skip(), gr.skip(), message(f"Nothing was launched. {error}", "error"), gr.skip()]

    def _welcome(self) -> str:
        is_empty = not (self._folder.runs() or self._folder.studies() or self._folder.jobs.all())
        return render("welcome", preset=QUICKSTART) if is_empty else ""

    def _accept_welcome(self) -> list[Any]:
        try:
            return [
                self._folder.launch(["train", "--preset", QUICKSTART], "", QUICKSTART),
                gr.Tabs(selected="monitor"),
                "",
            ]
        except MerfError as error:
            return [gr.skip(), gr.skip(), message(str(error), "error")]

    def _describe(self, preset: str) -> str:
        return render("about", preset=self._presets[preset])

    def _choose_preset(self, preset: str) -> list[Any]:
        try:
            form = Form.of_preset(preset)
        except MerfError as error:
            return [*_UNCHANGED, message(str(error), "error"), gr.skip(), gr.skip()]
        motivation = gr.update(choices=_motivations(form), value=form.motivation)
        return [motivation, *_filled(form)[1:], self._describe(preset), None, ""]

    def _use_upload(self, upload: str, *typed: str) -> list[Any]:
        try:
            form = self._form(*typed)
            path = uploads.save(Path(upload), self._folder.path)
            form = form.with_questions(path)
        except MerfError as error:
            return [*_UNCHANGED, message(str(error), "error")]
        # The form takes even a file that cannot be read yet, since naming its columns in the YAML box may fix that.
        return [*_filled(form), self._review_upload(upload, form.preset, *_filled(form))]

    @explaining
    def _review_upload(self, upload: str | None, *typed: str) -> str:
        if not upload:
            return ""
        form = self._form(*typed)
        config = read_form(form, self._folder.path).config
        if config.task.name != "qa":
            return ""
        is_cold = load_config(form.preset).warm_start.steps and not config.warm_start.steps
        is_prompted = config.motivation != NONE and config.train.motivation_mode == "prompt"
        return render("upload", **uploads.summarize(config.task), is_cold=is_cold, is_prompted=is_prompted)

    def _drop_upload(self, *typed: str) -> list[Any]:
        try:
            return [*_filled(self._form(*typed).with_preset_task()), ""]
        except MerfError as error:
            return [*_UNCHANGED, message(str(error), "error")]

    def _apply_overrides(self, event: gr.EventData, *typed: str) -> list[Any]:
        with suppress(MerfError, ValueError, TypeError):
            form = self._form(*typed)
            return _filled(form.with_values(form.values() | json.loads(clicked(event)[1])))
        return _UNCHANGED


_UNCHANGED = [gr.skip()] * (len(CONTROLS) + 2)


def _filled(form: Form) -> list[Any]:
    return [form.motivation, *form.controls.values(), form.rest]


def _motivations(form: Form) -> Sequence[tuple[str, str]]:
    """The built-in ones, and the preset's own template if it has one."""
    return [(Path(each).name, each) for each in dict.fromkeys([*BUILT_IN, form.motivation])]


def _show_kind(kind: str) -> list[Any]:
    return [gr.update(visible=kind == ONE_RUN), gr.update(visible=kind == A_STUDY)]
