"""Models with random weights and a tokenizer made on the spot, for checks that need no network."""

from pathlib import Path
from typing import Any

import torch

QWEN_1_5B: dict[str, Any] = {
    "vocab_size": 151_936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32_768,
    "tie_word_embeddings": True,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
}
TINY: dict[str, Any] = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    # Wider than the default, so that the output depends visibly on the prompt.
    "initializer_range": 0.1,
}
# vLLM has no attention kernel for smaller heads, and a 4-bit block is 64 weights.
TINY_FOR_VLLM = TINY | {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1}

_KEPT_MODULES, KEPT_LAYERS = ["lm_head", "model.layers.0.self_attn", "model.layers.1.mlp"], 7
_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_tokenizer(vocab_size: int, answer_every: int) -> Any:
    """Encodes text a byte a token. The rest of the vocabulary is filler that only a model can write.

    One filler in `answer_every` is a whole answer block. So a random model earns Countdown's format score in some
    rollouts and not in others, and the real judge gives a real gradient.
    """
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    tokens = _SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens += [f"w{n}" if n % answer_every else f"<answer>{n}</answer>" for n in range(len(tokens), vocab_size)]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges=[]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(_SPECIAL)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=_CHAT_TEMPLATE
    )


def save_random_model(folder: Path, model_type: str, shape: dict[str, Any], answer_every: int = 8) -> Path:
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = byte_tokenizer(shape["vocab_size"], answer_every)
    ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **shape, **ids), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_prequantized(model: Path, folder: Path) -> Path:
    """A copy in 4 bits that keeps `KEPT_LAYERS` linear layers in 16, as Unsloth's copies of hub models keep some."""
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    nf4 = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.bfloat16,
        llm_int8_skip_modules=_KEPT_MODULES,
    )
    quantized = AutoModelForCausalLM.from_pretrained(model, quantization_config=nf4, device_map="cpu")
    quantized.save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return folder
