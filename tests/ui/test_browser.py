"""The real app in real Chromium. The runs that it launches train a tiny random model."""

import csv
import json
import os
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, Server, chromium
from merf_lite.runs.store import Run
from merf_lite.ui.folder import RunsFolder
from tests.helpers import SMALL
from tests.ui.scripts import AS_TYPED, STEPS, scripted, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="There is no chromium on PATH."),
]
PATIENCE_MS = 240_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI must install chromium."
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def reading(arms):
    with Server(arms.path) as server:
        yield server


@pytest.fixture
def launching(models, tmp_path):
    """A server, not yet started, that offers a tiny preset. Whatever it launches is ended afterwards."""
    preset = {"model": str(models()), "task.numbers": 2, **SMALL, "train.steps": 2, "eval.every": 5}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(preset))
    yield Server(tmp_path / "runs", [f"--preset={tmp_path / 'tiny.yaml'}"])
    for job in RunsFolder(tmp_path / "runs").jobs.all().values():
        if job.is_alive:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(job.process["pid"])
                for each in [process, *process.children(recursive=True)]:
                    each.kill()


@contextmanager
def opened(browser, server, query=""):
    """A page that must raise no error, and ask nothing of any other host."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 700}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", faults.append)
    page.on("request", lambda it: it.url.startswith((server.address, "data:", "blob:")) or faults.append(it.url))
    try:
        page.goto(server.address + query)
        yield page
        assert not faults
        assert "Traceback" not in server.printed()
    finally:
        page.close()


def go_to(page, tab):
    page.get_by_role("tab", name=tab, exact=True).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def choose(page, label, option):
    field(page, label).click()
    page.get_by_role("option", name=option, exact=True).click()


def plotted_steps(page):
    return page.evaluate("document.querySelector('[data-plot=reward] .plot')?.data?.[0].x.at(-1) ?? 0")


def has_torch(process):
    return any("libtorch" in mapped.path for mapped in psutil.Process(process.pid).memory_maps())


def test_a_run_from_its_launch_to_the_playground(browser, launching, tmp_path):
    runs = tmp_path / "runs"
    with launching, opened(browser, launching) as page:
        expect(page.get_by_role("button", name="Start countdown-cpu")).to_be_visible()
        field(page, "Steps").fill("lots")
        press(page, "Launch")
        expect(page.locator("#form-problems")).to_contain_text("train.steps cannot be 'lots'")
        expect(field(page, "Steps")).to_have_value("lots")

        field(page, "Steps").fill("2000")
        page.get_by_role("radio", name="adverse").check()
        expect(page.locator("#command")).to_contain_text("--motivation adverse --set train.steps=2000")
        expect(page.locator("#check .notice").first).to_contain_text("Memory")
        prompt, told = page.locator(".prompt").text_content(), page.locator(".prompt mark").text_content()
        command = page.locator("#command code").text_content()
        page.get_by_role("button", name="Launch", exact=True).dblclick()

        page.wait_for_selector("[data-plot=reward] .main-svg")
        first = wait_until(lambda: plotted_steps(page), 240)
        wait_until(lambda: plotted_steps(page) > first, 240)
        run = Run(runs / "tiny-adverse")
        assert (prompt, told) == (run.manifest["prompt"]["first"], run.manifest["motivation_text"])
        expect(page.locator("#run .command code")).to_have_text(command)
        expect(page.locator("#runs tbody tr")).to_have_count(1)

    assert run.summary()["state"] == "running", "The job outlives the tab and the server."
    with launching, opened(browser, launching, "?tab=monitor") as page:
        press(page, "Stop")
        expect(page.locator("#run .state")).to_contain_text("stopped")
    stopped_at = run.summary()["step"]

    with launching, opened(browser, launching, "?tab=monitor") as page:
        press(page, "Resume")
        wait_until(lambda: plotted_steps(page) > stopped_at, 240)
        press(page, "Stop")
        expect(page.locator("#run .state")).to_contain_text("stopped")
        assert [row["step"] for row in run.metrics()] == list(range(1, run.summary()["step"] + 1))

        press(page, "Read its rollouts")
        expect(page.locator("#groups .rollout").first.locator(".signal")).to_have_text("▲ Reinforced")
        receipt = page.locator("#groups .receipt").first.locator("tbody tr").first
        expect(receipt).to_have_text(re.compile(r"format\s+-0\.1 ≠\s+\+0\.1\s+answer_block"))

        go_to(page, "Playground")
        problem = run.problems("test")[0]
        expect(page.locator("#playground-problem .question")).to_have_text(problem.question)
        field(page, "Your reply").fill(f"<answer>{problem.answer}</answer>")
        expect(page.locator("#scored .total .paid")).to_have_text("+1")
        choose(page, "Motivation in the prompt", "none")
        press(page, "Ask")
        expect(page.locator("#asked h4")).to_have_text(["Base model", re.compile("Checkpoint at step")])
        assert page.locator("#asked .reply .text").count() == 2
        assert not has_torch(launching.process)


def test_live_updates_leave_scroll_selection_and_zoom_alone(browser, arms, launching, tmp_path):
    runs = tmp_path / "runs"
    for number in range(14):
        shutil.copytree(arms.path / "none", runs / f"run-{number:02d}")
    log, metrics = runs / "run-08/train.log", runs / "run-08/metrics.jsonl"
    log.write_text("".join(f"line {number}\n" for number in range(40)))
    what_the_reader_sees = """() => {
        const top = (selector) => Math.round(document.querySelector(selector).getBoundingClientRect().y);
        return {
            selected: String(getSelection()),
            chosen: document.querySelector("#runs [aria-current=true]").dataset.key,
            zoom: document.querySelector("[data-plot=reward] .plot").layout.xaxis.range,
            plot: top("[data-plot=reward]"),
            line: top("#run .lines [data-key='7']"),
            row: top("#runs [data-key=run-08]") - top("#runs"),
        };
    }"""
    with launching, opened(browser, launching, "?tab=monitor") as page:
        page.get_by_role("button", name="run-08").click()
        page.wait_for_selector("#run [data-key=run-08] [data-plot=tied_groups] .main-svg")
        page.locator("#run .log").scroll_into_view_if_needed()
        box = page.locator("[data-plot=reward] .nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 20, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 120, box["y"] + 80, steps=3)
        page.mouse.up()
        page.wait_for_function("document.querySelector('[data-plot=reward] .plot').layout.xaxis.range[0] > 0")
        page.evaluate("document.querySelector('#run .log').scrollTop = -400")
        page.evaluate("getSelection().selectAllChildren(document.querySelector(`#run .lines [data-key='7']`))")
        before = page.evaluate(what_the_reader_sees)
        assert (before["selected"].strip(), before["chosen"]) == ("line 1", "run-08")

        scripted(runs / "newer", train_steps=1)
        log.write_text(log.read_text() + "more\n" * 5)
        last = json.loads(metrics.read_text().splitlines()[-1])
        metrics.write_text(f"{metrics.read_text()}a torn line\n{json.dumps({**last, 'step': STEPS + 1})}\n")
        wait_until(lambda: plotted_steps(page) == STEPS + 1)
        expect(page.locator("#run .warning")).to_contain_text("is damaged")
        expect(page.locator("#runs tbody tr")).to_have_count(15)
        after = page.evaluate(what_the_reader_sees)
        for place in ("plot", "line", "row"):
            assert after.pop(place) == pytest.approx(before.pop(place), abs=1)
        assert after == before


def test_an_uploaded_table_is_trained_on_in_a_study(browser, launching, tmp_path):
    rows = "".join(f"What is <b>{n}</b> * 3 * 4?;{n * 12}\r\n" for n in range(30))
    (tmp_path / "my quiz.csv").write_text(f"Question;Answer\r\n{rows}", encoding="utf-8-sig")
    with launching, opened(browser, launching) as page:
        page.get_by_text("Train on your own questions").click()
        page.set_input_files("input[type=file]", tmp_path / "my quiz.csv")
        expect(page.locator("#uploaded")).to_contain_text("30 problems")
        expect(page.locator("#uploaded td").first).to_contain_text("</b> * 3 * 4?")

        page.get_by_text("All other settings").click()
        editor = page.locator("#yaml .cm-content")
        editor.press("ControlOrMeta+Home")
        page.keyboard.insert_text("train.report_to: wandb\n")
        expect(page.locator("#form-problems")).to_contain_text("train.report_to")
        editor.press("ControlOrMeta+z")

        choose(page, "Launch as", "A study")
        field(page, "Seeds").fill("1")
        field(page, "Name").fill("quiz")
        expect(page.locator("#command")).to_contain_text(re.compile("--seeds 1 --set task.name=qa .*/quiz"))
        press(page, "Launch")
        expect(page.locator("#runs tbody .state")).to_have_text([re.compile("finished")] * 3)
        assert "</b> * 3 * 4?" in Run(tmp_path / "runs/quiz/none-seed0").problems("train")[0].question

        press(page, "Read its report")
        expect(page.locator("#report li")).to_contain_text("no verdict")
        page.wait_for_selector("#report .main-svg")
        with page.expect_download() as download:
            press(page, "Download as CSV")
        with Path(download.value.path()).open(encoding="utf-8-sig") as file:
            assert [row["arm"] for row in csv.DictReader(file)] == ["none", "ground-truth"]

        go_to(page, "Inspect")
        go_to(page, "Held-out problems")
        expect(page.locator("#following .matrix tbody tr")).to_have_count(2)


def test_two_tabs_read_on_their_own_and_text_stays_text(browser, reading):
    with (
        opened(browser, reading, "?tab=inspect&run=adverse") as one,
        opened(browser, reading, "?tab=inspect&run=none") as two,
    ):
        expect(one.locator("#groups h3")).to_have_text("Step 5, group 1")
        assert one.locator("#groups .reply .text").first.inner_text().startswith(f"<think>{AS_TYPED}</think>\n")
        assert one.evaluate("window.ran") is None

        expect(two.locator("#groups h3")).to_have_text("Step 5, group 1")
        field(two, "Steps").fill("1-2")
        choose(two, "Outcome", "Cut at the token limit")
        field(two, "Text").fill("STEP 2")
        expect(two.locator("#groups .count")).to_have_text("3 of 18 groups · 3 of 72 rollouts")
        with two.expect_download() as download:
            press(two, "Download the selection as JSON Lines")
        rows = [json.loads(line) for line in Path(download.value.path()).read_text().splitlines()]
        assert [row["text"] for row in rows] == ["<think>Cut off in step 2"] * 3

        one.keyboard.press("ArrowRight")
        expect(one.locator("#groups h3")).to_have_text("Step 5, group 2")
        expect(one.locator("#groups .count")).to_contain_text("18 of 18 groups")
        expect(one.locator("#groups .promised").first).to_have_text("-0.1 ≠")
        choose(one, "Run", "suboptimal")
        expect(one.locator("#groups .promised").first).to_have_text("not stated")
        expect(one).to_have_url(re.compile("tab=inspect&run=suboptimal"))

        go_to(one, "Compare")
        expect(one.locator("#overlay .legendtext").first).to_have_text("suboptimal")


def test_the_first_screen_starts_the_quickstart_in_one_click(browser, launching, tmp_path):
    with launching, opened(browser, launching) as page:
        page.get_by_role("button", name="Start countdown-cpu").dblclick()
        expect(page.locator("#run .command")).to_contain_text("merf-lite train --preset countdown-cpu --out")
        assert list(RunsFolder(tmp_path / "runs").jobs.all()) == ["countdown-cpu"]


def test_an_upload_says_that_the_warm_start_is_off(browser, tmp_path):
    (tmp_path / "quiz.csv").write_text("question,answer\n" + "".join(f"{n} + 1?,{n + 1}\n" for n in range(30)))
    with Server(tmp_path / "runs") as server, opened(browser, server) as page:
        page.get_by_text("Train on your own questions").click()
        page.set_input_files("input[type=file]", tmp_path / "quiz.csv")
        expect(page.locator("#uploaded")).to_contain_text("warm start is off")


def test_an_open_page_reloads_after_a_restart(browser, launching):
    with launching, opened(browser, launching) as page:
        page.wait_for_event("response", lambda response: response.url.endswith("/server-id"))
        with page.expect_event("load"):
            page.route("**/server-id", lambda route: route.fulfill(body="another"))


def test_the_server_listens_on_loopback_and_serves_no_other_file_or_site(reading, arms, tmp_path):
    listening = [each for each in psutil.Process(reading.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    with httpx.Client(base_url=reading.address, trust_env=False) as client:
        assert client.get("config").json()["analytics_enabled"] is False
        for path in (
            shutil.copy(__file__, tmp_path),
            Path("pyproject.toml").absolute(),
            arms.path / "none/config.yaml",
        ):
            assert client.get(f"gradio_api/file={path}").status_code == 403
        assert client.get("config", headers={"Host": "other.example"}).status_code == 403
        assert client.get("config", headers={"Origin": "http://other.example"}).status_code == 403
