"""From problems to judged rollouts, the same way in training and in evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from merf_lite.config import Config
from merf_lite.engine.backends.base import Backend
from merf_lite.engine.backends.sampling import Sample, Sampling, Tokens
from merf_lite.plan import Plan
from merf_lite.prompting import Prompt, Prompter
from merf_lite.runs.records import Rollout, groups_of, is_tied, judge_rollout
from merf_lite.stats import stable_hash
from merf_lite.tasks import Problem, Task

_SAMPLED_PROMPTS = 64


@dataclass
class Batch:
    # One for each group.
    prompts: list[Tokens]
    # One for each rollout.
    samples: list[Sample]
    rollouts: list[Rollout]
    # Tied groups that gave their place to another problem's.
    replaced: list[Rollout] = field(default_factory=list)
    # At the steps where it is measured.
    sampler_gap: dict[str, float] | None = None

    @property
    def completions(self) -> list[Tokens]:
        return [sample.token_ids for sample in self.samples]

    @property
    def group_size(self) -> int:
        return len(self.samples) // len(self.prompts)

    @property
    def sampled(self) -> list[Rollout]:
        """With the replaced groups, in the order of sampling."""
        return sorted(self.rollouts + self.replaced, key=lambda rollout: rollout.group)

    @property
    def tied_places(self) -> list[int]:
        return [place for place, group in enumerate(groups_of(self.rollouts)) if is_tied(group)]

    def rows(self, place: int) -> range:
        return range(place * self.group_size, (place + 1) * self.group_size)

    def put(self, places: Sequence[int], fresh: "Batch") -> None:
        """Puts another batch's groups in these places."""
        for source, place in enumerate(places):
            self.prompts[place] = fresh.prompts[source]
            for old, new in zip(self.rows(place), fresh.rows(source), strict=True):
                self.replaced.append(replace(self.rollouts[old], advantage=0.0))
                self.samples[old], self.rollouts[old] = fresh.samples[new], fresh.rollouts[new]


def roll_out(
    backend: Backend, task: Task, problems: Sequence[Problem], motivations: Sequence[str], sampling: Sampling, step: int
) -> Batch:
    """A judged group for each problem, under the motivation text at its place, numbered from `first_prompt`."""
    prompter = sampling.prompter
    prompts = [prompter.prompt(problem.question, text) for problem, text in zip(problems, motivations, strict=True)]
    token_ids: list[Tokens] = [prompt.token_ids for prompt in prompts]
    samples = backend.sample(token_ids, sampling)

    def judged(sample: Sample, group: int) -> Rollout:
        return judge_rollout(
            task,
            problems[group],
            prompts[group].prefill + prompter.decode(sample.token_ids),
            step=step,
            group=sampling.first_prompt + group,
            motivated=bool(motivations[group]),
            tokens=len(sample.token_ids),
            entropy=sample.entropy / len(sample.token_ids),
            ended=sample.ended or "length",
        )

    return Batch(token_ids, samples, [judged(each, i // sampling.per_prompt) for i, each in enumerate(samples)])


def evaluation_sampling(config: Config, prompter: Prompter) -> Sampling:
    """The same random numbers at every step and in `merf-lite eval`, so that a change in score comes from the model."""
    seed = stable_hash("eval", config.train.seed)
    return Sampling(config.eval.samples, config.eval.temperature, config.train.max_new_tokens, seed, prompter)


class RolloutMaker:
    """Makes a run's rollouts. Building one measures every prompt that the run will use."""

    def __init__(self, plan: Plan, prompter: Prompter) -> None:
        self._plan = plan
        self._prompter = prompter
        self._train = {problem.id: problem for problem in plan.train_problems}
        uses = [(plan.train_problems, plan.motivation_text), (plan.validation_problems, "")]
        uses += [([each.problem for each in plan.demonstrations], "")]
        uses += [(plan.test_problems, text) for text in plan.eval_motivations.values()]
        self.longest_prompt = max(
            len(prompter.prompt(problem.question, text).token_ids) for problems, text in uses for problem in problems
        )
        self.max_length = self.longest_prompt + plan.config.train.max_new_tokens

    @property
    def first_prompt(self) -> Prompt:
        return self._prompter.prompt(self._plan.schedule[0].question, self._plan.motivation_text)

    @property
    def training_prompts(self) -> Iterator[Tokens]:
        """A sample that holds both kinds of prompt if a schedule leaves some without the motivation."""
        plan = self._plan
        for text in {plan.motivation_text, "" if plan.config.train.mixes_motivations else plan.motivation_text}:
            for problem in plan.schedule[:_SAMPLED_PROMPTS]:
                yield self._prompter.prompt(problem.question, text).token_ids

    def for_training(self, backend: Backend, problem_ids: Sequence[str], step: int) -> Batch:
        plan, train = self._plan, self._plan.config.train
        seed = stable_hash("train", train.seed, step)
        sampling = Sampling(train.group_size, train.temperature, train.max_new_tokens, seed, self._prompter)
        motivated = plan.motivated_prompts(step)
        motivations = [plan.motivation_text if place < motivated else "" for place in range(len(problem_ids))]
        batch = roll_out(backend, plan.task, [self._train[key] for key in problem_ids], motivations, sampling, step)

        spares, used = plan.spares(step), 0
        for _ in range(train.replace_tied):
            places = batch.tied_places[: len(spares) - used]
            if not places:
                break
            # A replacement keeps its place's motivation, so that the schedule holds.
            problems, texts = spares[used : used + len(places)], [motivations[place] for place in places]
            later = replace(sampling, first_prompt=len(problem_ids) + used)
            batch.put(places, roll_out(backend, plan.task, problems, texts, later, step))
            used += len(places)
        return batch

    def for_evaluation(self, backend: Backend, problems: Sequence[Problem], motivation_text: str, step: int) -> Batch:
        sampling = evaluation_sampling(self._plan.config, self._prompter)
        return roll_out(backend, self._plan.task, problems, [motivation_text] * len(problems), sampling, step)
