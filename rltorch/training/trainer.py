"""The one training loop: advance a slice of ticks, check, log, and hand control back."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from rltorch.agents.parts.batch import ERROR, ILLEGAL_ACTION, STRAYED
from rltorch.config.checks import MAX_STEPS
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.errors import Diverged, UserError
from rltorch.results import early_format_2, format_1
from rltorch.results.result import Result
from rltorch.training import collect, loops, trial
from rltorch.training.monitor import FLUSH_TICKS, SPEED, Monitor
from rltorch.training.threads import in_parallel

SLICE_SECONDS = 0.25
ENDLESS_FUSED, ENDLESS_SLOW = 10_000_000, 500_000  # steps of one episode, under a budget of episodes
ROUND_CELLS = 2**20  # of the runs that end a round together: fewer fit the cache better, but take more calls


class Trainer:
    """How long a slice lasts depends on the clock. No result does."""

    def __init__(self, monitor: Monitor, problem: Problem, threads: int) -> None:
        self.monitor, self.driver, self.config = monitor, monitor.driver, monitor.config
        self.problem, self.threads, self.live = problem, threads, isinstance(self.driver.env, LiveEnv)
        self.tick = 0  # where points are by episode: since the last
        self.episode = 0  # of the last point, where points are by episode
        self.seconds, self.backend = 0.0, "eager"
        self.round_steps = math.ceil((self.driver.blueprint.task.round_steps or 0) / self.config.num_envs)  # a copy
        self.round_end = torch.full_like(self.driver.copies.quota, self.round_steps or MAX_STEPS)  # its step count

    def compile(self, warn: Callable[[str], None]) -> None:
        began = time.perf_counter()
        self.set_quotas()
        obstacles: list[str] = []
        self.loop = loops.loop_for(self.driver, self.threads, obstacles.append)
        self.backend, env = self.loop.backend, self.driver.env
        unproven = self.backend == "eager" and self.config.algo.checksum
        if unproven and trial.mixes_runs(self.config, env.n_states, env.n_actions):
            raise UserError(
                f"{self.config.title()} mixes the runs of a batch, as .max() and .mean() do without a dimension. "
                "Use .amax(-1) or .mean(-1)." + "".join(f" It has {obstacle}." for obstacle in obstacles)
            )
        for obstacle in obstacles:
            warn(f"Running eagerly, which is much slower, because of {obstacle}.")
        self.seconds += time.perf_counter() - began

    def run(self) -> Iterator[None]:
        """Train to the end of the budget. Yields after each slice."""
        monitor, origin = self.monitor, time.perf_counter() - self.seconds
        monitor.start()
        quick = self.backend == "fused" and not self.live
        span = max(1, 2**22 // len(self.driver.copies.run)) if quick else 1
        busy, kept = self.busy(), self.driver.runs
        while count := int(busy.sum()):
            if count != kept:
                self.loop.keep(busy)
                kept = count
            point = monitor.next_point(self.episode if monitor.axis == "episode" else self.tick)
            ticks = min(span, self.next_stop(point) - self.tick)
            before = time.perf_counter()
            self.loop.advance(ticks)
            self.tick += ticks
            self.check(ENDLESS_FUSED if quick else ENDLESS_SLOW)
            if self.busy().any():  # or else the loop may have stopped early
                span = max(1, min(8 * span, FLUSH_TICKS, int(ticks * SLICE_SECONDS / (time.perf_counter() - before))))
            self.between_slices(point, time.perf_counter() - origin)
            busy = self.busy()
            self.seconds = time.perf_counter() - origin
            yield

    def next_stop(self, point: int) -> int:
        """The next tick at which something is due."""
        stops = [self.monitor.last_tenth, point if self.monitor.axis == "step" else 0]
        periods = (FLUSH_TICKS, self.round_steps * self.driver.ticks_per_step)
        stops += [(self.tick // period + 1) * period for period in periods if period]
        return min(stop for stop in stops if stop > self.tick)

    def between_slices(self, point: int, seconds: float) -> None:
        monitor = self.monitor
        if self.round_steps and self.tick % (self.round_steps * self.driver.ticks_per_step) == 0:
            self.end_round()
        if self.tick % FLUSH_TICKS == 0:
            monitor.flush()
        idle = not self.busy().any()
        if self.tick == monitor.last_tenth or (self.tick < monitor.last_tenth and idle):
            monitor.begin_last_tenth()
        if monitor.axis == "episode" and idle:
            self.episode, self.tick = point, 0
            self.set_quotas()
            monitor.sample(point, seconds, last=point == self.config.episodes)
        elif monitor.axis == "step" and (idle or self.tick == point):
            monitor.sample(point, seconds, last=idle)

    def busy(self) -> torch.Tensor:
        """[runs]: which have work left before their quota."""
        return self.driver.busy(self.driver.copies).view(self.driver.runs, -1).any(1)

    def set_quotas(self) -> None:
        """A copy stops at the end of its share of the budget, of its round, or at the next point by episode."""
        c, monitor = self.driver.copies, self.monitor
        quota = torch.minimum(self.driver.shares(c.copy), self.round_end)
        if monitor.axis == "episode":
            quota = quota.clamp(max=monitor.next_point(self.episode))
        c.quota.copy_(quota)
        c.quota.view(monitor.settings, -1)[monitor.diverged] = 0

    def end_round(self) -> None:
        driver, steps = self.driver, self.tick // self.driver.ticks_per_step
        ends = self.round_end.view(driver.runs, -1)
        going = ((ends[:, 0] == steps) & (driver.copies.quota[:: self.config.num_envs] > 0)).nonzero()[:, 0].cpu()
        if len(going):
            chunks = going.split(max(1, ROUND_CELLS // self.monitor.grader.cells))
            finished = torch.cat(in_parallel(driver.blueprint.agent.end_round, chunks, self.threads))
            ends[going[~finished.cpu()]] += self.round_steps
        self.set_quotas()
        driver.begin()

    def check(self, endless: int) -> None:
        c, config, monitor = self.driver.copies, self.config, self.monitor
        try:
            self.driver.env.review(c.position)
        except UserError:
            monitor.diverged.fill_(True)  # the tables have learned from the fault, so none may be kept
            raise
        sound = (c.variables[ERROR] + c.tally.earned).view(monitor.settings, -1).abs().amax(1).isfinite().cpu()
        if not (sound | monitor.diverged).all():
            monitor.diverged |= ~sound
            if monitor.diverged.all():
                raise Diverged(f"The values stopped being finite within {self.driver.steps():,} steps. {self._cure()}")
            self.set_quotas()
        if c.variables[STRAYED].any():
            self._check_indices()
        if config.episodes and int(c.tally.age.max()) > endless:
            raise UserError(
                f"An episode has not ended in {endless:,} steps. Set env.time_limit, or give a budget in steps=."
            )
        if config.episodes and self.driver.steps() > MAX_STEPS:
            raise UserError(f"A run has passed the limit of {MAX_STEPS:,} steps. Use fewer episodes.")

    def _cure(self) -> str:
        cure = "Use a smaller step size or gamma, or scale down the rewards or q_init."
        if self.config.algo.checksum and self.driver.blueprint.task.masked:
            return f"In a row of values an illegal action is -inf: leave it out of sums and means. Or else: {cure}"
        if self.config.algo.checksum:
            return f"Look for a division by 0, or the log of 0, in {self.config.title()}. Or else: {cure}"
        return cure

    def _check_indices(self) -> None:
        strayed = self.driver.copies.variables[STRAYED].view(self.monitor.settings, -1).cpu()[~self.monitor.diverged]
        for code in strayed[strayed != 0][:1].tolist():
            name = self.config.algo.name
            if code == ILLEGAL_ACTION:
                raise UserError(f"{name} chose an action that is illegal or does not exist. See self.legal(state).")
            table = self.driver.blueprint.tables[code - 1]
            raise UserError(f"{name} used an index outside {table.name}, whose shape is {list(table.shape)}.")

    def done(self) -> float:
        """The share of the budget that is spent."""
        c = self.driver.copies
        return float(self.driver.progress(c.tally).float().mean() / self.driver.shares(c.copy).float().mean())

    def has_learned(self) -> bool:
        return SPEED in self.monitor.points

    def is_finite(self) -> bool:
        """Whether the tables of some setting are."""
        finite = ~self.monitor.diverged
        for table in self.driver.blueprint.estimates():
            finite = finite & table.whole.view(len(finite), -1).isfinite().all(1).cpu()
        return bool(finite.any())

    def result(self, finished: bool) -> Result:
        return collect.result(self.monitor, self.problem, finished, backend=self.backend, train_seconds=self.seconds)

    def close(self) -> None:
        if isinstance(self.driver.env, LiveEnv):
            self.driver.env.close()

    def state(self) -> dict[str, Any]:
        tensors = self.driver.tensors() | {"round_end": self.round_end}
        return {
            "tick": self.tick,
            "episode": self.episode,
            "seconds": self.seconds,
            "live": self.live,
            "tensors": {name: tensor.cpu() for name, tensor in tensors.items()},
            "observations": self.problem.observations.state(),
            "monitor": self.monitor.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        driver, monitor = self.driver, self.monitor
        tensors = driver.tensors() | {"round_end": self.round_end}
        if is_old := "tensors" not in state:
            state = format_1.upgraded(state, tensors, self.config.seeds, driver.ticks_per_step)
        stored = early_format_2.upgraded(state["tensors"], tensors)
        for name, tensor in tensors.items():
            saved = stored[name]
            if name in ("returns", "lengths"):  # the budget may have changed
                tensor, saved = tensor[:, : saved.shape[1]], saved[:, : tensor.shape[1]]
            if saved.shape != tensor.shape:
                raise KeyError(name)
            tensor.copy_(saved)
        self.tick, self.episode, self.seconds = state["tick"], state["episode"], state["seconds"]
        self.problem.observations.restore(state["observations"])
        monitor.restore(state["monitor"])
        self._check_budget()

        driver.in_lockstep &= bool((driver.copies.tally.steps == self.tick).all())
        if 0 < monitor.last_tenth <= self.tick and not monitor.late.steps.any():  # the budget was lowered
            monitor.begin_last_tenth()
        if self.live:  # a real environment's insides cannot be saved
            monitor.drop_open_episodes()
            driver.restart_episodes()
        elif is_old and driver.catches_up:  # it may have stopped half-way back along an episode
            driver.begin()

    def _check_budget(self) -> None:
        c = self.driver.copies
        begun = c.tally.episodes + (c.tally.age > 0) if self.config.episodes else c.tally.steps
        if (begun > self.driver.shares(c.copy)).any():
            key = "episodes" if self.config.episodes else "steps"
            least = int(((begun - 1) * self.config.num_envs + c.copy).max()) + 1
            raise UserError(f"This run is past {key}={getattr(self.config, key)}. Its budget must be at least {least}.")
