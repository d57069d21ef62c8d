"""A Python task file: a `rubric`, a `judge`, and problems from a function or a file."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from merf_lite.completion import last_answer, last_lines, loose_answer, tagged
from merf_lite.errors import MerfError, suggest
from merf_lite.rubric import CORRECTNESS, Criterion, Outcome, Rubric, Verdict
from merf_lite.tasks.copies import copy_beside
from merf_lite.tasks.own.checks import SUM
from merf_lite.tasks.own.own_task import OwnTask
from merf_lite.tasks.own.python_source import Source
from merf_lite.tasks.own.rows import make_problem, read_answers, read_question, read_slice
from merf_lite.tasks.own.settings import Layout, TaskFileSettings, with_default_sources
from merf_lite.tasks.own.text import shown
from merf_lite.tasks.readers import Row, as_text
from merf_lite.tasks.readers.limits import check_row_count
from merf_lite.tasks.task import Problem

_EXAMPLE = "`merf-lite new-task NAME.py` writes an example."


class PythonTask(OwnTask):
    worked_reply_remedy = "Define `worked_reply(problem)` in the task file, or give replies in warm_start.file"

    def __init__(self, settings: TaskFileSettings) -> None:
        self.source = Source(Path(settings.name))
        self.names = vars(self.source.load())
        self.rubric = self._defined("rubric", Rubric, "a Rubric", None)
        if fault := self.rubric.fault():
            raise self._error(f"has a rubric that cannot be used: {fault}")
        if not callable(self.names.get("judge")):
            raise self._error(f"has no function `judge(problem, completion)`. {_EXAMPLE}")

        file, test_file = (str(self._defined(name, str | Path, "a path", "")) for name in ("DATA", "TEST_DATA"))
        super().__init__(with_default_sources(settings, file, test_file), Layout(), needs_answer=False)
        self.files = [self._beside(name) for name in self._defined("FILES", list | tuple, "a list of paths", ())]
        example = self._defined("EXAMPLE", Mapping, "a dict, like a row", {})
        self.witness_problem = self.problem_from_row(Row(example, settings.name, 1, "example")) if example else SUM
        self._try_witnesses(has_example=bool(example))

    def judge(self, problem: Problem, completion: str) -> Verdict:
        about = _about(problem)
        with self.source.running(f"when it judged the completion {shown(completion)} {about}"):
            # A judge that pops from a list must not change the problem for the next rollout.
            found = self.names["judge"](replace(problem, data=copy.deepcopy(problem.data)), completion)
        criteria = {criterion.name: criterion for criterion in self.rubric.criteria}
        if len(criteria) == 1 and isinstance(found, str | tuple):
            found = dict.fromkeys(criteria, found)
        if not isinstance(found, Mapping) or found.keys() != criteria.keys():
            example = {name: criterion.outcomes[0].name for name, criterion in criteria.items()}
            raise self._error(
                f"has a judge that returned {repr(found)[:80]} {about}. Name an outcome for each criterion: {example}."
            )
        findings = {name: self._finding(criterion, found[name], about) for name, criterion in criteria.items()}
        answer = last_answer(completion)
        return Verdict(
            outcomes={name: outcome.name for name, (outcome, _) in findings.items()},
            reasons={
                name: reason or _default_reason(criteria[name], outcome, problem, answer)
                for name, (outcome, reason) in findings.items()
            },
            answer=answer,
        )

    def solved_in_any_format(self, problem: Problem, completion: str) -> bool:
        loose = loose_answer(completion)
        answers = dict.fromkeys((loose, last_lines(loose)))
        return any(self.rubric.score(self.judge(problem, tagged(answer))).solved for answer in answers)

    def reference_completion(self, problem: Problem) -> str | None:
        if not callable(self.names.get("reference")):
            return super().reference_completion(problem)
        with self.source.running(f"in reference() {_about(problem)}"):
            completion = self.names["reference"](problem)
        return None if completion is None else str(completion)

    def worked_reply(self, problem: Problem) -> str | None:
        if not callable(self.names.get("worked_reply")):
            return None
        with self.source.running(f"in worked_reply() {_about(problem)}"):
            reply = self.names["worked_reply"](replace(problem, data=copy.deepcopy(problem.data)))
        if not isinstance(reply, str | None):
            raise self._error(f"has a `worked_reply` that gave {repr(reply)[:80]}. Return the reply's text, or None.")
        return reply

    def degenerate_completions(self, problem: Problem) -> dict[str, str]:
        if not callable(self.names.get("degenerate")):
            return super().degenerate_completions(problem)
        with self.source.running(f"in degenerate() {_about(problem)}"):
            completions = self.names["degenerate"](problem)
        if not isinstance(completions, Mapping):
            raise self._error('has a `degenerate` that gave no dict. Return {"a description": "a completion"}, or {}.')
        return {str(description): str(completion) for description, completion in completions.items()}

    def identity(self) -> dict[str, str]:
        """Ignores blank lines and trailing spaces, which editors change on their own."""
        contents = {
            path: "\n".join(filter(None, map(str.rstrip, text.split("\n")))).encode()
            for path, text in self.source.texts.items()
        }
        contents |= {path: path.read_bytes() for path in self.files}
        return {self._label(path): hashlib.sha256(content).hexdigest() for path, content in contents.items()}

    def copy_into(self, run_folder: Path) -> dict[str, Any]:
        name = copy_beside(self.source.path, [*self.source.texts, *self.files], run_folder)
        return super().copy_into(run_folder) | {"name": name}

    def _has_problems(self) -> bool:
        return super()._has_problems() or callable(self.names.get("problems"))

    def _read_problems(self) -> list[Problem]:
        if not self._has_problems():
            raise self._error(
                "has no problems. Define `problems()` or `DATA`, or name a file with --file or task.file."
            )
        return super()._read_problems() if self.settings.file else self._generated("problems")

    def _read_test_problems(self) -> list[Problem]:
        is_generated = not self.settings.test_file and callable(self.names.get("test_problems"))
        return self._generated("test_problems") if is_generated else super()._read_test_problems()

    def _generated(self, function: str) -> list[Problem]:
        source, rows = f"{function}() of {self.source.path}", []
        with self.source.running(f"in {function}()"):
            values = self.names[function]()
            for number, value in enumerate(values if isinstance(values, Iterable) else (), 1):
                check_row_count(source, number)
                if not isinstance(value, Mapping):
                    raise Row({}, source, number, "item").error(
                        'it is not a dict. Give {"question": ..., "answer": ...}.'
                    )
                rows.append(Row(value, source, number, "item"))
        if not rows:
            raise MerfError(f"{source} gave no problems. Let it return or yield a dict for each.")
        return self._usable(rows)

    def _problem(self, row: Row, layout: Layout) -> Problem:
        try:
            data = json.loads(json.dumps(row.as_written(), default=_as_json))
        except (TypeError, ValueError, RecursionError):
            raise row.error(
                "it holds a value that cannot be stored as JSON. Use text, numbers, lists and dicts."
            ) from None
        data.pop("completion", None)
        # A custom judge may mean anything by `target` or `label`, so only `answer` is taken as the reference.
        answer = "".join(read_answers(row, layout)) if layout.answer_column == "answer" else ""
        return make_problem(read_question(row, layout), answer, read_slice(row, layout), data)

    def _finding(self, criterion: Criterion, found: Any, about: str) -> tuple[Outcome, str]:
        name, reason = found if isinstance(found, tuple) and len(found) == 2 else (found, "")
        for outcome in criterion.outcomes:
            if isinstance(name, str) and outcome.name == name:
                return outcome, as_text(str(reason))[:1000]
        choice = suggest(str(name)[:80], [outcome.name for outcome in criterion.outcomes])
        raise self._error(
            f"has a judge that returned {repr(name)[:80]} for {criterion.name} {about}. "
            f"Return an outcome's name, not its points. {choice}"
        )

    def _try_witnesses(self, has_example: bool) -> None:
        for criterion in self.rubric.criteria:
            for outcome in criterion.outcomes:
                if outcome.witness is None:
                    continue
                if not has_example:
                    raise self._error(
                        "has example replies (`witness`), but no sample row to score them on. Define `EXAMPLE`."
                    )
                found = self.judge(self.witness_problem, outcome.witness).outcomes[criterion.name]
                if found != outcome.name:
                    raise self._error(
                        f"has a judge that gives '{found}' for the example reply of {criterion.name} '{outcome.name}', "
                        f"{shown(outcome.witness)}. Fix the judge, or that outcome's `witness`."
                    )

    def _defined(self, name: str, kind: Any, what: str, default: Any) -> Any:
        value = self.names.get(name, default)
        if not isinstance(value, kind):
            raise self._error(f"must define `{name}` as {what}. {_EXAMPLE}")
        return value

    def _beside(self, name: object) -> Path:
        path = self.source.path.parent / str(name)
        if not path.is_file() or ".." in Path(str(name)).parts or not path.is_relative_to(self.source.path.parent):
            raise self._error(f"lists '{name}' in FILES, which is no file in its folder. Put it there.")
        return path

    def _label(self, path: Path) -> str:
        is_main = path == self.source.path
        return "task file" if is_main else f"task's {path.relative_to(self.source.path.parent).as_posix()}"

    def _error(self, message: str) -> MerfError:
        return MerfError(f"The task file {self.source.path} {message}")


def _default_reason(criterion: Criterion, outcome: Outcome, problem: Problem, answer: str | None) -> str:
    """A lesser outcome's condition, such as "it is not", makes sense only below the best one's."""
    if outcome.points == max(each.points for each in criterion.outcomes):
        return outcome.condition
    reason = f"the judge gave '{outcome.name}'"
    if criterion.name == CORRECTNESS and problem.answer:
        reason += f" (expected {shown(problem.answer)}, got {shown(answer) if answer else 'no answer'})"
    return reason


def _about(problem: Problem) -> str:
    return f"on the problem {problem.id} ({shown(problem.question)})"


def _as_json(value: Any) -> Any:
    """NumPy's numbers and arrays become Python's, and dates and decimals become text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset) or " at 0x" in repr(value):
        raise TypeError  # Their text differs from one process to the next.
    return as_text(value)
