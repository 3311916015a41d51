"""Training candidates, as many as can be in one batch, and keeping their scores."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from rltorch import envs
from rltorch.agents.parts.schedules import LEVELS
from rltorch.config import compose
from rltorch.config.checks import Grid
from rltorch.config.overrides import Values
from rltorch.config.schema import Config, Setting
from rltorch.envs.problem import Problem
from rltorch.errors import Diverged
from rltorch.results.result import Result
from rltorch.training import setup
from rltorch.training.schedule import Schedule
from rltorch.tuning.space import distinct

BATCH_CELLS = 2**25  # of all the tables that train at once
POINTS = 5  # on the curves that break ties


@dataclass(frozen=True)
class Chosen(Config):
    """A batch that holds only some points of a grid. One that is made from it with other grids holds all of theirs."""

    points: tuple[Setting, ...] = ()
    of_grids: dict[str, Grid] | None = None

    def settings(self) -> list[Setting]:
        return list(self.points) if self.grids() == self.of_grids else super().settings()


@dataclass
class Trial:
    keys: Values
    scores: list[Tensor] = field(default_factory=list)  # each [seeds, scores], where higher is better
    diverged: bool = False

    @property
    def seeds(self) -> int:
        return sum(map(len, self.scores))

    def add(self, scores: Tensor | None) -> None:
        if scores is None or scores.isnan().all():
            self.diverged = True
        else:
            self.scores.append(scores)

    def merit(self) -> list[float]:
        """Means, to as many digits as rounding leaves alone. A setting that diverged comes last."""
        means = [math.nan] if self.diverged or not self.scores else torch.cat(self.scores).nanmean(0).tolist()
        return [-math.inf if math.isnan(mean) else float(f"{mean:.7g}") for mean in means]


class Trials:
    """Every round has seeds of its own, which follow those of the final run. `given` is put under each candidate."""

    def __init__(
        self, given: Values, config: Config, problem: Problem, threads: int, warn: Callable[[str], None]
    ) -> None:
        self.given, self.config, self.threads, self.warn = given, config, threads, warn
        self.problems: dict[str, Problem] = {repr({}): problem}  # by a candidate's env keys
        self.next_run = config.first_run + config.seeds
        self.metric, self.lower_is_better = "", False  # the first result decides
        self.steps = 0  # taken so far

    def problem(self, keys: Values) -> Problem:
        own = {key: value for key, value in keys.items() if key.startswith("env.")}
        if repr(own) not in self.problems:
            self.problems[repr(own)] = envs.load(compose.build(self.given | own).config.env, self.config.seed)
        return self.problems[repr(own)]

    def run(self, trials: list[Trial], seeds: int) -> Iterator[int]:
        """Add so many seeds to each trial. Yields how many trials each batch held."""
        kinds: dict[str, list[Trial]] = {}
        for trial in trials:
            kinds.setdefault(repr(_choices(self._alike(trial.keys))), []).append(trial)
        for kind in kinds.values():
            problem = self.problem(kind[0].keys)
            size = max(1, BATCH_CELLS // (seeds * problem.observations.size * problem.actions.size))
            for batch in (kind[first : first + size] for first in range(0, len(kind), size)):
                result = self._train(self._config([self._alike(trial.keys) for trial in batch], seeds), problem)
                scores = None if result is None else self._scores(result)
                for number, trial in enumerate(batch):
                    trial.add(None if scores is None else scores[number])
                yield len(batch)
        self.next_run += seeds

    def _alike(self, keys: Values) -> Values:
        """Steady exploration is a linear decay that stays where it is, so the two can share a batch."""
        if keys.get("explore.decay") not in ("none", "linear"):
            return keys
        level = LEVELS[self.config.explore.name]
        steady = keys.get(level, self.config.grids()[level][0])
        return keys | {"explore.decay": "linear", "explore.final": steady if keys["explore.decay"] == "none" else 0}

    def _config(self, candidates: list[Values], seeds: int) -> Config:
        quiet = {"seeds": seeds, "first_run": self.next_run, "log_points": POINTS}
        first = compose.build(self.given | candidates[0] | quiet).config
        (usual,) = first.settings()
        points = tuple(usual | {key: float(each[key]) for key in usual if key in each} for each in candidates)

        def grid(key: str) -> tuple[float, ...]:
            return tuple(distinct(point[key] for point in points))

        # What a job prepares for depends on all the values of these.
        lr = replace(first.lr, alpha=grid("lr.alpha")) if "lr.alpha" in usual else first.lr
        spanning = replace(first, lr=lr, gamma=grid("gamma"), q_init=grid("q_init"))
        if "q_spread" in usual:
            spanning = replace(spanning, q_spread=grid("q_spread"))
        return Chosen(**vars(spanning), points=points, of_grids=spanning.grids())

    def _train(self, config: Config, problem: Problem) -> Result | None:
        """None if every setting diverges."""
        with closing(setup.trainer(config, problem, self.threads)) as trainer:
            _grade_late(trainer.monitor.schedule)
            trainer.compile(self.warn)
            try:
                for _ in trainer.run():
                    pass
            except Diverged:
                return None
            result = trainer.result(finished=True)
        self.steps += result.steps
        return result

    def _scores(self, result: Result) -> Tensor:
        """[settings, seeds, scores]: the metric, and then what breaks ties, which are many near an optimum.

        Of settings that were right in every seed, the least likely to fail in the next is the one that was right
        all along, then the one that tried the other actions most, then the one whose estimates move least.
        """
        if not self.metric:
            self.metric = ranking_metric(result, self.config)
            self.lower_is_better = result.lower_is_better(self.metric)
        sign, missing = -1 if self.lower_is_better else 1, torch.full_like(result.metrics["steps"], math.nan)

        def curve(name: str) -> Tensor:
            return result.step_curves[name].y.double() if name in result.step_curves else missing[..., None]

        scores = [
            sign * result.metrics.get(self.metric, missing),
            result.metrics.get("greedy_return", missing),
            sign * curve(self.metric).nanmean(-1),
            curve("exploration").nanmean(-1),
            -curve("start_value").diff().abs().nanmean(-1),
        ]
        return torch.stack(scores, -1).masked_fill(result.metrics["steps"].isnan()[..., None], math.nan)


def ranking_metric(result: Result, config: Config) -> str:
    """The headline, but for an exact return, which gives way to the exact discounted value that agents maximise.

    Under a time limit a policy can earn more than the optimal one, and a search for that finds settings that
    learn badly in a lucky direction. Values under different discounts cannot be compared.
    """
    has_value = bool(result.optimal) and "greedy_value" in result.metrics and len(config.gamma) == 1
    return "greedy_value" if has_value and config.metric is None else result.headline


def _grade_late(schedule: Schedule) -> None:
    """Spend on the last points what a job spends on early ones and pictures. A quick start says little of the end."""
    regular = [schedule.next_regular(0)]
    while len(regular) < POINTS - 1:
        regular.append(schedule.next_regular(regular[-1]))
    schedule.graded = set(regular[::-1][: len(schedule.graded)])
    schedule.early, schedule.snapshots = [], set()


def _choices(keys: Values) -> dict[str, Any]:
    """The keys that cannot differ within a batch."""
    return {key: value for key, value in keys.items() if not isinstance(value, int | float)}
