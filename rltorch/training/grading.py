"""Grading all the runs of a job, in chunks that fit the cache and are shared among threads."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from rltorch.metrics.catalog import Metric
from rltorch.metrics.grader import Grader, Grades
from rltorch.metrics.views import Estimate
from rltorch.training import estimates
from rltorch.training.driver import Driver
from rltorch.training.threads import in_parallel

Keeper = Callable[[slice, Estimate], None]  # takes some runs and their estimates


class Grading:
    def __init__(self, driver: Driver, grader: Grader, legal: Tensor, threads: int, diverged: Tensor) -> None:
        """`legal` is for a problem with no model. Both it and `diverged`, [settings], may fill as training goes."""
        self.driver, self.grader, self.legal, self.threads, self.diverged = driver, grader, legal, threads, diverged
        self.config, self.settings = driver.config, len(diverged)

    def seeds_are_alike(self) -> bool:
        """Whether all the runs of a setting must get the same grades."""
        if self.grader.player or self.grader.by_seed or self.grader.asked:
            return False
        tables = estimates.tables(self.driver, slice(None)).values()
        by_setting = (table.reshape(self.settings, self.config.seeds, -1).numpy() for table in tables)
        return all((table == table[:, :1]).all() for table in by_setting)

    def estimate(self, runs: slice, steps: int) -> Estimate:
        """Of runs of one setting and one model."""
        setting, seed = divmod(runs.start, self.config.seeds)
        truth = self.grader.truth(setting, seed, steps)
        legal = truth.mdp.legal[: self.driver.env.n_states] if truth else self.legal
        gamma = self.grader.settings[setting]["gamma"]
        return estimates.estimate(self.driver, runs, legal, truth.mdp if truth else None, gamma)

    @cached_property
    def reads_seeds_together(self) -> bool:
        """Where each seed has its own model: whether the estimates of many can be read with that of the first."""
        first, *others = (truth.mdp.legal for truth in self.grader.all_truths())
        return self.driver.blueprint.agent.has_action_values() and all(map(first.equal, others))

    def grade(
        self, metrics: list[Metric], keep: Keeper | None = None, choosing: bool = False, alike: bool = False
    ) -> Grades:
        """Each as [settings, seeds], worked out a few runs at a time, or from one run where seeds are `alike`."""
        if not metrics and keep is None:
            return {}
        seeds, cells, steps = self.config.seeds, self.grader.cells, self.driver.steps()
        chunk = seeds if alike else max(1, min(2**20 // cells, max(100_000 // cells, seeds // 4)))
        if self.grader.by_seed and not self.reads_seeds_together:
            chunk = 1

        def one(runs: slice) -> list[tuple[slice, Grades]]:
            read = slice(runs.start, runs.start + 1) if alike else runs
            estimate = self.estimate(read, steps)
            if keep:
                keep(read, estimate)
            if self.diverged[runs.start // seeds]:
                return []
            if alike or not self.grader.by_seed:
                return [(runs, graded(read, estimate))]
            each = [slice(run, run + 1) for run in range(runs.start, runs.stop)]
            parts = zip(*(part.split(1) for part in estimate), strict=True)
            return [(run, graded(run, Estimate(*part))) for run, part in zip(each, parts, strict=True)]

        def graded(runs: slice, estimate: Estimate) -> Grades:
            tables = partial(estimates.tables, self.driver, runs)
            return self.grader.grade(metrics, runs, steps, estimate, tables, choosing)

        chunks = [
            slice(base + first, base + min(first + chunk, seeds))
            for base in range(0, self.driver.runs, seeds)
            for first in range(0, seeds, chunk)
        ]
        parts = in_parallel(one, chunks, 1 if self.grader.player or self.grader.by_seed else self.threads)
        grades: Grades = {}
        for runs, part in itertools.chain.from_iterable(parts):
            for name, grade in part.items():
                if name not in grades:
                    grades[name] = torch.full((self.driver.runs,), math.nan, dtype=torch.float64)
                grades[name][runs] = grade
        return {name: grade.view(self.settings, -1) for name, grade in grades.items()}
