"""Fails, with the member's name, when a new TRL or transformers moves a private member that we rely on."""

import ast
import inspect

import pytest
from trl import GRPOTrainer

from merf_lite.engine.train import step, trl_internals

# Each method's leading parameters, which we pass by position.
METHODS = {
    "_prepare_inputs": ["generation_batch"],
    "_generate_and_score_completions": ["inputs"],
    "_get_per_token_logps_and_entropies": ["model", "input_ids", "attention_mask", "logits_to_keep"],
    "_load_from_checkpoint": ["resume_from_checkpoint"],
    "_load_scaler": ["checkpoint"],
    "_save_optimizer_and_scheduler": ["output_dir"],
    "_save_scaler": ["output_dir"],
}
ATTRIBUTES = ["_step", "_metrics", "current_gradient_accumulation_steps"]
OURS = {"_micro_batches"}
MOVED = "GRPOTrainer.{} has moved or changed. Update merf_lite/engine/train/trl_internals.py."
SOURCE = "".join(inspect.getsource(each) for each in GRPOTrainer.__mro__[:-1])


def private_names(module):
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    names = {getattr(node, "attr", None) or getattr(node, "name", None) or "" for node in nodes}
    return {name for name in names if name.startswith("_") and not name.startswith("__")}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_there_and_is_still_called(name):
    assert hasattr(GRPOTrainer, name) and f"self.{name}(" in SOURCE, MOVED.format(name)
    parameters = list(inspect.signature(getattr(GRPOTrainer, name)).parameters)[1:]
    assert parameters[: len(METHODS[name])] == METHODS[name], MOVED.format(name)


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_an_attribute_is_still_set(name):
    assert f"self.{name} = " in SOURCE, MOVED.format(name)


def test_those_are_all_and_the_step_shadows_no_other():
    assert private_names(trl_internals) - OURS <= {*METHODS, *ATTRIBUTES}
    used_by_trl = {node.attr for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.Attribute)}
    assert not (private_names(step) | OURS) & used_by_trl
