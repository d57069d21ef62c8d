"""The hosts are stand-ins: their variables, a module in place of Drive's, and the facts that doctor would find."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from merf_lite.errors import MerfError
from merf_lite.notebook import host, set_up
from merf_lite.preflight.installation import Card, Installation
from merf_lite.preflight.versions import TESTED
from tests.helpers import STORED_RUN

T4 = Card("Tesla T4", 7.5, 15.8, 15.6)
PORTABLE = {name: version for name, version in TESTED.items() if name not in ("unsloth", "unsloth-zoo", "vllm")}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A T4 with its host's own torch. Installing adds what the command names."""
    machine = SimpleNamespace(versions={**PORTABLE, "torch": "2.9.0+cu126"}, driver="550.54", commands=[], mounted=[])

    def install(command):
        machine.commands.append(command)
        machine.versions |= dict(word.split("==") for word in command.split() if "==" in word)

    def inspect():
        cuda = "13.0" if machine.versions["torch"] == TESTED["torch"] else "12.6"
        return Installation(dict(machine.versions), T4, T4, machine.driver, cuda, system="linux")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(host, "_install", install)
    monkeypatch.setattr(host, "inspect_installation", inspect)
    monkeypatch.setattr(host, "DRIVE", tmp_path / "drive")
    monkeypatch.setattr(host, "KAGGLE_WORKING", tmp_path / "working")
    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=machine.mounted.append))
    monkeypatch.setenv("COLAB_RELEASE_TAG", "release")
    monkeypatch.delenv("KAGGLE_KERNEL_RUN_TYPE", raising=False)
    return machine


def test_colab_with_an_older_driver_keeps_its_torch_and_uses_drive(machine, tmp_path, capsys):
    ready = set_up()
    assert (ready.name, ready.has_gpu, ready.runs) == ("colab", True, tmp_path / "drive/MyDrive/merf-lite/runs")
    assert machine.mounted == [str(tmp_path / "drive")]
    assert (machine.versions["torch"], machine.versions.keys() & {"unsloth", "vllm"}) == ("2.9.0", {"unsloth"})
    assert "unsloth in float16" in capsys.readouterr().out
    set_up()
    assert len(machine.commands) == 1


def test_kaggle_with_a_new_driver_takes_the_tested_set(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    machine.driver = "580.82"
    assert (set_up().runs, machine.mounted) == (tmp_path / "working" / "runs", [])
    assert machine.versions == TESTED


def test_a_local_machine_is_told_the_command_and_left_alone(machine, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("COLAB_RELEASE_TAG")
    assert (set_up().runs, machine.commands) == (tmp_path / "runs", [])
    assert "pip install torch==2.9.0" in capsys.readouterr().out


def test_without_drive_nothing_trains_into_a_folder_that_will_be_lost(machine, monkeypatch, tmp_path):
    def decline(_):
        raise ValueError("mount failed")

    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=decline))
    with pytest.raises(MerfError, match=r"Drive.*mount failed"):
        set_up()
    assert set_up(tmp_path / "chosen").runs.is_dir()


def test_a_library_replaced_under_the_kernel_asks_for_a_restart(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", SimpleNamespace(__version__="0.1"))
    with pytest.raises(MerfError, match="Restart the session"):
        set_up()


def test_without_a_gpu_it_names_the_runs_that_wait_for_one(machine, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(host, "inspect_installation", lambda: Installation(PORTABLE))
    for name, device, state in [("a/b", "T4", "stopped"), ("c", "T4", "finished"), ("d", "CPU (x86_64)", "stopped")]:
        run = shutil.copytree(STORED_RUN, tmp_path / "runs" / name)
        for file, change in {"manifest.json": {"device": device}, "status.json": {"state": state}}.items():
            (run / file).write_text(json.dumps(json.loads((run / file).read_text()) | change))
    set_up(tmp_path)
    assert "GPU: a.\n" in capsys.readouterr().out
