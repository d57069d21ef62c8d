"""The prompt that a model was trained under, in the forms that other programs read.

A trained model reasons only when it is prompted as in training, and few programs let a user prefill its turn. So an
export's templates write the system prompt, the examples and the prefill themselves.
"""

from dataclasses import dataclass
from typing import Self

from merf_lite.config import Config
from merf_lite.errors import MerfError
from merf_lite.prompting import Prompter

_QUESTION = "merf-lite-question-goes-here"
# Only these: llama.cpp's Jinja refuses JSON's escapes by number.
_JINJA_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


@dataclass(frozen=True)
class ExportedPrompt:
    system: str
    examples: list[dict[str, str]]
    prefill: str
    # The whole prompt is `before + question + after`, with no special token left to add.
    before: str
    after: str
    stop_tokens: list[str]
    stop_token_ids: list[int]
    stop_text: str | None
    max_new_tokens: int
    temperature: float

    @classmethod
    def of(cls, prompter: Prompter, config: Config, motivation: str = "") -> Self:
        """By default without the motivation, as in evaluation."""
        prompt, stop_ids = prompter.prompt(_QUESTION, motivation), sorted(prompter.stop_ids)
        if prompt.text.count(_QUESTION) != 1:
            raise MerfError("The model's chat template rewrites the question, so an export cannot carry its prompt.")
        before, after = prompt.text.split(_QUESTION)
        return cls(
            system=config.prompt.system.strip(),
            examples=[example.model_dump() for example in config.prompt.examples],
            prefill=prompt.prefill,
            before=before,
            after=after,
            stop_tokens=[token for token in prompter.tokenizer.convert_ids_to_tokens(stop_ids) if token],
            stop_token_ids=stop_ids,
            stop_text=prompter.stop_text,
            max_new_tokens=config.train.max_new_tokens,
            temperature=config.eval.temperature,
        )


def chat_template(prompt: ExportedPrompt, original: str | None) -> str:
    """Asks the last message as a new problem. A conversation with its own system message gets the original template."""
    before, after = (f'"{text.translate(_JINJA_ESCAPES)}"' for text in (prompt.before, prompt.after))
    trained = f"{{{{ {before} }}}}{{{{ messages[-1]['content'] }}}}{{{{ {after} }}}}"
    if not original:
        return trained
    condition = "add_generation_prompt and messages[0]['role'] != 'system'"
    # Jinja drops one line end from the end of a template, and one after a block's tag.
    original = original.removesuffix("\n")
    return f"{{% if {condition} %}}\n{trained}{{% else %}}\n{original}{{% endif %}}"


def modelfile(prompt: ExportedPrompt, gguf: str, added_bos: str, context: int) -> str:
    """For Ollama, which adds `added_bos` itself, and whose default penalty on repeats would punish arithmetic."""
    last_question = (
        '{{ $question := "" }}{{ range .Messages }}{{ if eq .Role "user" }}{{ $question = .Content }}{{ end }}{{ end }}'
    )
    before, after = map(_go_text, (prompt.before.removeprefix(added_bos), prompt.after))
    stops = [*prompt.stop_tokens, *filter(None, [prompt.stop_text])]
    parameters = [
        *(("stop", f'"{stop}"') for stop in stops),
        ("temperature", f"{prompt.temperature:g}"),
        ("top_k", 0),
        ("top_p", 1),
        ("repeat_penalty", 1),
        ("num_predict", prompt.max_new_tokens),
        ("num_ctx", context),
    ]
    lines = [f"FROM ./{gguf}", f'TEMPLATE """{last_question}{before}{{{{ $question }}}}{after}"""']
    return "\n".join([*lines, *(f"PARAMETER {name} {value}" for name, value in parameters)]) + "\n"


def _go_text(text: str) -> str:
    """Text that neither ends the Modelfile's quotes nor opens an action of Go's templates.

    Ollama drops what is not printable as it reads the file, and that includes a no-break space.
    """

    def safe(character: str) -> str:
        if character == "\n" or (character.isprintable() and character not in '{"'):
            return character
        return '{{ "' + "".join(f"\\x{byte:02x}" for byte in character.encode()) + '" }}'

    return "".join(map(safe, text))
