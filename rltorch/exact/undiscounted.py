"""Gamma 1, where a loop can pay for ever, cost for ever or break even.

A loop that breaks even becomes one state, with a choice to rest there. Then every way of not ending loses without
limit, and the Bellman equation has one solution.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rltorch.errors import UserError
from rltorch.exact import graph
from rltorch.exact.gains import best_gains
from rltorch.exact.optimum import Optimum, optimise
from rltorch.exact.steps import EPSILON, Steps


class Unbounded(UserError):
    """At gamma 1 the best value is not finite."""


class Rests(NamedTuple):
    """The loops that break even. Staying in one for ever is worth `potential + worth`."""

    inside: np.ndarray  # bool [rows]
    label: np.ndarray  # [states]: shared within a loop
    staying: np.ndarray  # bool [rows]: the best ways to stay
    potential: np.ndarray  # [states]: a step inside pays the fall in this
    worth: np.ndarray  # [states]: the same throughout a loop
    error: np.ndarray  # [states]: of both


def optimise_undiscounted(steps: Steps, sweeps: Iterable[int]) -> tuple[Optimum, np.ndarray]:
    """The optimum, with -inf where every policy may circle at a cost; and a policy, as rows, that attains it."""
    rests = _rests(steps)
    best, may_rest = leave_or_rest(steps, rests, sweeps)
    resting = may_rest & (graph.distances(steps, best.ties) == np.inf) if may_rest.any() else may_rest
    return best, graph.route(steps, np.where(resting[steps.state], rests.staying, best.ties), resting)


def leave_or_rest(steps: Steps, rests: Rests, sweeps: Iterable[int]) -> tuple[Optimum, np.ndarray]:
    """The optimum, and the states where resting attains it."""
    merged, origin = _merge(steps, rests) if rests.inside.any() else (steps, np.arange(len(steps.state)))
    v, error = np.full(merged.states, -np.inf), np.zeros(merged.states)
    safe = graph.safe(merged)
    tied = ~merged.any_row(safe)[merged.state]
    best = Optimum(v, error, tied, 0, 0)
    if safe.any():
        problem, states = (merged, np.arange(merged.states)) if safe.all() else merged.within(safe)
        best = optimise(problem, 1, graph.route(problem, np.ones(len(problem.state), dtype=bool)), sweeps)
        v[states], error[states], tied[safe] = best.v, best.error, best.ties

    ties = rests.inside.copy()
    ties[origin[tied & (origin >= 0)]] = True
    v, error = v[rests.label] + rests.potential, error[rests.label] + rests.error
    return best._replace(v=v, error=error, ties=ties), merged.any_row(tied & (origin < 0))[rests.label]


def _rests(steps: Steps) -> Rests:
    potential, worth, error = np.zeros((3, steps.states))
    going = steps.ending == 0
    circling = graph.loops(steps, going)[0] if (going & (steps.reward > 0)).any() else going
    if not (circling & (steps.reward > 0)).any():
        inside, label = graph.loops(steps, circling & (steps.reward == 0))
        return Rests(inside, label, inside, potential, worth, error)

    loops, states = steps.within(circling)
    best = best_gains(loops)
    if (best.gain.value > best.gain.error).any():
        raise Unbounded(
            "At gamma=1 some loop of states may pay for ever, and then no value is best. "
            "Use a gamma below 1, a horizon or the average reward."
        )
    even = np.zeros(len(steps.state), dtype=bool)
    even[circling] = (best.gain.value >= -best.gain.error)[loops.state] & (best.advantage >= -best.doubt)
    inside, label = graph.loops(steps, even)
    staying = np.zeros_like(inside)
    if inside.any():
        potential[states], error[states] = best.relative.value, best.relative.error
        potential, error = (np.where(steps.any_row(inside), x, 0) for x in (potential, error))
        # The rewards add up to the fall in potential, so the best stay is where that is lowest on average.
        loops, states = steps.within(inside)
        stay = best_gains(loops.paying(-potential[states][loops.state]))
        staying[np.flatnonzero(inside)[stay.policy]] = True
        worth[states] = stay.gain.value
        error[states] += stay.gain.error
        widest = np.zeros(steps.states)
        np.maximum.at(widest, label, error + EPSILON * np.abs(potential))
        error = 2 * widest[label]
    return Rests(inside, label, staying, potential, worth, error)


def _merge(steps: Steps, rests: Rests) -> tuple[Steps, np.ndarray]:
    """The problem with a state for each label, and the row of `steps` that each of its rows is. Resting is -1."""
    shaped = steps.reward + steps.expected(rests.potential[steps.target]) - rests.potential[steps.state]
    size = np.abs(rests.potential) + rests.error / EPSILON
    stake = steps.stake + steps.expected(size[steps.target]) + size[steps.state]

    # One row inside each loop becomes the choice to rest there.
    inside = np.flatnonzero(rests.inside)
    resting = np.zeros_like(rests.inside)
    resting[inside[np.unique(rests.label[steps.state[inside]], return_index=True)[1]]] = True
    worth = rests.worth[steps.state]
    reward, stake = np.where(resting, worth, shaped), np.where(resting, np.abs(worth) + size[steps.state], stake)
    merged = replace(steps.stopped(resting), reward=reward, stake=stake).renamed(rests.label, rests.label.max() + 1)
    rows = np.flatnonzero(resting | ~rests.inside)
    rows = rows[np.argsort(merged.state[rows], kind="stable")]
    return merged.take(rows), np.where(resting[rows], -1, rows)
