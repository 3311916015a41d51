"""The best that can be done in a fixed number of steps, by a policy that knows how many are left."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltorch.errors import UserError
from rltorch.exact import graph
from rltorch.exact.mdp import MDP
from rltorch.exact.model import check_share, model_of
from rltorch.exact.solvers import Solution, policy_iteration
from rltorch.exact.steps import EPSILON, TINY, Steps

MANY_BACKUPS = 10_000_000  # rows x horizon, from which a shortcut is worth trying


class Stage(NamedTuple):
    """The best values with some number of steps left, and a bound on their error. Both are [states]."""

    v: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class Plan(Solution):
    """`q`, `v` and `policy` are those of the first step."""

    horizon: int

    def policy_at(self, step: int) -> Tensor:
        """[states]: the best actions once `step` steps have been taken."""
        if not 0 <= step < self.horizon:
            raise UserError(f"step={step} is not valid: it must be from 0 to {self.horizon - 1}.")
        return self.policy if step == 0 else model_of(self.mdp).action(self._schedule.policy(self.horizon - step))

    @cached_property
    def _schedule(self) -> "_Schedule":
        return _Schedule(model_of(self.mdp).steps, self.gamma, self.horizon)


def backward_induction(mdp: MDP, horizon: int, gamma: float = 1) -> Plan:
    """Work back from the last step to the first."""
    _check(horizon, gamma)
    model = model_of(mdp)
    induction = _Induction(model.steps, gamma)
    after = _shortcut(mdp, horizon - 1, gamma, np.arange(model.states)) or induction.run(horizon - 1)
    first, q, doubt = induction.back_up(after)
    policy = graph.route(model.steps, q + doubt >= first.v[model.steps.state])
    v, error = torch.from_numpy(first.v), torch.from_numpy(first.error)
    return Plan(mdp, gamma, model.by_pair(q), v, model.action(policy), induction.sweeps, error, int(horizon))


def best_return(mdp: MDP, horizon: int, optimum: Solution | None = None) -> float:
    """The undiscounted return from the start that no policy can beat. A solution at gamma 1 can save work."""
    _check(horizon, 1)
    model = model_of(mdp)
    starts = np.flatnonzero(model.start)
    if not (stage := _shortcut(mdp, horizon, 1, starts, optimum)):
        steps, states = model.steps.within(model.reachable[model.steps.state])
        stage, starts = _ValuesAlone(steps, 1).run(horizon), np.searchsorted(states, starts)
    return float((stage.v[starts] * model.start[model.start > 0]).sum())


def _check(horizon: int, gamma: float) -> None:
    check_share("gamma", gamma)
    if not (isinstance(horizon, int | np.integer) and horizon > 0):
        raise UserError(f"horizon={horizon} is not valid: it must be a whole number above 0.")


def _shortcut(mdp: MDP, horizon: int, gamma: float, wanted: np.ndarray, best: Solution | None = None) -> Stage | None:
    """The wanted states' values without a sweep, where a maze's best path provably stays the best.

    With no chance in play, a path either ends in time, and is then worth at most V*, or goes on to the horizon.
    """
    model = model_of(mdp)
    steps = model.steps
    going = steps.ending == 0
    if horizon * len(going) < MANY_BACKUPS or not mdp.deterministic or going.all() or not going.any():
        return None
    most = steps.reward[going].max()
    if most > 0:
        return None
    try:
        best = best if best and best.gamma == gamma else policy_iteration(mdp, gamma)
    except UserError:
        return None
    lingering = most * (horizon if gamma == 1 else (1 - gamma**horizon) / (1 - gamma))
    v, error = best.v.numpy(), best.error.numpy() + EPSILON * abs(lingering)
    followed = best.policy.numpy()[steps.state] == model.pairs % model.actions
    known = (graph.distances(steps, followed) < horizon) & (v + error >= lingering)
    if not known[wanted].all() and (steps.reward[going] == most).all():
        too_far = graph.distances(steps, np.ones_like(going)) >= horizon
        v, known = np.where(too_far, lingering, v), known | too_far
    return Stage(v, 2 * error) if known[wanted].all() else None


class _Induction:
    """Sweeps until the values repeat, or grow by the same amounts in every period, and skips the rest."""

    def __init__(self, steps: Steps, gamma: float) -> None:
        self.steps, self.gamma, self.sweeps = steps, gamma, 0
        self.flow, self.noise = gamma * steps.flow, steps.rounding * steps.stake + TINY
        self.rounding, self.leaks = steps.rounding.max(), bool(steps.leak(gamma).any())
        self.period = self.skipped = self.skipped_from = 0

    def back_up(self, after: Stage) -> tuple[Stage, np.ndarray, np.ndarray]:
        """The stage one step earlier; and by row, Q and a bound on its error."""
        self.sweeps += 1
        q = self.steps.reward + self.flow @ after.v
        doubt = self.noise + self.flow @ (after.error + self.rounding * np.abs(after.v))
        v = self.steps.highest(q)
        return Stage(v, self.steps.highest(q - v[self.steps.state] + doubt)), q, doubt

    def step(self, after: Stage) -> Stage:
        return self.back_up(after)[0]

    def run(self, horizon: int) -> Stage:
        stage = Stage(*np.zeros((2, self.steps.states)))
        left = marked = 0  # steps left, now and at a mark that doubles, as in Brent's search for a cycle
        mark, mark_rise, tried = stage, stage.v, True
        while left < horizon:
            after, stage, left = stage, self.step(stage), left + 1
            rise, period = stage.v - after.v, left - marked
            if not self.skipped and left % 4 == 2 and (later := self._levelled(stage, rise, horizon - left)):
                return self._skip(later, left, 1, horizon - left)
            worth_trying = not tried and 2 * period >= marked and period >= 8 and horizon - left > 5 * period
            if worth_trying and (np.abs(rise - mark_rise) <= 16 * self.rounding * np.abs(stage.v)).all():
                tried, periods = True, (horizon - left) // period
                if later := self._extrapolated(stage, stage.v - mark.v, period, periods):
                    stage, left = self._skip(later, left, period, periods), left + period * periods
            if left >= 2 * marked:
                mark, mark_rise, marked, tried = stage, rise, left, self.skipped > 0
        return stage

    def _skip(self, later: Stage, left: int, period: int, periods: int) -> Stage:
        self.skipped_from, self.period, self.skipped = left, period, period * periods
        return later

    def _levelled(self, stage: Stage, rise: np.ndarray, sweeps: int) -> Stage | None:
        """No later sweep changes a value by more than this one's highest rise, nor by less than its lowest."""
        low, high = rise.min(), rise.max()
        if self.leaks:
            low, high = min(low, 0), max(high, 0)
        v, spread = stage.v + sweeps * (low + high) / 2, sweeps * (high - low)
        if spread > 1e-12 * np.abs(v).min():
            return None
        hidden = self.back_up(Stage(stage.v, np.zeros_like(v)))[0].error.max()  # a rise that rounding took
        return Stage(v, stage.error.max() + spread + sweeps * hidden + EPSILON * np.abs(v))

    def _extrapolated(self, stage: Stage, rise: np.ndarray, period: int, periods: int) -> Stage | None:
        """Backups are convex: if they follow a line at both its ends and in its middle, they do so throughout."""
        worst = 0.0
        for position in (periods, 0, periods / 2):
            probe = Stage(stage.v + position * rise, np.zeros_like(rise))
            expected = probe.v + rise
            for _ in range(period):
                probe = self.back_up(probe)[0]
            miss = np.abs(probe.v - expected)
            if (miss > 4 * probe.error).any():
                return None
            worst = max(worst, (miss + probe.error).max())
        return Stage(stage.v + periods * rise, np.full_like(rise, stage.error.max() + 3 * periods * worst))


class _ValuesAlone(_Induction):
    """Carries no bound on the error from sweep to sweep, which is half the work."""

    def step(self, after: Stage) -> Stage:
        self.sweeps += 1
        return after._replace(v=self.steps.highest(self.steps.reward + self.flow @ after.v))


class _Schedule(_Induction):
    """The policy for every number of steps left, kept as a list of changes."""

    def __init__(self, steps: Steps, gamma: float, horizon: int) -> None:
        super().__init__(steps, gamma)
        self.first = graph.route(steps, np.ones(len(steps.state), dtype=bool))
        self.held, self.changes = self.first.copy(), [np.zeros(0, dtype=np.intp)]
        self.run(horizon)
        self.rows, self.ends = np.concatenate(self.changes), np.cumsum([len(rows) for rows in self.changes])

    def step(self, after: Stage) -> Stage:
        stage, q, doubt = self.back_up(after)
        beaten = q[self.held] + doubt[self.held] < stage.v
        self.held[beaten] = self.steps.best(q)[beaten]
        self.changes.append(self.held[beaten])
        return stage

    def policy(self, left: int) -> np.ndarray:
        if left > self.skipped_from + self.skipped:
            left -= self.skipped
        elif left > self.skipped_from:
            left = self.skipped_from - (self.skipped_from - left) % self.period
        latest, rows = np.full(self.steps.states, -1), self.rows[: self.ends[left]]
        np.maximum.at(latest, self.steps.state[rows], np.arange(len(rows)))
        policy = self.first.copy()
        policy[latest >= 0] = rows[latest[latest >= 0]]
        return policy
