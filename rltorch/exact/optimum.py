"""The best total reward, with proof. At gamma 1, every policy that does not end must lose without limit."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from rltorch.errors import UserError
from rltorch.exact import graph
from rltorch.exact.chain import stuck
from rltorch.exact.equations import Equations
from rltorch.exact.steps import EPSILON, Bounded, Steps

PRECISION = 1e-6  # the widest bound that counts as an answer, relative to the rewards that a state collects
TIGHT = 1e-11  # a relative bound that is not worth more work
PATIENCE = 8  # sweeps without a change of action, after which a policy is evaluated
LONGEST = 1e15  # steps in an episode, beyond which a policy may be left out of the bound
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
    advantage: np.ndarray  # [rows]
    noise: np.ndarray  # [rows]: the most rounding in the advantage


class Headroom(NamedTuple):
    above: np.ndarray  # [states]: the most by which any policy can beat some values
    in_time: np.ndarray  # the same for policies that end within LONGEST steps. On a wide lake, some dawdle for 1e40
    rival: Evaluated  # the policy that comes nearest to doing so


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
    above, in_time, rival = _headroom(steps, gamma, best)
    if (above > TIGHT * np.abs(best.v.value)).any() and (rival.policy != best.policy).any():
        rival = _paid(steps, rival.policy, rival.equations)
        lead = rival.v.value - best.v.value
        if (lead > rival.v.error + best.v.error + TIGHT * np.abs(best.v.value)).any():
            # Gains too small to see in one step have added up.
            above, in_time = (x - lead + EPSILON * np.abs(lead) for x in (above, in_time))
            best, rival = rival, best
    v, error = best.v.value, _certified(steps, best, rival, above, in_time)

    # A tie must also be slight beside the step's own terms, or taking it again and again could cost much.
    slight = 1e-9 * best.noise / steps.rounding + steps.doubt(1000 * EPSILON**2 * np.abs(v), gamma)
    ties = best.advantage + best.noise + np.minimum(steps.doubt(best.v.error, gamma), slight) >= 0
    ties[best.policy] = True
    return Optimum(v, error, ties, rounds, swept)


def far_sighted(steps: Steps) -> np.ndarray:
    """The best policy at a gamma near 1, unproved."""
    gamma = 1 - 1e-6
    return _iterate(steps, gamma, _evaluate(steps, gamma, steps.best(steps.reward)), growing())[0].policy


def _certified(steps: Steps, best: Evaluated, rival: Evaluated, *headrooms: np.ndarray) -> np.ndarray:
    """The error bound from the first headroom that is narrow enough."""
    size = np.abs(best.v.value)
    for above in headrooms:
        error = np.maximum(above, best.v.error) + EPSILON * size
        if (error <= PRECISION * size + UNDERFLOW).all():
            return np.asarray(error)
        collected = np.maximum(*(each.equations.values(steps.stake[each.policy]) for each in (best, rival)))
        if (error <= PRECISION * collected + UNDERFLOW).all():
            return np.asarray(error)
    raise Uncertain


def _evaluate(steps: Steps, gamma: float, policy: np.ndarray) -> Evaluated:
    chain = steps.take(policy)
    if gamma == 1 and stuck(chain).any():
        raise Uncertain
    return _paid(steps, policy, Equations(chain, gamma))


def _paid(steps: Steps, policy: np.ndarray, equations: Equations) -> Evaluated:
    v = equations.solve(steps.reward[policy], steps.stake[policy])
    if not np.isfinite(v.value + v.error).all():
        raise Uncertain
    return Evaluated(policy, equations, v, *steps.advantages(v.value, v.rest, equations.gamma))


def _iterate(
    steps: Steps, gamma: float, held: Evaluated, sweeps: Iterable[int], margin: np.ndarray | float = 0
) -> tuple[Evaluated, int, int]:
    """Each change is a gain beyond all rounding, so no policy comes round twice."""
    swept = 0
    for rounds, most in zip(range(1, 1000 + steps.states), sweeps, strict=False):
        sure = held.advantage - held.noise - margin
        if (sure > 0).any():
            sure -= steps.doubt(held.v.error, gamma)
        sure[held.policy] = 0
        if not (sure > 0).any():
            return held, rounds, swept + 1
        policy, used = improved(steps, gamma, sure, held.policy, most)
        held, swept = _evaluate(steps, gamma, policy), swept + used
    raise Uncertain


def improved(
    steps: Steps, gamma: float, advantage: np.ndarray, policy: np.ndarray, most: int
) -> tuple[np.ndarray, int]:
    """Value iteration on what can be gained over a policy, until the actions stop changing; and the sweeps it took."""
    q, used, changed = advantage, 1, 0
    while True:
        gained = steps.highest(q)
        if (better := gained > q[policy] * (1 + 1e-12)).any():
            policy, changed = np.where(better, steps.best(q), policy), used
        if used in (most, changed + PATIENCE):
            return policy, used
        q, used = advantage + gamma * (steps.flow @ gained), used + 1


def _headroom(steps: Steps, gamma: float, best: Evaluated) -> Headroom:
    """The optimum of a second problem, in which each step pays the most that its advantage can be.

    Paying a little more still leaves room for the rounding in that problem. Where that is too little, a third follows.
    """
    left, noise, size = best.advantage + best.noise, best.noise, np.abs(best.v.value)
    if gamma < 1 and (anywhere := max(left.max(), 0) / (1 - gamma)) <= TIGHT * size.min():
        return Headroom(np.full(steps.states, anywhere), np.full(steps.states, anywhere), best)
    contenders = left + steps.doubt(best.v.error, gamma) > 0
    contenders[best.policy] = False
    if not contenders.any():
        return Headroom(best.v.error, best.v.error, best)

    above, in_time, rival = np.zeros(steps.states), np.full(steps.states, np.inf), best
    for depth in range(4):
        room = 4 * noise
        problem = steps.paying(left + room)
        rival, *_ = _iterate(problem, gamma, _paid(problem, rival.policy, rival.equations), growing(), room / 2)
        spare = np.abs(above) + EPSILON * size + 1e-280
        above = above + rival.v.value + 2 * EPSILON * np.abs(rival.v.value)
        noise = rival.noise + EPSILON * np.abs(problem.reward)
        left = rival.advantage - room + noise
        if (left <= 0).all():
            return Headroom(above, np.minimum(in_time, above), rival)
        exposed = graph.leads_to(steps, steps.any_row(left > UNDERFLOW / LONGEST**2))
        in_time = np.minimum(in_time, above + np.where(exposed, LONGEST * left.max(), UNDERFLOW / LONGEST))
        if depth and (np.abs(rival.v.value) + rival.v.error <= spare / 100).all():  # the next would be smaller yet
            return Headroom(above + spare, in_time, rival)
    return Headroom(np.full(steps.states, np.inf), in_time, rival)
