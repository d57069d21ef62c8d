import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from merf_lite.cli import app
from merf_lite.engine.commands import gpu_check
from merf_lite.engine.commands.gpu_check import Case
from merf_lite.errors import MerfError
from merf_lite.preflight.machine import Gpu
from tests.helpers import needs_posing, python


@pytest.mark.parametrize(("is_modern", "dtypes"), [(False, ["float16"]), (True, ["bfloat16", "float16"])])
def test_a_card_gets_every_path_in_each_of_its_number_formats(monkeypatch, is_modern, dtypes):
    monkeypatch.setattr(gpu_check, "find_spec", lambda _: True)
    paths = ["transformers", "unsloth", "unsloth+vllm"]
    expected = {f"{path}:{dtype}" for path in paths for dtype in [*dtypes, f"{dtypes[0]}:prequantized"]}
    assert set(map(str, gpu_check.cases_for(Gpu("A card", is_modern)))) == expected


@pytest.mark.slow
@needs_posing
def test_the_tiny_check_passes_on_every_path():
    ended = python("benchmarks/gpu_check.py", "--tiny", "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert ended.returncode == 0, ended.stderr
    cases = json.loads(ended.stdout)["cases"]
    assert all(case["ok"] for case in cases)
    assert {(case["backend"], case["generation"], case["dtype"], case["prequantized"]) for case in cases} >= {
        ("transformers", "shared-prefix sampling", "float32", True),
        ("unsloth", "Unsloth's generation", "float16", False),
        ("unsloth", "vLLM", "bfloat16", False),
        ("unsloth", "vLLM", "float16", True),
    }
    assert all(case["prefix_cache"] for case in cases if case["generation"] == "vLLM")


@pytest.mark.slow
def test_doctor_tests_and_prints_a_bug_report(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(gpu_check, "cases_for", lambda _: [Case("transformers", "float32"), Case("unsloth", "float16")])
    ended = CliRunner().invoke(app, ["doctor", "--quick", "--test"])
    assert isinstance(ended.exception, MerfError)
    assert "unsloth:float16" in str(ended.exception)
    report = ended.output.split("```")[1]
    for fact in ("torch 2.", "passed  transformers:float32", "FAILED  unsloth:float16", "Unsloth needs an NVIDIA GPU"):
        assert fact in report
    assert f"{Path.home()}/" not in report
