"""The one training loop: advance a slice of ticks, check, log, and hand control back."""

import time
from collections.abc import Iterator
from typing import Any

from rltorch.algos.learner import Learner
from rltorch.config.checks import MAX_STEPS
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.results.result import Result
from rltorch.training import assemble, outcome
from rltorch.training.monitor import FLUSH_TICKS, Monitor

SLICE_SECONDS = 0.25
ENDLESS_FUSED, ENDLESS_SLOW = 10_000_000, 500_000  # steps of one episode, under a budget of episodes


class Trainer:
    """How long a slice lasts depends on the clock. No result does."""

    def __init__(self, learner: Learner, monitor: Monitor, problem: Problem) -> None:
        self.learner, self.monitor, self.config = learner, monitor, learner.config
        self.tick, self.seconds = 0, 0.0

        self.problem, self.targets = problem, getattr(monitor.grader, "targets", [])

    def compile(self, warn: Any) -> None:
        began = time.perf_counter()
        self.loop = assemble.loop(self.learner, self.monitor.threads, warn)
        self.seconds += time.perf_counter() - began

    def close(self) -> None:
        if isinstance(self.learner.env, LiveEnv):
            self.learner.env.close()

    def is_finite(self) -> bool:
        return bool(self.learner.table.values.isfinite().all())

    def has_learned(self) -> bool:
        return bool(self.monitor.points)

    def result(self, finished: bool) -> Result:
        facts = {"backend": self.loop.backend, "train_seconds": self.seconds}
        return outcome.of_learner(self.problem, self.monitor, finished, **facts)

    def run(self) -> Iterator[None]:
        """Train to the end of the budget. Yields after each slice."""
        loop = self.loop
        learner, monitor, origin = self.learner, self.monitor, time.perf_counter() - self.seconds
        quick = loop.backend == "fused" and not isinstance(learner.env, LiveEnv)
        span, busy, kept = max(1, 2**22 // len(learner.copies.run)) if quick else 1, learner.busy(), learner.runs
        while count := int(busy.sum()):
            if count < kept:
                loop.keep(busy)
                kept = count
            point, pause = monitor.next_point(self.tick), learner.next_pause(self.tick)
            stops = (point, pause or 0, monitor.last_tenth, (self.tick // FLUSH_TICKS + 1) * FLUSH_TICKS)
            ticks = min(span, *(stop - self.tick for stop in stops if stop > self.tick))
            before = time.perf_counter()
            loop.advance(ticks)
            self.tick += ticks
            self.check(ENDLESS_FUSED if quick else ENDLESS_SLOW)
            span = max(1, min(8 * span, FLUSH_TICKS, int(ticks * SLICE_SECONDS / (time.perf_counter() - before))))

            if self.tick == pause:
                learner.pause(self.tick)
            if self.tick % FLUSH_TICKS == 0:
                monitor.flush()
            busy = learner.busy()
            if self.tick == monitor.last_tenth or (self.tick < monitor.last_tenth and not busy.any()):
                monitor.begin_last_tenth()
            if self.tick == point or not busy.any():
                monitor.sample(point, time.perf_counter() - origin, last=not busy.any())
            self.seconds = time.perf_counter() - origin
            yield

    def check(self, endless: int) -> None:
        tally, config = self.learner.copies.tally, self.config
        if not (tally.error.max().isfinite() and tally.earned.abs().max().isfinite()):
            cause = "Scale down the rewards or q_init, or use a smaller gamma."
            if config.algo.name == "custom":
                cause = "Check algo.bootstrap. In nxt.q an illegal action is -inf: leave it out with nxt.legal."
            raise UserError(f"The values stopped being finite within {int(tally.steps.max()):,} steps. {cause}")
        if config.episodes and int(tally.age.max()) > endless:
            raise UserError(
                f"An episode has not ended in {endless:,} steps. Set env.time_limit, or give a budget in steps=."
            )
        if config.episodes and int(tally.steps.max()) * config.num_envs > MAX_STEPS:
            raise UserError(f"A run has passed the limit of {MAX_STEPS:,} steps. Use fewer episodes.")

    def done(self) -> float:
        """The share of the budget that is spent."""
        c = self.learner.copies
        return float(self.learner.progress(c.tally).float().mean() / c.quota.float().mean())

    def state(self) -> dict[str, Any]:
        tensors = {name: tensor.cpu() for name, tensor in self.learner.tensors().items()}
        return {"tick": self.tick, "seconds": self.seconds, "learner": tensors, "monitor": self.monitor.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.tick, self.seconds = state["tick"], state["seconds"]
        self.learner.restore(state["learner"], self.tick)
        self.monitor.restore(state["monitor"])
        if isinstance(self.learner.env, LiveEnv):  # a real environment's insides cannot be saved
            self.monitor.drop_open_episodes()
            self.learner.begin()
