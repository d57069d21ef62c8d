"""A task file that a random model solves one time in eight, whatever its prompt."""

from zlib import crc32

from merf_lite import Criterion, Outcome, Rubric

OUTCOMES = [Outcome("won", 1, "you win"), Outcome("close", 0.5, "you come close"), Outcome("lost", 0, "you lose")]
rubric = Rubric([Criterion("correctness", OUTCOMES)])


def problems():
    return [{"question": f"Draw {number * 37}.", "answer": "secret-answer"} for number in range(40)]


def judge(problem, completion):
    return {"correctness": (["won", "close", "close", *["lost"] * 5][crc32(completion.encode()) % 8], "secret-reason")}


def reference(problem):
    return None


def degenerate(problem):
    return {}
