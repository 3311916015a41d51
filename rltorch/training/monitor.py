"""Watching a learner: its curves along the way, and its final figures."""

import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltorch.algos.learner import Estimate, Learner
from rltorch.metrics.grading import Grader, Grades, row_sums
from rltorch.results.curves import Curve, episode_curves

SAMPLE_SEEDS = 64  # of each setting, for the curves that are costly to take
FLUSH_TICKS = 2**18  # float32 tallies lose little over this many
SPEED = "steps_per_second"

Keeper = Callable[[slice, Estimate, Tensor], None]  # takes some runs, their estimates and their visited states


class Totals(NamedTuple):
    """Sums over each run's copies. float64 [runs]."""

    steps: Tensor
    earned: Tensor
    error: Tensor
    episodes: Tensor
    finished_return: Tensor
    finished_steps: Tensor

    def since(self, before: "Totals") -> "Totals":
        return Totals(*(now - then for now, then in zip(self, before, strict=True)))

    def rates(self) -> Grades:
        """NaN for a run that finished no episode."""
        episodes = torch.where(self.episodes > 0, self.episodes, math.nan)
        return {
            "online_return": self.finished_return / episodes,
            "episode_length": self.finished_steps / episodes,
            "reward_per_step": self.earned / self.steps,
        }


class Monitor:
    def __init__(self, learner: Learner, grader: Grader, legal: Tensor, threads: int = 1) -> None:
        self.threads = threads
        self.learner, self.grader, self.legal, self.config = learner, grader, legal, learner.config
        config = self.config
        self.settings = learner.runs // config.seeds
        self.ticks = math.ceil((config.steps or config.episodes or 0) / config.num_envs) * learner.ticks_per_step
        self.last_tenth = math.ceil(9 * self.ticks / 10) if config.steps and self.ticks >= 10 else 0  # its tick
        self.sums = torch.zeros(
            4, learner.runs, dtype=torch.float64
        )  # reward, error, and the return and steps of dropped episodes
        self.previous = self.late = self.totals()  # at the last point, and when the last tenth began
        self.points: dict[str, list[tuple[int, Tensor]]] = {}  # each point is [settings, seeds]
        self.rewarded, self.seconds = False, 0.0
        self.grade_every = math.ceil(
            config.log_points / max(1, grader.affordable(config.steps or 50 * (config.episodes or 0)))
        )

    def next_point(self, tick: int) -> int:
        """Evenly spaced under a budget of steps. Under one of episodes, whose end is unknown, ever further apart."""
        points = self.config.log_points
        if self.config.steps:
            return -(-(tick * points // self.ticks + 1) * self.ticks // points)
        point = 0
        while point <= tick:
            point += max(32, 5 * max(point, self.ticks) // points)
        return point

    def by_run(self, x: Tensor) -> Tensor:
        return row_sums(x.view(self.learner.runs, -1))

    def flush(self) -> None:
        """Move the copies' tallies into the runs' float64 sums."""
        tally = self.learner.copies.tally
        self.rewarded = self.rewarded or bool(tally.earned.any() or tally.score.any())
        for total, part in zip(self.sums, (tally.earned, tally.error), strict=False):
            total += self.by_run(part)
            part.zero_()

    def drop_open_episodes(self) -> None:
        tally = self.learner.copies.tally
        self.sums[2:] += torch.stack([self.by_run(tally.score), self.by_run(tally.age)])

    def totals(self) -> Totals:
        tally, (earned, error, lost_return, lost_steps) = self.learner.copies.tally, self.sums.clone()
        steps, episodes, score, age = map(self.by_run, (tally.steps, tally.episodes, tally.score, tally.age))
        return Totals(steps, earned, error, episodes, earned - score - lost_return, steps - age - lost_steps)

    def sample(self, tick: int, seconds: float, last: bool) -> None:
        """Add a point to every curve."""
        self.flush()
        config, learner, now = self.config, self.learner, self.totals()
        window, sampled = now.since(self.previous), min(config.seeds, SAMPLE_SEEDS)
        error = torch.where(window.steps > 0, window.error / window.steps, math.nan)  # a run may only have unwound
        values = {"td_error" if learner.ticks_per_step == 1 else "return_error": error}
        if config.explore.name:
            c = learner.copies
            values["exploration"] = self.by_run(learner.exploration(c, c.tally, c.place.state)) / config.num_envs
        values = {name: x.view(self.settings, -1)[:, :sampled] for name, x in values.items()}
        if config.steps:
            values = {name: x.view(self.settings, -1) for name, x in window.rates().items()} | values
        if not last and (len(self.points.get(SPEED, ())) + 1) % self.grade_every == 0:
            values |= self.grade(sampled)
        values[SPEED] = (window.steps.sum() / max(seconds - self.seconds, 1e-9)).expand(self.settings, 1)

        x = min(tick * config.num_envs // learner.ticks_per_step, config.steps or 2**62)
        idle = (window.steps.view(self.settings, -1).sum(1, keepdim=True) == 0) & (not config.steps)
        self.add(x, {name: torch.where(idle, math.nan, y) for name, y in values.items()})
        self.previous, self.seconds = now, seconds

    def begin_last_tenth(self) -> None:
        self.flush()
        self.late = self.totals()

    def add(self, x: int, values: Grades) -> None:
        for name, y in values.items():
            points = self.points.setdefault(name, [])
            if not points or points[-1][0] < x:
                points.append((x, y.float()))

    def grade(self, seeds: int, keep: Keeper | None = None, graded: bool = True) -> Grades:
        """The [settings, seeds] grades of each setting's first seeds, worked out a few runs at a time."""
        chunk = max(1, min(2**20 // self.legal.numel(), max(100_000 // self.legal.numel(), seeds // 4)))

        def one(setting: int, first: int) -> Grades:
            stop, base = min(first + chunk, seeds), setting * self.config.seeds
            runs = slice(base + first, base + stop)
            estimate, visited = self.learner.estimate(runs, self.legal), self.learner.visited(runs)
            if keep:
                keep(runs, estimate, visited)
            return self.grader.grade(setting, slice(first, stop), estimate, visited) if graded else {}

        places = list(itertools.product(range(self.settings), range(0, seeds, chunk)))
        with ThreadPoolExecutor(self.threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            parts = list((pool.map if min(self.threads, len(places)) > 1 else map)(one, *zip(*places, strict=True)))
        return {name: torch.cat([part[name] for part in parts]).view(self.settings, -1) for name in parts[0]}

    def final_grades(self, keep: Keeper) -> Grades:
        """Those of every run. They end the graded curves too."""
        grades = self.grade(self.config.seeds, keep)
        self.add(self.points[SPEED][-1][0], {name: y[:, :SAMPLE_SEEDS] for name, y in grades.items()})
        return grades

    def episode_records(self) -> tuple[Tensor, Tensor] | None:
        """Returns and lengths, [settings, seeds, episodes], of the episodes that every run has finished."""
        learner = self.learner
        if learner.returns is None or learner.lengths is None:
            return None
        c = learner.copies
        done = int((c.tally.episodes * self.config.num_envs + c.copy).min().clamp(max=self.config.episodes))
        returns, lengths = (x[:, :done].unflatten(0, (self.settings, -1)) for x in (learner.returns, learner.lengths))
        return returns, lengths

    def step_curves(self, after: dict[str, int] | None = None) -> dict[str, Curve]:
        """The curves over steps, or just their points beyond these x."""
        fresh = {name: [p for p in points if p[0] > (after or {}).get(name, 0)] for name, points in self.points.items()}
        return {
            name: Curve("step", torch.tensor([x for x, _ in p]), torch.stack([y for _, y in p], -1))
            for name, p in fresh.items()
            if p
        }

    def curves(self, after: dict[str, int]) -> dict[str, Curve]:
        records = self.episode_records()
        by_episode = (
            episode_curves(*records, self.config.episodes or 0, after.get("online_return", 0)) if records else {}
        )
        return by_episode | self.step_curves(after)

    def online_metrics(self) -> Grades:
        self.flush()
        now = self.totals()
        late = now.since(self.late).rates()["online_return"]
        if (records := self.episode_records()) and records[0].numel():
            late = torch.from_numpy(
                records[0][..., -math.ceil(records[0].shape[-1] / 10) :].cpu().numpy().mean(-1, dtype="float64")
            ).flatten()
        return now.rates() | {"late_return": late, "episodes": now.episodes, "steps": now.steps}

    def state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("sums", "points", "rewarded", "seconds")}
        return own | {"previous": list(self.previous), "late": list(self.late)}

    def restore(self, state: dict[str, Any]) -> None:
        self.sums, self.points, self.rewarded, self.seconds = (
            state[name] for name in ("sums", "points", "rewarded", "seconds")
        )
        self.previous, self.late = Totals(*state["previous"]), Totals(*state["late"])
