"""How good runs are: exactly where there is a model, and by greedy episodes where there is none."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Protocol

import torch
from torch import Tensor

from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.envs.variants import Variants
from rltorch.exact import Solution
from rltorch.metrics import catalog
from rltorch.metrics.catalog import Metric
from rltorch.metrics.truth import Bounds, Truth
from rltorch.metrics.views import Estimate, Play, Runs

Grades = dict[str, Tensor]
MODEL_COST = 200_000  # training steps that take as long as turning to another model


class Player(Protocol):
    """Plays greedy episodes. Those that are `choosing` the best run are not those that score it."""

    cost: int  # training steps that take as long as playing one run's

    def play(self, runs: slice, estimate: Estimate, gamma: float, moves: bool, choosing: bool) -> Play:
        """Without `moves`, it only draws the starts."""


class Grader:
    player: Player | None = None  # for a problem with no model

    def __init__(self, config: Config, problem: Problem, estimates: str) -> None:
        self.config, self.settings, self.estimates = config, config.settings(), estimates
        self.cells = problem.observations.size * problem.actions.size
        self.asked = catalog.asked(config.metrics)
        self.metrics = [metric for metric in (catalog.CATALOG | self.asked).values() if metric.of_runs]
        self.variants = Variants.of(problem) if problem.mdp else None
        self.truths: dict[float, list[Truth]] = {}  # by discount, one for each variant
        if self.variants:
            assert config.horizon is not None
            rows = problem.observations.size
            bounds = [Bounds(mdp, config.horizon, rows, problem.partial) for mdp in self.variants.mdps]
            self.truths = {gamma: [Truth(each, gamma, estimates) for each in bounds] for gamma in config.gamma}

    def all_truths(self) -> list[Truth]:
        return [truth for truths in self.truths.values() for truth in truths]

    def truth(self, setting: int, seed: int, steps: int) -> Truth | None:
        if self.variants is None:
            return None
        return self.truths[self.settings[setting]["gamma"]][self.variants.which(seed, steps)]

    @property
    def by_seed(self) -> bool:
        return self.variants is not None and self.variants.by_seed

    @property
    def cost(self) -> int:
        """Roughly how many training steps take as long as grading one run."""
        if self.player:
            return self.player.cost
        scoring = 0 if self.estimates == "policy" else self.all_truths()[0].bounds.scorer.cost
        return scoring + 2 * self.cells + MODEL_COST * self.by_seed

    def grade(
        self,
        metrics: list[Metric],
        runs: slice,
        steps: int,
        estimate: Estimate,
        tables: Callable[[], dict[str, Tensor]],
        choosing: bool = False,
    ) -> Grades:
        """Each float64 [runs], for runs of one setting and one model that have taken about this many steps."""
        setting, seed = divmod(runs.start, self.config.seeds)
        truth, gamma = self.truth(setting, seed, steps), self.settings[setting]["gamma"]
        if truth is None:
            assert self.player is not None
            play = partial(self.player.play, runs, estimate, gamma, self.estimates != "policy", choosing)
        else:
            play = partial(self._exact_play, truth, estimate.actions)
        view = Runs(*estimate, self.settings[setting], self.estimates, truth, tables, play)
        grades = {metric.name: metric.of_runs(view) for metric in metrics if metric.of_runs}
        return {name: grade.double() for name, grade in grades.items() if grade is not None}

    def _exact_play(self, truth: Truth, actions: Tensor) -> Play:
        if self.estimates == "policy":
            return Play()
        value, total, endless, gain = map(torch.from_numpy, truth.bounds.scorer(actions, truth.gamma))
        return Play(
            value if type(truth.optimum) is Solution else None,
            total,
            endless if truth.should_finish else None,
            gain if truth.bounds.continuing else None,
        )

    def targets(self, names: set[str], steps: int) -> list[dict[str, float]]:
        """For each setting, the best of each of these metrics. Where seeds have their own models, its mean."""
        if self.variants is None:
            return []
        by_gamma = {}
        for gamma, truths in self.truths.items():
            among = truths if self.by_seed else [truths[self.variants.which(0, steps)]]
            bests = {"value": [truth.optimum.value if truth.optimum else None for truth in among]}
            bests |= {m.name: [m.best(truth) for truth in among] for m in self.metrics if m.best and m.name in names}
            known = {name: [best for best in each if best is not None] for name, each in bests.items()}
            by_gamma[gamma] = {name: fmean(each) for name, each in known.items() if len(each) == len(among)}
        return [by_gamma[setting["gamma"]] for setting in self.settings]
