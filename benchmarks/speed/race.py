"""Has contenders take steps in turn, so that a machine's changing speed bears on all of them alike."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.speed.contenders import Contender, serve
from benchmarks.speed.work import PROMPT_SLACK, Work

Step = dict[str, float]


class Failed(Exception):
    pass


def race(contenders: Mapping[str, Contender], model: str, repeats: int) -> dict[str, list[Step]]:
    """Each contender's timed steps."""
    steps: dict[str, list[Step]] = {name: [] for name in contenders}
    with ExitStack() as stack:
        # With a step to spare, each waits after its last timed one, and takes no time from the next contender.
        pipes = {name: start(stack, serve, contender, model, repeats + 2) for name, contender in contenders.items()}
        for pipe in pipes.values():
            pipe.poll(None)
        # Step 0 compiles kernels and creates the optimizer's state, and is not counted.
        for number in range(repeats + 1):
            for name in list(contenders)[:: -1 if number % 2 else 1]:
                figures = _step(pipes[name], name, contenders[name].work)
                shown = ", ".join(f"{part} {value:.2f}" for part, value in figures.items())
                print(f"{name}, {f'step {number}' if number else 'warm-up'}: {shown}", file=sys.stderr)
                steps[name] += [figures] if number else []
    return steps


def race_by_process(contenders: Mapping[str, Contender], model: str, repeats: int) -> dict[str, list[Step]]:
    """For a GPU, most of which vLLM keeps: each has the card alone, twice. One that fails has no steps."""
    steps: dict[str, list[Step]] = {name: [] for name in contenders}
    for name in [*contenders, *reversed(list(contenders))]:
        try:
            steps[name] += race({name: contenders[name]}, model, repeats)[name]
        except Failed as failure:
            print(failure, file=sys.stderr)
    return steps


def _step(pipe: Connection, name: str, work: Work) -> Step:
    figures, tokens = take_step(pipe, name)
    # Another tokenizer may join or split a word or two where the prompt's parts meet.
    has_prompts = abs(tokens["prompt"] / work.rollouts - work.prompt) <= PROMPT_SLACK
    if not has_prompts or tokens["completion"] != work.rollouts * work.completion:
        raise Failed(f"{name} did other work than was asked: {tokens} tokens, for {work}.")
    return figures | {"trained_tokens": tokens["trained"]}


def take_step(pipe: Connection, name: str) -> tuple[Step, dict[str, int]]:
    """Its seconds and tokens."""
    _receive(pipe, name)
    pipe.send(True)
    return _receive(pipe, name)


def end_early(pipe: Connection, name: str) -> None:
    _receive(pipe, name)
    pipe.send(False)


def start(stack: ExitStack, target: Callable[..., None], *arguments: Any) -> Connection:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(*arguments, theirs))
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(ours.close)
    return ours


def _receive(pipe: Connection, name: str) -> Any:
    try:
        return pipe.recv()
    except EOFError:
        raise Failed(f"{name} ended early. Its error is above; if there is none, memory ran out.") from None
