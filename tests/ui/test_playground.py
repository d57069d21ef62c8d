import pytest

from merf_lite.engine.commands import playground as worker_side
from merf_lite.preset import list_presets
from merf_lite.ui.folder import RunsFolder
from merf_lite.ui.tabs.playground import Playground
from merf_lite.ui.views import visible
from tests.ui.scripts import AS_TYPED, texts, words


@pytest.fixture(scope="module")
def playground(finished_run):
    made = Playground(RunsFolder(finished_run.path.parent), {preset.name: preset for preset in list_presets()})
    yield made
    made.close()


def test_a_typed_answer_gets_its_receipt_even_with_no_run(playground):
    source = dict(playground.sources())["countdown-tiny (a preset, untrained)"]
    problem = playground.describe(source)["problems"][0]
    reply = f"{AS_TYPED}<answer>{problem['answer']}</answer>"
    page = playground.score(source, problem["id"], "adverse", reply)
    assert texts(page, ".text") == [reply]
    assert (words(page, ".promised")[-1], words(page, ".paid")[-1]) == ("-1.2 ≠", "+1.2")


@pytest.mark.parametrize(
    ("source", "motivation", "adapter", "message"),
    [
        ("../finished", "none", None, "There is no run"),
        ("/preset/presets/countdown-tiny.yaml", "none", None, "There is no run"),
        ("finished", "told.txt", None, "Choose a motivation"),
        ("finished", "none", "../adapter", "no longer has that adapter"),
    ],
)
def test_only_what_is_listed_can_be_asked(playground, source, motivation, adapter, message):
    assert message in words(playground.ask(source, "", motivation, adapter, 0), ".error")[0]


def test_no_model_is_loaded_beside_a_run_on_the_gpu(finished_run, monkeypatch):
    monkeypatch.setattr(worker_side, "gpu_is_taken", lambda: True)
    request = {"problem": finished_run.problems()[0].id, "motivation": "none", "temperature": 0, "adapter": None}
    assert "GPU" in worker_side.serve("ask", str(finished_run.path), request)["refusal"]


@pytest.mark.slow
def test_the_answers_are_those_that_the_run_s_own_evaluations_gave(models, tmp_path):
    from merf_lite.engine.commands import train as train_command
    from merf_lite.engine.listener import Listener
    from tests.helpers import small_config

    overrides = {"train.steps": 3, "train.learning_rate": 0.05, "eval.motivations": "ground-truth"}
    run = train_command.train(small_config(models(), overrides), tmp_path / "run", Listener())
    playground, problem = Playground(RunsFolder(tmp_path), {}), run.problems()[0].id
    try:
        for motivation in ("none", "ground-truth"):
            page = playground.ask("run", problem, motivation, "Final adapter", 0)
            before, after = (visible(run.eval_rollouts(step, motivation)[0].text) for step in (0, 3))
            assert before != after
            assert texts(page, ".text")[:2] == [before, after]
            assert texts(page, "mark") == ([run.manifest["motivation_text"]] if motivation != "none" else [])
    finally:
        playground.close()
