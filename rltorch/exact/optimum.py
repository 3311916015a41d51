"""The best total reward, with proof. At gamma 1, every policy that does not end must lose without limit."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from rltorch.errors import UserError
from rltorch.exact.chain import stuck
from rltorch.exact.equations import Equations
from rltorch.exact.steps import EPSILON, Bounded, Steps

PRECISION = 1e-6  # the widest bound that counts as an answer, relative to the rewards that a state collects
TIGHT = 1e-11  # a relative bound that is not worth more work
UNDERFLOW = 1e-200  # a bound this small is an answer whatever the rewards


class Uncertain(UserError):
    def __init__(self) -> None:
        super().__init__(
            "The best values cannot be certified: a choice that is repeated for a very long time depends on "
            "differences too small for float64. Use a smaller gamma, or less extreme rewards and probabilities."
        )


class Evaluated(NamedTuple):
    policy: np.ndarray  # [states] of rows
    equations: Equations
    v: Bounded


class Optimum(NamedTuple):
    v: np.ndarray  # [states]
    error: np.ndarray  # [states]
    ties: np.ndarray  # bool [rows]: as good as the best, as far as can be told
    rounds: int
    sweeps: int


def growing() -> Iterator[int]:
    """Sweeps for each round. One is Howard's method, which needs a round for every state of a corridor."""
    return (4 ** min(k, 6) for k in count())


def optimise(steps: Steps, gamma: float, policy: np.ndarray, sweeps: Iterable[int]) -> Optimum:
    """Improve a policy that is sure to end, for as long as that can be done."""
    best, rounds, swept = _iterate(steps, gamma, _evaluate(steps, gamma, policy), sweeps)
    advantage, noise = steps.advantages(best.v.value, best.v.rest, gamma)
    above, rival = _headroom(steps, gamma, best, advantage, noise)
    if (above > TIGHT * np.abs(best.v.value)).any() and (rival.policy != best.policy).any():
        # Gains too small to see in one step add up along the rival's way.
        old, best = best, _evaluate(steps, gamma, rival.policy)
        above = above + (old.v.value - best.v.value) + EPSILON * np.abs(old.v.value)
        advantage, noise = steps.advantages(best.v.value, best.v.rest, gamma)
    v = best.v.value
    error = np.maximum(above, best.v.error) + EPSILON * np.abs(v)
    if not (error <= PRECISION * np.abs(v) + UNDERFLOW).all():
        collected = best.equations.values(best.equations.chain.stake)
        if not (error <= PRECISION * collected + UNDERFLOW).all():
            raise Uncertain

    # A tie must also be slight beside the step's own terms, or taking it again and again could cost much.
    slight = 1e-9 * noise / steps.rounding + steps.doubt(1000 * EPSILON**2 * np.abs(v), gamma)
    ties = advantage + noise + np.minimum(steps.doubt(best.v.error, gamma), slight) >= 0
    ties[best.policy] = True
    return Optimum(v, error, ties, rounds, swept)


def _evaluate(steps: Steps, gamma: float, policy: np.ndarray) -> Evaluated:
    chain = steps.take(policy)
    if gamma == 1 and stuck(chain).any():
        raise Uncertain
    return _paid(steps, policy, Equations(chain, gamma))


def _paid(steps: Steps, policy: np.ndarray, equations: Equations) -> Evaluated:
    v = equations.solve(steps.reward[policy], steps.stake[policy])
    if not np.isfinite(v.value + v.error).all():
        raise Uncertain
    return Evaluated(policy, equations, v)


def _iterate(
    steps: Steps, gamma: float, held: Evaluated, sweeps: Iterable[int], margin: np.ndarray | float = 0
) -> tuple[Evaluated, int, int]:
    """Each change is a gain beyond all rounding, so no policy comes round twice."""
    swept = 0
    for rounds, most in zip(range(1, 1000 + steps.states), sweeps, strict=False):
        advantage, noise = steps.advantages(held.v.value, held.v.rest, gamma)
        if not (advantage > noise + margin).any():
            return held, rounds, swept + 1
        sure = advantage - noise - steps.doubt(held.v.error, gamma) - margin
        sure[held.policy] = 0
        if not (sure > 0).any():
            return held, rounds, swept + 1
        policy, used = improved(steps, gamma, sure, held.policy, most)
        held, swept = _evaluate(steps, gamma, policy), swept + used
    raise Uncertain


def improved(
    steps: Steps, gamma: float, advantage: np.ndarray, policy: np.ndarray, most: int
) -> tuple[np.ndarray, int]:
    """Value iteration on what can be gained over a policy, until a sweep changes no action."""
    q, used = advantage, 1
    while (better := (gained := steps.highest(q)) > q[policy] * (1 + 1e-12)).any():
        policy = np.where(better, steps.best(q), policy)
        if used == most:
            break
        q, used = advantage + gamma * (steps.flow @ gained), used + 1
    return policy, used


def _headroom(
    steps: Steps, gamma: float, best: Evaluated, advantage: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, Evaluated]:
    """[states]: the most by which any policy can beat these values; and the policy that comes nearest to that.

    It is the optimum of a second problem, in which each step pays the most that its advantage can be. Paying a little
    more still leaves room for the rounding in that problem. Where the room is too small, a third follows.
    """
    left, size = advantage + noise, np.abs(best.v.value)
    if gamma < 1 and (anywhere := max(left.max(), 0) / (1 - gamma)) <= TIGHT * size.min():
        return np.full(steps.states, anywhere), best
    contenders = left + steps.doubt(best.v.error, gamma) > 0
    contenders[best.policy] = False
    if not contenders.any():  # the policy is optimal beyond doubt
        return best.v.error, best
    above, rival = np.zeros(steps.states), best
    for depth in range(4):
        room = 4 * noise
        problem = steps.paying(left + room)
        rival, *_ = _iterate(problem, gamma, _paid(problem, rival.policy, rival.equations), growing(), room / 2)
        spare = np.abs(above) + EPSILON * size + 1e-280
        above = above + rival.v.value
        left, noise = steps.paying(left).advantages(rival.v.value, rival.v.rest, gamma)
        left += noise
        if (left <= 0).all():
            return above + EPSILON * np.abs(above), rival
        if depth and (np.abs(rival.v.value) + rival.v.error <= spare / 100).all():
            return above + spare, rival
    raise Uncertain
