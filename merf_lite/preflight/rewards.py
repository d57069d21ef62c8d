"""Tries the judge on answers with known scores: references, non-answers, and each outcome's example reply."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from merf_lite.completion import ANSWER_CLOSE, ANSWER_OPEN, THINK_CLOSE, THINK_OPEN, tagged
from merf_lite.preflight.findings import Finding, Level, quoted
from merf_lite.rubric import Score, Verdict
from merf_lite.tasks import Problem, Task

_NOTHING = "a reply with no text"
_LIST = "a list of several answers"
_SEPARATORS = (", ", " or ", "\n", ANSWER_CLOSE + ANSWER_OPEN)


def check_rewards(task: Task, problems: Sequence[Problem], prefill: str) -> list[Finding]:
    references = [(problem, text) for problem in problems if (text := task.reference_completion(problem)) is not None]
    return [_reference(task, references, prefill), _degenerate(task, problems), _witnesses(task)]


def _reference(task: Task, references: Sequence[tuple[Problem, str]], prefill: str) -> Finding:
    if not references:
        return Finding("reference", "ok", "The task gives no reference answers, so none was tried.")
    full = round(sum(max(each.points for each in criterion.outcomes) for criterion in task.rubric.criteria), 9)
    judged = [(problem, *_judged(task, problem, text)) for problem, text in references]

    def some(failures: Sequence[tuple[Problem, Verdict, Score]]) -> str:
        problem, verdict, score = failures[0]
        lost = next(c.name for c in task.rubric.criteria if score.points[c.name] < max(o.points for o in c.outcomes))
        why = verdict.reasons.get(lost) or verdict.outcomes[lost]
        return (
            f"{len(failures)} of {len(judged)} reference answers earn less than the full {full:g} points. "
            f"{quoted(problem.answer)}, to {quoted(problem.question)}, earns {score.reward:g} "
            f"({lost}: {quoted(why, 120)})."
        )

    if unsolved := [each for each in judged if not each[2].solved]:
        level: Level = "error" if len(unsolved) == len(judged) else "warning"
        remedy = (
            "Fix those answers or the judge. If the judge wants more than the bare answer, a Python task gives "
            "the whole reply in reference(problem)."
        )
        return Finding("reference", level, some(unsolved), remedy)
    if short := [each for each in judged if each[2].reward < full]:
        return Finding(
            "reference", "warning", some(short), "Check that a good answer can earn every criterion at once."
        )

    problem, text = references[0]
    best = max((_judged(task, problem, each)[1] for each in _continuing(prefill, text)), key=lambda each: each.reward)
    if best.reward < full:
        return Finding(
            "reference",
            "warning",
            f"Every reply starts with {quoted(prefill)}, and after that a right answer earns "
            f"{best.reward:g} of {full:g} points.",
            f"Set prompt.prefill to the start of a reply that the judge accepts, such as {THINK_OPEN}, or to nothing.",
        )
    return Finding("reference", "ok", f"All {len(judged)} reference answers tried earn the full {full:g} points.")


def _continuing(prefill: str, completion: str) -> list[str]:
    """The ways in which a model could go on from the prefill to this completion's answer."""
    ways = [prefill + completion, prefill + completion.removeprefix(THINK_OPEN), prefill + THINK_CLOSE + completion]
    if ANSWER_OPEN in completion:
        answer = completion.rpartition(ANSWER_OPEN)[2]
        ways += [prefill + answer, prefill + ANSWER_OPEN + answer]
    return [completion] if completion.startswith(prefill) else ways


def _degenerate(task: Task, problems: Sequence[Problem]) -> Finding:
    tried: dict[str, int] = defaultdict(int)
    solved: dict[str, list[Problem]] = defaultdict(list)
    favoured: dict[str, list[Problem]] = defaultdict(list)
    for index, problem in enumerate(problems):
        others = [*problems[index + 1 :], *problems[:index]]
        wrong = _wrong_answers(task, problem, others)
        for name, completions in _dodges(task, problem, list(wrong)).items():
            scores = [_judged(task, problem, completion)[1] for completion in completions]
            tried[name] += 1
            if any(score.solved for score in scores):
                solved[name].append(problem)
            elif wrong and max(score.reward for score in scores) > max(wrong.values()):
                favoured[name].append(problem)

    def worst(found: dict[str, list[Problem]], what: str) -> tuple[float, str]:
        names = sorted(found, key=lambda name: -len(found[name]) / tried[name])
        counts = "; ".join(f"{name}, on {len(found[name])} of {tried[name]} problems" for name in names)
        example = quoted(found[names[0]][0].question)
        return len(found[names[0]]) / tried[names[0]], f"{what}: {counts}. One of those is {example}."

    remedy = "Training finds such answers. Have the judge read one answer, and compare all of it with the right one."
    if solved:
        share, message = worst(solved, "Answers that do no work count as solved")
        remedy += " If such an answer is right here, a Python task names others to try in degenerate(problem)."
        return Finding("degenerate", "error" if share > 0.5 else "warning", message, remedy)
    if favoured:
        share, message = worst(favoured, "Answers that do no work earn more than a wrong attempt")
        if share > 0.5:
            return Finding("degenerate", "warning", message, remedy)
    return Finding("degenerate", "ok", f"None of these counts as solved: {', '.join(tried)}.")


def _wrong_answers(task: Task, problem: Problem, others: Sequence[Problem]) -> dict[str, float]:
    """Up to two other problems' answers that are wrong for this one, and what each earns."""
    candidates = {other.answer: other for other in others if other.answer not in ("", problem.answer)}
    wrong = {}
    for answer, other in islice(candidates.items(), 2):
        score = _judged(task, problem, task.reference_completion(other) or tagged(answer))[1]
        if not score.solved:
            wrong[answer] = score.reward
    return wrong


def _dodges(task: Task, problem: Problem, wrong: Sequence[str]) -> dict[str, list[str]]:
    """By description, the ways of writing each answer that does no work."""
    dodges = {name: [completion] for name, completion in task.degenerate_completions(problem).items()}
    # A task that names its own knows best what listing every option means for it.
    if dodges.keys() == Task.degenerate_completions(task, problem).keys():
        dodges[_NOTHING] = [""]
        if wrong and problem.answer:
            # The right answer is in the middle, so that a judge that reads only the first or the last is not blamed.
            dodges[_LIST] = [tagged(between.join([wrong[0], problem.answer, wrong[-1]])) for between in _SEPARATORS]
    return dodges


def _witnesses(task: Task) -> Finding:
    examples = [
        (criterion.name, outcome.name, outcome.witness)
        for criterion in task.rubric.criteria
        for outcome in criterion.outcomes
        if outcome.witness is not None
    ]
    for criterion, outcome, witness in examples:
        given = task.judge(task.witness_problem, witness).outcomes[criterion]
        if given != outcome:
            return Finding(
                "outcomes",
                "warning",
                f"The outcome '{outcome}' of '{criterion}' may be unreachable: its own example, {quoted(witness)}, "
                f"is judged '{given}'.",
                "Fix the judge, or the example.",
            )
    if not examples:
        return Finding("outcomes", "ok", "The rubric gives no examples of its outcomes, so none was tried.")
    return Finding("outcomes", "ok", f"The judge gives each of {len(examples)} outcomes to that outcome's example.")


def _judged(task: Task, problem: Problem, completion: str) -> tuple[Verdict, Score]:
    verdict = task.judge(problem, completion)
    return verdict, task.rubric.score(verdict)
