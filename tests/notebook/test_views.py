import html
import queue
import re
import shutil
from dataclasses import replace

import pytest

from merf_lite.notebook import show_reasoning, views, watching
from merf_lite.runs.store import Run
from tests.helpers import DATA, STORED_RUN


@pytest.fixture
def shown(monkeypatch):
    pages = queue.Queue()
    monkeypatch.setattr(views, "_display", lambda page: pages.put(page) or pages.put)
    return pages


def test_a_run_that_appears_is_drawn_while_the_block_is_busy(shown, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_REFRESH_SECONDS", 0.01)
    with watching(tmp_path / "run"):
        assert "The plots appear" in shown.get_nowait()
        shutil.copytree(STORED_RUN, tmp_path / "whole").rename(tmp_path / "run")
        page = shown.get(timeout=300)
    assert page.count("Plotly.newPlot") == 2
    assert "rollout of step 2" in page
    assert shown.empty()


def test_a_models_text_stays_text(shown, monkeypatch):
    text = "</pre><script>alert(1)</script>"
    fields = {"text": text, "answer": text, "reasons": {"format": text}}
    rollouts = [replace(each, **fields) for each in Run(STORED_RUN).eval_rollouts(0)]
    monkeypatch.setattr(Run, "eval_rollouts", lambda *_: rollouts)
    show_reasoning(Run(STORED_RUN), problems=1)
    page = shown.get_nowait()
    assert page.count("&lt;/pre&gt;&lt;script&gt;") == 2 * len(fields)
    assert "<script" not in page


def test_a_study_is_drawn_by_arm_with_the_baseline_first(shown):
    with watching(DATA / "study-v1"):
        shown.get_nowait()
    names = re.findall(r'"name":"([^"]+)"', html.unescape(shown.get_nowait()))
    assert list(dict.fromkeys(names)) == ["none", "ground-truth"]
