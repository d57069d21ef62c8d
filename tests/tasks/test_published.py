import csv
import json
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from merf_lite.errors import MerfError
from merf_lite.preset import task_settings
from merf_lite.tasks import countdown, knights, load_task
from merf_lite.tasks.math import BENCHMARKS, DAPO, GSM8K
from merf_lite.tasks.readers import Row, hub
from tests.helpers import SHARED_DATA

PUBLISHED = {
    **{f"kk/logic_rl_{people}ppl_test.parquet": ("knights", 100) for people in (3, 4, 5, 6, 7, "style_8")},
    **{f"kk/regenerated_people{people}_num100.jsonl": ("knights", 100) for people in (2, 8)},
    "countdown/tinyzero_test_1024.parquet": ("countdown", 1024),
    "countdown/hub_schema_first_500.jsonl": ("countdown", 500),
    "math/math500.jsonl": ("math", 500),
    "math/aime24.jsonl": ("math", 30),
    "math/aime25.jsonl": ("math", 30),
    "math/amc23.jsonl": ("math", 40),
    "math/gsm8k_test_100.jsonl": ("math", 100),
    # 193 different prompts, two of them with conflicting answers.
    "math/dapo_math_17k_200.parquet": ("math", 191),
}
needs_files = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the published files are not beside this checkout")


def load(name, **settings):
    return load_task(task_settings(name, {f"task.{key}": value for key, value in settings.items()}))


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(path)


def sums(numbers):
    return [{"problem": f"What is ${n} + 1$?", "answer": n + 1} for n in numbers]


def dapo(text, answer):
    content = (
        "Solve the following math problem step by step. The last line of your response should be of the form Answer: "
        f"$Answer (without quotes) where $Answer is the answer to the problem.\n\n{text}\n\n"
        'Remember to put your answer on its own line after "Answer:".'
    )
    return {"prompt": [{"content": content, "role": "user"}], "reward_model": {"ground_truth": str(answer)}}


@needs_files
@pytest.mark.parametrize("file", PUBLISHED)
def test_every_published_answer_is_solved_against_itself(file):
    name, count = PUBLISHED[file]
    task = load(name)
    problems = task.file_problems(SHARED_DATA / file)
    assert len(problems) == count
    for problem in problems:
        assert task.rubric.score(task.judge(problem, task.reference_completion(problem))).solved, problem
        assert not any(mark in problem.question for mark in ("<|im_", "<think>", "Answer:", "User:", "\f")), problem


@needs_files
@pytest.mark.slow
def test_math_verify_knows_each_math500_answer_in_other_spacing_and_not_its_neighbour():
    task = load("math")
    problems = task.file_problems(SHARED_DATA / "math/math500.jsonl")
    for problem, other in pairwise(problems):
        respaced = problem.answer.replace("+", " + ").replace("\\frac", " \\dfrac").replace("(", "( ")
        if "\\text" not in problem.answer:
            assert task.check(problem, f"\\boxed{{\\displaystyle {respaced} }}").outcome == "correct", problem.answer
        if task.answer_key(problem) != task.answer_key(other) and other.answer != f"x={problem.answer}":
            assert task.check(problem, other.answer).outcome != "correct", (problem.answer, other.answer)


@needs_files
@pytest.mark.parametrize(
    "file", [file for file, (name, _) in PUBLISHED.items() if name != "math" and "parquet" in file]
)
def test_verls_columns_alone_give_the_same_problems_also_as_csv(file, tmp_path):
    task = load(PUBLISHED[file][0])
    table = pq.read_table(SHARED_DATA / file, columns=["prompt", "reward_model"]).slice(0, 20)
    pq.write_table(table, tmp_path / "verl.parquet")
    with (tmp_path / "verl.csv").open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows([table.column_names, *(row.values() for row in table.to_pylist())])
    expected = task.file_problems(SHARED_DATA / file)[:20]
    assert task.file_problems(tmp_path / "verl.parquet") == task.file_problems(tmp_path / "verl.csv") == expected


@pytest.mark.parametrize(
    "prompt",
    [
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHalve 6.<|im_end|>\n<|im_start|>assistant\n<think>",
        "<|start_header_id|>user<|end_header_id|>\n\nHalve 6.<|eot_id|><|start_header_id|>assistant<|end_header_id|>",
        "<｜User｜>Halve 6.<｜Assistant｜><think>\n",
        "A conversation between User and Assistant.\nUser: Halve 6.\nAssistant: <think>",
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Halve 6."}],
        dapo("Halve 6.", 3)["prompt"],
    ],
)
def test_templates_and_wrappers_are_stripped(prompt):
    task = load("math")
    bare = task.problem_from_row(Row({"problem": "Halve 6.", "answer": 3}))
    assert task.problem_from_row(Row({"prompt": prompt, "reward_model": {"ground_truth": "3"}})) == bare


def test_a_mangled_frac_is_mended():
    problem = load("math").problem_from_row(Row(dapo("Double $\frac{1}{2}$.", 1)))
    assert problem.question.endswith("Double $\\frac{1}{2}$.")


def test_repeats_conflicts_and_test_problems_are_dropped_and_counted(tmp_path):
    rows = [
        *sums(range(6)),
        *sums([0]),
        {"problem": "What is  $1 + 1$?", "answer": "2.0"},
        sums([2])[0] | {"answer": 9},
    ]
    tests = [
        write(tmp_path / "amc23" / "test.jsonl", [{"question": "what is 3+1", "answer": 4.0}]),
        write(tmp_path / "mine.jsonl", sums([50])),
    ]
    task = load("math", file=write(tmp_path / "train.jsonl", rows), test_file=tests)
    assert [problem.answer for problem in task.train_problems()] == ["1", "2", "5", "6"]
    assert [problem.slice for problem in task.test_problems(9)] == ["AMC23", "mine"]
    repeated, disputed, in_test_set = task.notices
    assert "3 repeated" in repeated
    assert "1 problem" in disputed and "different answers" in disputed
    assert "AMC23: 1" in in_test_set

    copies = task.copy_into(tmp_path / "run")
    copy = load("math", **{key: [str(tmp_path / "run" / path) for path in paths] for key, paths in copies.items()})
    assert (copy.train_problems(), copy.test_problems(9)) == (task.train_problems(), task.test_problems(9))


def test_the_held_out_problems_do_not_depend_on_the_order_of_rows(tmp_path):
    forward, backward = (load("math", file=write(tmp_path / f"{by}.jsonl", sums(range(50))[::by])) for by in (1, -1))
    assert forward.test_problems(50) == backward.test_problems(50)
    assert (len(forward.train_problems()), len(forward.test_problems(50))) == (45, 5)


def test_a_file_that_is_all_test_problems(tmp_path):
    file = write(tmp_path / "rows.jsonl", sums(range(3)))
    with pytest.raises(MerfError, match=r"also a test problem.*task\.file"):
        load("math", file=file, test_file=file).train_problems()


def test_countdown_rows_with_no_solution_are_named(tmp_path):
    task = load("countdown")
    rows = [{"nums": "3 3 8 8", "target": "24.0"}, {"nums": [1, 1], "target": 9}, {"nums": [8, 3, 8, 3], "target": 24}]
    assert [each.answer for each in task.file_problems(write(tmp_path / "a.jsonl", rows))] == ["8 / (3 - (8 / 3))", ""]
    assert "countdown-9-from-1-1" in task.notices[1]


@pytest.mark.parametrize(
    "cells",
    [
        {"names": '["Ann", "Bo"]', "solution": "[true, false]"},
        {"names": "['Ann' 'Bo']", "solution": "[ True False]"},
        {"names": "Ann, Bo", "solution": "knight; knave"},
        {"solution_text": "Ann is a knight, and Bo is a knave."},
    ],
)
def test_knights_lists_as_tables_hold_them(cells):
    problem = load("knights").problem_from_row(Row({"Quiz": "Who?", **cells}))
    assert problem.data == {"names": ["Ann", "Bo"], "solution": [True, False]}


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        ("countdown", {"nums": [1, 2.5], "target": 3}, "nums has '2.5'"),
        ("countdown", {"nums": [1], "target": 1}, "2 to 20 numbers"),
        ("countdown", {"nums": [1, -2], "target": 3}, "nums has -2"),
        ("countdown", {"nums": [1, 2], "target": "9" * 5000}, "target has '999"),
        ("knights", {"quiz": "Who?", "names": ["Ann", "Bo"], "solution": [True]}, "2 names and 1 roles"),
        ("knights", {"quiz": "Who?", "names": ["Ann", "ann"], "solution": [True, False]}, "tell its names apart"),
        ("knights", {"quiz": "Who?", "names": ["Ann"], "solution": ["spy"]}, "solution has 'spy'"),
        ("knights", {"nums": [1, 2]}, "no quiz .its columns are nums"),
        ("math", {"problem": "Halve 6.", "answer": ""}, "no answer"),
        ("math", {"problem": "Halve 6.", "solution": "Think it over. " * 20}, "no answer"),
        ("math", {"problem": "Halve 6.", "answer": "3" * 2000}, "limit of 1,000"),
    ],
)
def test_a_bad_row_is_named(name, row, cause, tmp_path):
    with pytest.raises(MerfError, match=rf"bad\.jsonl, \w+ 1: .*{cause}"):
        load(name).file_problems(write(tmp_path / "bad.jsonl", [row]))


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Lays data sets out as the hub does, and has the real `datasets` load them from there."""
    import datasets

    real_load = datasets.load_dataset
    monkeypatch.setattr(hub, "_obstacle", lambda name: None)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(
        datasets,
        "load_dataset",
        lambda name, config: real_load(str(tmp_path / name), config, cache_dir=str(tmp_path / "cache")),
    )

    def publish(name, **configs):
        (folder := tmp_path / name).mkdir(parents=True)
        listed = []
        for config, splits in configs.items():
            files = [{"split": split, "path": f"{config}-{split}.parquet"} for split in splits]
            for file in files:
                pq.write_table(pa.Table.from_pylist(splits[file["split"]]), folder / file["path"])
            listed.append({"config_name": config, "data_files": files})
        (folder / "README.md").write_text(f"---\nconfigs: {json.dumps(listed)}\n---\n", encoding="utf-8")

    return publish


@pytest.mark.slow
def test_math_by_hub_id(publish):
    publish(DAPO, default={"train": [dapo(row["problem"], row["answer"]) for row in sums(range(10))] * 3})
    for index, benchmark in enumerate(BENCHMARKS):
        publish(benchmark.source, default={benchmark.split: sums([100 + index, *([7] if index == 2 else [])])})
    task = load("math")
    assert [each.slice for each in task.test_problems(9)] == ["AIME24", "AIME25", "AMC23", "MATH500", "AMC23"]
    assert len(task.train_problems()) == 9
    assert "AMC23: 1" in task.notices[-1]

    rows = [{"question": f"Double {n}.", "answer": f"Twice {n}.\n#### {2 * n:,}"} for n in (1, 2, 600)]
    publish(GSM8K, main={"train": rows[:2], "test": rows[2:]}, socratic={"train": rows})
    task = load("math", file=GSM8K)
    assert [each.answer for each in task.train_problems() + task.test_problems(9)] == ["2", "4", "1,200"]


@pytest.mark.slow
def test_knights_by_hub_id(publish, monkeypatch):
    def splits(kind, count):
        rows = {n: {"names": list("BCDEFGHJ"[:n]), "solution": [True] * n} for n in (2, 3)}
        return {f"{n}ppl": [{"quiz": f"{kind} {i}", **row} for i in range(count)] for n, row in rows.items()}

    publish(knights.HUB_ID, train=splits("train", 4), test=splits("test", 1))
    monkeypatch.setattr(knights, "TRAIN_EACH", 3)
    task = load("knights", file=knights.HUB_ID, people=3, test_people="2,3")
    assert [each.question.rpartition("\n")[2] for each in task.train_problems()] == ["train 0", "train 1", "train 2"]
    assert [task.distribution(each.slice) for each in task.test_problems(9)] == ["out", "in"]


@pytest.mark.slow
def test_countdown_by_hub_id(publish, monkeypatch):
    publish(countdown.HUB_ID, default={"train": [{"nums": [n, 1], "target": n + 1} for n in (2, 3, 4, 5, 2, 6)]})
    monkeypatch.setattr(countdown, "TRAIN_ROWS", 3)
    monkeypatch.setattr(countdown, "TEST_ROWS", 2)
    task = load("countdown", file=countdown.HUB_ID)
    assert [each.data["target"] for each in task.train_problems()] == [4, 5]
    assert {each.data["target"] for each in task.test_problems(9)} == {3, 6}
