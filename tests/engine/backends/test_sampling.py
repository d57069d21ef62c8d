import pytest
import torch
from torch.overrides import TorchFunctionMode

from merf_lite.engine.backends.sampling import TOKENS_BETWEEN_READS, Draws, Sampling
from merf_lite.engine.random_model import byte_tokenizer
from merf_lite.errors import MerfError
from merf_lite.prompting import Prompter, PromptSettings
from tests.helpers import prepare

CPU = torch.device("cpu")
TOKENIZER = byte_tokenizer(0, 1)


def sampling(temperature=1.0, **settings):
    return Sampling(1, temperature, 30, seed=0, prompter=Prompter(TOKENIZER, PromptSettings(**settings), [0]))


@pytest.mark.parametrize(
    ("text", "template", "ending"),
    [
        ("a<|im_end|>", "auto", "stop_token"),
        ("a<|endoftext|>", "auto", "stop_token"),
        ("a" * 29 + "<|im_end|>", "auto", "stop_token"),
        ("a" * 30, "auto", "length"),
        ("1</answer>", "auto", None),
        ("1</answer>", "plain", "answer_tag"),
        ("1</answer", "plain", None),
    ],
)
def test_ending(text, template, ending):
    assert sampling(template=template).ending(TOKENIZER.encode(text)) == ending


def test_tokens_follow_the_tempered_distribution():
    logits = torch.tensor([-torch.inf, 1.0, 0.0, -torch.inf, 0.5, -torch.inf])
    tokens = Draws(sampling(0.5), range(4000), CPU).choose(logits.expand(4000, -1))
    shares = tokens.bincount(minlength=6) / 4000
    torch.testing.assert_close(shares, (logits / 0.5).softmax(0), atol=0.02, rtol=0)
    assert shares[[0, 3, 5]].sum() == 0


def test_a_diverged_model_is_named():
    draws = Draws(sampling(), range(1), CPU)
    # The next forward pass reads this token before the fault is seen.
    assert draws.choose(torch.full((1, 5), torch.nan)) < 5
    with pytest.raises(MerfError, match="no longer finite"):
        draws.collect()


class HostWaits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU: reading a tensor, and sending it a list."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name = getattr(function, "__name__", "")
        index = arguments[1] if name in ("__getitem__", "__setitem__") else ()
        has_list = any(isinstance(each, list) for each in (index if isinstance(index, tuple) else [index]))
        self.count += has_list or name in ("tolist", "item", "__bool__", "__int__", "nonzero", "tensor", "cpu")
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("temperature", [0, 1.0])
@pytest.mark.parametrize("changes", [{}, {"model_type": "mistral", "sliding_window": 32}], ids=["shared", "plain"])
def test_reading_tokens_in_runs_as_on_a_gpu_gives_the_same_samples(models, tmp_path, monkeypatch, changes, temperature):
    training = prepare(models(**changes), tmp_path, {"prompt.stop_at_answer": True})
    prompts = [training.prompter.prompt(question).token_ids for question in ("One?", "And two?", "Three, then?")]
    request = Sampling(4, temperature, 37, seed=0, prompter=training.prompter)
    one_by_one = training.backend.sample(prompts, request)
    monkeypatch.setitem(TOKENS_BETWEEN_READS, "cpu", TOKENS_BETWEEN_READS["cuda"])
    in_runs = training.backend.sample(prompts, request)
    assert not temperature or len({len(sample.token_ids) // 16 for sample in one_by_one}) > 1
    for found, expected in zip(in_runs, one_by_one, strict=True):
        assert (found.token_ids, found.ended) == (expected.token_ids, expected.ended)
        assert [*found.logprobs, found.entropy] == pytest.approx([*expected.logprobs, expected.entropy], abs=1e-4)


def test_the_host_waits_three_times_in_16_tokens(models, tmp_path, monkeypatch):
    monkeypatch.setitem(TOKENS_BETWEEN_READS, "cpu", TOKENS_BETWEEN_READS["cuda"])
    training = prepare(models(), tmp_path, {"model.precision": "16bit"})
    # As on a GPU, through the model's own layers.
    monkeypatch.setattr("merf_lite.engine.backends.shared.decoding.can_fold", lambda _: False)

    def waits(tokens):
        request = Sampling(4, 1.0, tokens, seed=0, prompter=training.prompter, stops=False)
        with HostWaits() as counter:
            training.backend.sample([training.rollouts.first_prompt.token_ids], request)
        return counter.count

    assert waits(16 + 64) - waits(16) == 3 * 64 // 16
