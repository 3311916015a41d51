"""Watching a job: its curves along the way, and its final figures."""

import math
import time
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts.batch import ERROR
from rltorch.envs.gym.live import LiveEnv
from rltorch.metrics.catalog import CATALOG
from rltorch.metrics.grader import Grader, Grades
from rltorch.metrics.views import Totals, row_sums
from rltorch.results.curves import Curve, episode_curves
from rltorch.results.result import ranking_metric, typical_seed
from rltorch.results.snapshots import Snapshot
from rltorch.training import estimates
from rltorch.training.driver import Driver
from rltorch.training.grading import Grading
from rltorch.training.schedule import Schedule

FLUSH_TICKS = 2**18  # float32 tallies lose little over this many
SPEED = "steps_per_second"
SNAPSHOT_STATES = 2**20  # over all the settings that are pictured at one point


class Monitor:
    """Every curve covers all seeds. Grades that would cost too much skip some points."""

    def __init__(self, driver: Driver, grader: Grader, legal: Tensor, threads: int) -> None:
        self.driver, self.grader, self.config = driver, grader, driver.config
        config = self.config
        self.settings = driver.runs // config.seeds
        # Runs can wait for each other at an episode, unless that would change how their copies share a table.
        self.axis = "episode" if config.episodes and not driver.shared else "step"
        self.schedule = self.scheduled()
        ticks = self.schedule.end
        self.last_tenth = math.ceil(9 * ticks / 10) if config.steps and ticks >= 10 else 0  # its tick
        # Rewards, errors, and the return and the steps of dropped episodes.
        self.sums = torch.zeros(4, driver.runs, dtype=torch.float64)
        self.previous = self.late = self.totals()  # at the last point, and when the last tenth began
        self.previous_amounts = self.amounts()
        self.points: dict[str, list[tuple[int, Tensor]]] = {}  # each point is [settings, seeds]
        self.moments: dict[int, tuple[float, int]] = {}  # at each x, the time of day and the steps of a run
        self.snapshots: list[Snapshot] = []
        self.diverged = torch.zeros(self.settings, dtype=torch.bool)
        self.grading = Grading(driver, grader, legal, threads, self.diverged)
        self.rewarded, self.seconds = False, 0.0

    def scheduled(self) -> Schedule:
        live = isinstance(self.driver.env, LiveEnv)
        return Schedule(self.config, self.grader, self.axis, self.driver.ticks_per_step, live)

    def next_point(self, after: int) -> int:
        """In ticks, or by the `axis` in episodes."""
        return self.schedule.next_point(after)

    def by_run(self, x: Tensor) -> Tensor:
        return row_sums(x.reshape(self.driver.runs, -1))

    def saw_reward(self) -> bool:
        tally = self.driver.copies.tally
        return self.rewarded or bool(tally.earned.any() or tally.score.any())

    def flush(self) -> None:
        """Move the copies' tallies into the runs' float64 sums. When that happens affects their rounding."""
        c = self.driver.copies
        self.rewarded = self.saw_reward()
        for total, part in zip(self.sums, (c.tally.earned, c.variables[ERROR]), strict=False):
            total += self.by_run(part)
            part.zero_()

    def drop_open_episodes(self) -> None:
        tally = self.driver.copies.tally
        self.sums[2:] += torch.stack([self.by_run(tally.score), self.by_run(tally.age)])

    def totals(self) -> Totals:
        tally, (earned, error, lost_return, lost_steps) = self.driver.copies.tally, self.sums.clone()
        steps, episodes, score, age = map(self.by_run, (tally.steps, tally.episodes, tally.score, tally.age))
        return Totals(steps, earned, error, episodes, earned - score - lost_return, steps - age - lost_steps)

    def amounts(self) -> Grades:
        return {name: self.by_run(total) for name, total in self.driver.copies.tally.amounts.items()}

    def online(self, totals: Totals, amounts_before: Grades) -> Grades:
        """The metrics of a stretch of training."""
        values = {name: metric.of_totals(totals) for name, metric in CATALOG.items() if metric.of_totals}
        for name, total in self.amounts().items():
            values[name] = total if CATALOG[name].cumulative else totals.per_step(total - amounts_before.get(name, 0))
        return values

    def start(self) -> None:
        """Grade the runs before their first step."""
        if 0 in self.schedule.graded and not self.driver.steps():
            self.add(0, self.grades_at(0))

    def sample(self, point: int, seconds: float, last: bool) -> None:
        """Add a point to every curve, or an early one to the grades."""
        if point in self.schedule.early and not last:
            self.add(self.x_of(point), self.grades_at(point))
            return
        self.flush()
        config, driver, now = self.config, self.driver, self.totals()
        window = now.since(self.previous)
        values = self.online(window, self.previous_amounts)
        if config.episodes:  # these two have a point for every episode
            del values["online_return"], values["episode_length"]
        values["return_error" if driver.catches_up else "td_error"] = window.per_step(window.error)
        if (level := driver.exploration()) is not None:
            values["exploration"] = self.by_run(level) / config.num_envs
        values = {name: y.view(self.settings, -1) for name, y in values.items()}
        if not last:
            values |= self.grades_at(point)
        values[SPEED] = (window.steps.sum() / max(seconds - self.seconds, 1e-9)).expand(self.settings, 1)

        idle = (window.steps.view(self.settings, -1).sum(1) == 0) & (not config.steps) | self.diverged
        self.add(self.x_of(point), {name: torch.where(idle[:, None], math.nan, y) for name, y in values.items()})
        self.previous, self.previous_amounts, self.seconds = now, self.amounts(), seconds

    def x_of(self, point: int) -> int:
        if self.axis == "episode":
            return point
        steps = point * self.config.num_envs // self.driver.ticks_per_step
        return min(steps, self.config.steps or steps)

    def grades_at(self, point: int) -> Grades:
        """Those that are due. The metrics that the user asked for always are."""
        metrics = [m for m in self.grader.metrics if point in self.schedule.graded or m.name in self.grader.asked]
        grades = self.grading.grade(metrics, alike=point == 0 and self.grading.seeds_are_alike())
        if point in self.schedule.snapshots and (ranking := self.ranking(grades)):
            self.take_snapshots(self.x_of(point), ranking, grades[ranking])
        return grades

    def ranking(self, names: Collection[str]) -> str | None:
        """The one of these grades that best tells how well a run has learned."""
        truths = self.grader.all_truths()
        endless = bool(truths) and truths[0].bounds.continuing and not self.driver.blueprint.task.time_limit
        return ranking_metric(names, self.config.metric, per_step=endless or self.grader.estimates == "gain")

    def take_snapshots(self, x: int, ranking: str, scores: Tensor) -> None:
        states = 0
        for setting in range(self.schedule.pictured):
            if states > SNAPSHOT_STATES or self.diverged[setting]:
                continue
            seed = typical_seed(scores[setting])
            run = slice(setting * self.config.seeds + seed, setting * self.config.seeds + seed + 1)
            estimate, visited = self.grading.estimate(run, self.driver.steps()), estimates.visited(self.driver, run)[0]
            # A table may have far more rows than there are states yet.
            used = int(visited.nonzero()[-1]) + 1 if visited.any() else 0
            v = estimate.v[0].masked_fill(~visited, math.nan)[:used].clone()
            self.snapshots.append(Snapshot(setting, x, seed, ranking, v, estimate.actions[0, :used].clone()))
            states += used

    def begin_last_tenth(self) -> None:
        self.flush()
        self.late = self.totals()

    def add(self, x: int, values: Grades) -> None:
        self.moments.setdefault(x, (time.time(), self.driver.steps()))
        for name, y in values.items():
            points = self.points.setdefault(name, [])
            if not points or points[-1][0] < x:
                points.append((x, y.float()))

    def end_curves(self, grades: Grades) -> None:
        if SPEED in self.points:
            self.add(self.points[SPEED][-1][0], grades)

    def episode_records(self) -> tuple[Tensor, Tensor] | None:
        """Returns and lengths, [settings, seeds, episodes], of the episodes that every run has finished."""
        driver, c = self.driver, self.driver.copies
        if driver.returns is None or driver.lengths is None:
            return None
        reached = (c.tally.episodes * self.config.num_envs + c.copy).view(self.settings, -1).cpu()[~self.diverged]
        done = int(reached.min().clamp(max=self.config.episodes))
        returns, lengths = (x[:, :done].unflatten(0, (self.settings, -1)) for x in (driver.returns, driver.lengths))
        return returns, lengths

    def sampled_curves(self, after: dict[str, int] | None = None) -> dict[str, Curve]:
        """The curves that are taken at points, or just their points beyond these x."""
        fresh = {
            name: [p for p in points if p[0] > (after or {}).get(name, -1)] for name, points in self.points.items()
        }
        return {
            name: Curve(self.axis, torch.tensor([x for x, _ in points]), torch.stack([y for _, y in points], -1))
            for name, points in fresh.items()
            if points
        }

    def curves(self, after: dict[str, int]) -> dict[str, Curve]:
        curves = self.sampled_curves(after)
        if records := self.episode_records():
            return episode_curves(*records, self.config.episodes or 0, after.get("online_return", 0)) | curves
        return curves

    def online_metrics(self) -> Grades:
        """Over all of training. Each is [runs]."""
        # It must not flush, since a job asks at each checkpoint, and those go by the clock.
        now, unflushed = self.totals(), self.by_run(self.driver.copies.tally.earned)
        now = now._replace(earned=now.earned + unflushed, finished_return=now.finished_return + unflushed)
        late = now.since(self.late)
        late_return = late.per_episode(late.finished_return)
        if (records := self.episode_records()) and records[0].numel():
            tenth = records[0][..., -math.ceil(records[0].shape[-1] / 10) :]
            late_return = torch.from_numpy(tenth.cpu().numpy().mean(-1, dtype="float64")).flatten()
        return self.online(now, {}) | {"late_return": late_return, "episodes": now.episodes, "steps": now.steps}

    def state(self) -> dict[str, Any]:
        return {
            "axis": self.axis,
            "sums": self.sums,
            "points": self.points,
            "moments": self.moments,
            "snapshots": [list(snapshot) for snapshot in self.snapshots],
            "rewarded": self.rewarded,
            "seconds": self.seconds,
            "diverged": self.diverged,
            "previous": list(self.previous),
            "previous_amounts": self.previous_amounts,
            "late": list(self.late),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.axis, self.points, self.rewarded = state["axis"], state["points"], state["rewarded"]
        self.schedule = self.scheduled()
        self.moments = state.get("moments", {})
        self.snapshots = [Snapshot(*fields) for fields in state.get("snapshots", ())]
        self.sums.copy_(state["sums"])
        self.diverged.copy_(state["diverged"])
        self.seconds, self.previous_amounts = state["seconds"], state["previous_amounts"]
        self.previous, self.late = Totals(*state["previous"]), Totals(*state["late"])
