"""Computes shared text once: the prompts' common start, each question, and whatever start a group's rollouts share.

Attention is replaced by one in which a token sees what it would see if its sequence stood alone. The results equal
the plain computation's, within rounding.
"""

from transformers import PreTrainedConfig

# In these, tokens meet only in plain causal attention, and the logits are the output layer's product as it is.
# one_token.py also relies on their layers being built alike.
_ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")
_LENGTH_DEPENDENT_ROPE = ("dynamic", "longrope")


def obstacle(architecture: PreTrainedConfig, max_length: int) -> str | None:
    """Why sharing would be wrong for this model, if it would."""
    if architecture.model_type not in _ARCHITECTURES:
        return f"sharing is not known to be exact for the '{architecture.model_type}' architecture"
    if architecture.is_heterogeneous:
        return "the model's layers differ from each other"
    window = getattr(architecture, "sliding_window", None)
    if window and window < max_length:
        return f"the model attends within a sliding window of {window} tokens"
    if architecture.rope_parameters.get("rope_type") in _LENGTH_DEPENDENT_ROPE:
        return "the model's position encoding depends on the length of the sequence"
    return None
