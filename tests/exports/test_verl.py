import json
import re
import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from merf_lite.exports.verl import export_task
from merf_lite.preset import load_config
from merf_lite.tasks import load_task
from tests.helpers import DATA, SHARED_DATA, python

SMALL = {"task.train_problems": 20, "eval.problems": 5}
# As verl does it: the file is loaded by its path, and called with keywords from a thread.
CALLER = """
import importlib.util, json, sys
from concurrent.futures import ThreadPoolExecutor
sys.modules.update(torch=None, transformers=None)
spec = importlib.util.spec_from_file_location("custom_module", sys.argv[1])
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
assert "judge" in sys.modules["merf_lite"].__file__
print(json.dumps(list(ThreadPoolExecutor().map(lambda call: module.compute_score(**call), json.loads(sys.argv[2])))))
"""


def rows(folder, split):
    return pq.read_table(folder / f"{split}.parquet").to_pylist()


@pytest.fixture(scope="module")
def countdown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    export_task(load_config("countdown-1.5b", overrides=SMALL), folder)
    return folder


def test_only_training_prompts_have_the_motivation(countdown):
    text = json.loads((countdown / "export.json").read_text())["motivation_text"]
    train, test = rows(countdown, "train"), rows(countdown, "test")
    assert [text in row["prompt"][0]["content"] for row in train + test] == [True] * 20 + [False] * 5
    assert {row["prompt"][-1]["content"] for row in train}.isdisjoint(row["prompt"][-1]["content"] for row in test)


def test_the_cards_command_survives_a_space_in_the_folder(countdown, tmp_path):
    (folder := tmp_path / "My Drive").mkdir()
    command = re.search(r"main_ppo(.*?)\n```", (countdown / "README.md").read_text(), re.S)[1]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], cwd=folder, text=True).splitlines()
    assert f"data.train_files='{folder}/train.parquet'" in words
    assert all("=" in word for word in words)


def test_a_share_is_kept_and_a_fade_is_named(tmp_path):
    schedule = {"train.motivation_share": 0.25, "train.motivation_fade_steps": 10}
    description = export_task(load_config("countdown-1.5b", overrides=SMALL | schedule), tmp_path)
    assert sum(description["motivation_text"] in row["prompt"][0]["content"] for row in rows(tmp_path, "train")) == 5
    assert "motivation_fade_steps is not applied" in description["warnings"][0]


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="The published verl files are not here.")
@pytest.mark.parametrize(
    ("published", "differs"),
    [
        # Published files disagree with each other here: the answer is text or a struct, the index a number or text.
        ("countdown/tinyzero_test_1024", "reward_model"),
        ("kk/logic_rl_3ppl_test", "reward_model"),
        ("math/dapo_math_17k_200", "extra_info"),
    ],
)
def test_the_schema_is_that_of_published_files(countdown, published, differs):
    ours, theirs = pq.read_schema(countdown / "train.parquet"), pq.read_schema(SHARED_DATA / f"{published}.parquet")
    assert [field.name for field in ours if field != theirs.field(field.name)] == [differs]
    assert set(ours.field(differs).type.names) >= set(theirs.field(differs).type.names)


@pytest.mark.parametrize("task", ["countdown", "knights", "yaml", pytest.param("math", marks=pytest.mark.slow)])
def test_the_reward_file_pays_what_training_pays_wherever_it_is_moved(task, tmp_path):
    changes = {"task.name": task, **SMALL}
    if task == "yaml":
        changes = {"task.name": shutil.copytree(DATA / "task-v1", tmp_path / "own") / "task.yaml"}
    elif task == "math":
        (tmp_path / "own").mkdir()
        for key, question in {"file": "What is half of one?", "test_file": "Reduce two quarters."}.items():
            changes[f"task.{key}"] = file = tmp_path / "own" / f"{key}.jsonl"
            file.write_text(json.dumps({"problem": question, "answer": "\\frac{1}{2}"}))
    config = load_config("countdown-1.5b", overrides=changes)
    export_task(config, tmp_path / "out")
    loaded, row = load_task(config.task), rows(tmp_path / "out", "test")[0]
    problem = loaded.test_problems(1)[0]
    right = loaded.reference_completion(problem)
    shutil.rmtree(tmp_path / "own", ignore_errors=True)
    moved = (tmp_path / "out").rename(tmp_path / "moved")

    replies = [right, right.removeprefix("<think>"), "<think>No.</think><answer>0.25 + 0.25</answer>", "<think>"]
    known = {"data_source": row["data_source"], "ground_truth": row["reward_model"]["ground_truth"]}
    calls = [{**known, "solution_str": reply, "extra_info": row["extra_info"]} for reply in replies]
    ended = python("-I", "-c", CALLER, moved / "reward.py", json.dumps(calls), cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    scores = [loaded.rubric.score(loaded.judge(problem, reply)) for reply in [right, right, *replies[2:]]]
    assert [(paid["score"], paid["acc"]) for paid in json.loads(ended.stdout)] == [(s.reward, s.solved) for s in scores]
    assert scores[0].solved
    assert not scores[-1].solved


@pytest.mark.parametrize(("every", "expected"), [(7, "7"), (0, "300")])
def test_the_cards_command_saves_validates_and_has_epochs_enough(tmp_path, every, expected):
    overrides = SMALL | {"train.checkpoint_every": every, "eval.every": every}
    export_task(load_config("countdown-1.5b", overrides=overrides), tmp_path)
    settings = dict(re.findall(r"trainer\.(\w+)=(\S+)", (tmp_path / "README.md").read_text()))
    assert (settings["save_freq"], settings["test_freq"]) == (expected, expected)
    # 20 problems make two whole batches of 8.
    assert (settings["total_training_steps"], settings["total_epochs"]) == ("300", "150")
