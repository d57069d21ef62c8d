"""Each notebook, top to bottom in a real kernel, with only its settings changed."""

import importlib.util
import subprocess
import sys
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

import merf_lite
from tests.helpers import ROOT, SMALL, WARM

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def execute(name, folder, model, more="", again=False, changes=None):
    """Returns all that the notebook showed. With `again`, the cells after its settings then run a second time."""
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    place = 1 + next(i for i, cell in enumerate(book.cells) if "parameters" in cell.metadata.get("tags", ()))
    rest = [nbformat.v4.new_code_cell(cell.source) for cell in book.cells[place:] if cell.cell_type == "code"]
    settings = {**SMALL, "model.name": str(model), "train.steps": 2, **(changes or {})}
    book.cells[place:place] = [nbformat.v4.new_code_cell(f"SETTINGS = {settings!r}\n{more}")]
    book.cells += rest if again else []
    NotebookClient(book, timeout=1200, startup_timeout=300, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    return "".join(output.get("text") or "".join(output["data"].values()) for output in outputs)


@pytest.mark.slow
def test_quickstart(models, tmp_path):
    shown = execute("quickstart", tmp_path, models(), again=True, changes=WARM)
    for part in ("no GPU", "2/2", "Plotly.newPlot", "rollout of step 2", "Untrained", "Warm-started"):
        assert part in shown
    assert "| Merged model |" in shown
    assert "finished already" in shown
    (exported,) = (tmp_path / "exports").iterdir()
    assert (exported / "model.safetensors").is_file()
    assert shown.count(f"The export is in {exported}") == 2


@pytest.mark.slow
def test_own_task(models, tmp_path):
    shown = execute("own-task", tmp_path, models())
    (run,) = merf_lite.list_runs(tmp_path / "runs")
    assert run.problems()[0].question.startswith("How many minutes are")
    assert "Make 9 from" not in run.manifest["prompt"]["first"] + shown
    assert "| Trained adapter |" in shown


@pytest.mark.slow
def test_merf_against_baseline(models, tmp_path):
    shown = execute("merf-against-baseline", tmp_path, models(), "SEEDS = 1")
    study = tmp_path / "runs" / "study-countdown-tiny"
    assert merf_lite.report(study).markdown() in shown
    assert "none-seed0: finished" in shown
    assert "ground-truth-seed0: finished" in shown
    assert (study / "report.html").is_file()


def install_cell(path):
    return nbformat.read(path, 4).cells[1].source


def test_all_are_tested_begin_alike_and_are_stored_without_output():
    assert [path.stem for path in NOTEBOOKS] == ["merf-against-baseline", "own-task", "quickstart"]
    assert len({install_cell(path) for path in NOTEBOOKS}) == 1
    assert not any(cell.get("outputs") for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)


@pytest.fixture
def install_from(tmp_path, monkeypatch):
    """Runs the first cell as where merf-lite is missing. The real pip installs it alone, into a folder of its own."""
    pip = {"TARGET": tmp_path / "site", "NO_DEPS": "1", "NO_INDEX": "1", "NO_BUILD_ISOLATION": "0", "NO_COMPILE": "0"}
    for name, value in pip.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    return lambda source: exec(install_cell(NOTEBOOKS[0]).replace('".."', repr(source)), {})


@pytest.mark.slow
def test_the_first_cell_installs_from_a_git_url(install_from, tmp_path):
    if subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True, check=False).returncode:
        pytest.skip("This is not a git checkout.")
    install_from(ROOT.as_uri())
    assert (tmp_path / "site" / "merf_lite" / "presets" / "countdown-tiny.yaml").is_file()


def test_the_first_cell_says_what_to_check(install_from, tmp_path):
    with pytest.raises(RuntimeError, match=r"SOURCE.*Internet"):
        install_from(str(tmp_path))


@pytest.mark.parametrize(
    ("source", "given"),
    [
        ("merf-lite", "{here}/merf-lite"),
        ("~/m.whl", "{here}/home/m.whl"),
        (" https://example.org/me/m ", "git+https://example.org/me/m"),
        ("git+https://example.org/m@v1", "git+https://example.org/m@v1"),
        ("git@example.org:me/m.git", "git+ssh://git@example.org/me/m.git"),
        ("https://example.org/m.whl?download=1", "https://example.org/m.whl?download=1"),
        ("/content/drive/MyDrive/m.whl", "/content/drive/MyDrive/m.whl"),
    ],
)
def test_what_the_first_cell_gives_pip(install_from, source, given, tmp_path, monkeypatch):
    calls, done = [], SimpleNamespace(returncode=0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=calls.append))
    monkeypatch.setattr(subprocess, "run", lambda command, **_: calls.append(command[-1]) or done)
    install_from(source)
    assert calls == [*["/content/drive"] * ("MyDrive" in source), given.format(here=tmp_path)]
