"""A user's task in real runs: the run takes its files along, and a judge that fails or changes stops it."""

import shutil

import pytest

from merf_lite import MerfError, Run
from merf_lite.engine.commands import train as train_command
from merf_lite.engine.hub import load_architecture
from merf_lite.plan import make_plan
from merf_lite.preset import load_config
from tests.helpers import DATA, SMALL, Notices, small_config

PYTHON_TASK = """\
from pathlib import Path

from merf_lite import Criterion, Outcome, Rubric
from parity_of_mine import is_even

DATA = "data/words.csv"
FILES = ["outcomes.txt"]
EVEN, ODD = Path(__file__).with_name("outcomes.txt").read_text().split()
rubric = Rubric([Criterion("correctness", [Outcome(EVEN, 1, "its length is even"), Outcome(ODD, 0, "not")])])

def judge(problem, completion):
    return EVEN if is_even(completion) else ODD
"""


@pytest.fixture
def python_task(write):
    write("mine/outcomes.txt", "even odd")
    write("mine/parity_of_mine.py", "def is_even(text):\n    return len(text) % 2 == 0 and text[-1:].isalpha()")
    write("mine/data/words.csv", "question\n" + "\n".join(f"Say {n}." for n in range(8)))
    return write("mine/task.py", PYTHON_TASK)


def test_a_moved_run_resumes_and_a_changed_judge_is_refused(python_task, models, tmp_path):
    train_command.train(small_config(models(), {"task.name": python_task}), tmp_path / "run", Notices())
    shutil.rmtree(python_task.parent)
    moved = (tmp_path / "run").rename(tmp_path / "moved")

    def resume(steps):
        config = load_config(moved / "config.yaml", overrides={"train.steps": steps})
        return train_command.train(config, moved, Notices(), resume=True)

    assert [row["step"] for row in resume(2).metrics()] == [1, 2]
    (moved / "task" / "parity_of_mine.py").write_text("def is_even(text):\n    return True")
    with pytest.raises(MerfError, match=r"the task's parity_of_mine\.py changed"):
        resume(3)


def test_the_copies_of_a_yaml_task_give_the_same_plan(tmp_path):
    original = shutil.copytree(DATA / "task-v1", tmp_path / "original")
    plan = make_plan(small_config("unused", {"task.name": original / "task.yaml"}))
    copies = plan.task.copy_into(tmp_path / "run")
    assert copies == {"name": "task/task.yaml", "file": "task/file/problems.csv"}
    shutil.rmtree(original)
    overrides = {f"task.{key}": tmp_path / "run" / path for key, path in copies.items()}
    assert make_plan(small_config("unused", overrides)).fingerprint == plan.fingerprint


def test_a_judge_that_raises_in_a_step_ends_the_run(python_task, write, models, tmp_path):
    config = small_config(models(), {"task.name": python_task, "train.steps": 3})
    # Only what a model samples makes it fail, and not on the test problems, which come first.
    test_questions = [problem.question for problem in make_plan(config).test_problems]
    write(
        "mine/task.py",
        f"{PYTHON_TASK}    \ndef judge(problem, completion):\n"
        f"    is_sampled = completion.startswith('<think>') and '</answer>' not in completion\n"
        f"    return 1 / 0 if is_sampled and problem.question not in {test_questions} else ODD",
    )
    with pytest.raises(MerfError, match=r"raised ZeroDivisionError.*on the problem own-\w+ \('Say \d\.'\)"):
        train_command.train(config, tmp_path / "run", Notices())
    run = Run(tmp_path / "run")
    assert (run.summary()["state"], run.metrics()) == ("failed", [])


@pytest.mark.slow
def test_a_csv_trains_on_the_135m_model(write, tmp_path):
    path = write("sums.csv", "Question;Answer\n" + "".join(f"What is {n} + 1?;{n + 1}\n" for n in range(10)))
    changes = {"task.name": "qa", "task.file": path, "train.steps": 2, "train.max_new_tokens": 8, "motivation": "none"}
    config = load_config("countdown-tiny", overrides=SMALL | changes | {"prompt.examples": []})
    try:
        load_architecture(config.model.name)
    except MerfError as error:
        pytest.skip(str(error))
    run = train_command.train(config, tmp_path / "run", Notices())
    assert (run.summary()["state"], len(run.metrics())) == ("finished", 2)
    assert run.evals()[-1]["problems"] == 2
    assert (run.path / "task/file/sums.csv").read_bytes() == path.read_bytes()
