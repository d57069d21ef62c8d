from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from merf_lite.config import TrainSettings
from merf_lite.engine.train.settings import micro_batch_size, require_unchanged
from merf_lite.errors import MerfError


@given(st.integers(1, 20), st.integers(2, 17), st.integers(1, 2000), st.integers(1, 50_000))
def test_any_sizes_divide_into_micro_batches_within_the_budget(prompts, group, length, budget):
    size = micro_batch_size(TrainSettings(prompts_per_step=prompts, group_size=group), length, budget)
    assert prompts * group % size == 0
    assert size % group == 0 or group % size == 0
    assert size * length <= budget or size == 1


def test_the_largest_size_is_taken():
    train = TrainSettings(prompts_per_step=6, group_size=8)
    assert [micro_batch_size(train, 100, budget) for budget in (700, 800, 4000, 10**6)] == [4, 8, 24, 48]


def test_a_changed_or_dropped_setting_is_refused():
    with pytest.raises(MerfError, match=r"beta is 0 instead of 0.001; seed is missing instead of 1"):
        require_unchanged({"beta": 0.001, "seed": 1, "optim": "a"}, SimpleNamespace(beta=0, optim="a"))
