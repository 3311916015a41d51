"""The best reward per step, where nothing ends: multichain policy iteration (Puterman, 1994, section 9.2)."""

from typing import NamedTuple

import numpy as np

from rltorch.exact.chain import LongRun
from rltorch.exact.optimum import Uncertain, far_sighted, growing, improved
from rltorch.exact.steps import EPSILON, Bounded, Steps


class Gains(NamedTuple):
    policy: np.ndarray  # [states] of rows
    run: LongRun
    gain: Bounded  # [states]
    relative: Bounded  # [states]: values, up to a constant in each loop
    advantage: np.ndarray  # [rows]: by those values, net of the gain
    noise: np.ndarray  # [rows]: the most rounding in the advantage
    doubt: np.ndarray  # [rows]: the most error in it from all causes


def best_gains(steps: Steps, time: np.ndarray | None = None) -> Gains:
    """`time` is how long a step from each state takes."""
    time = np.ones(steps.states) if time is None else time
    policy, seen, sweeps = far_sighted(steps), set(), growing()
    while (key := hash(policy.tobytes())) not in seen:
        seen.add(key)
        run = LongRun(steps.take(policy), time)
        gain = run.gain()
        rise = _rise(steps, gain)
        rise[policy] = 0
        if (rise > 0).any():  # first head for a loop that pays more
            policy, _ = improved(steps, 1, rise, policy, next(sweeps))
            continue

        relative, charge = run.relative_values(gain), (gain.value * time)[steps.state]
        if not np.isfinite(relative.error).all():
            break
        net = steps.paying(steps.reward - charge, steps.stake + np.abs(charge))
        advantage, noise = net.advantages(relative.value, relative.rest, 1)
        doubt = noise + gain.error[steps.state] + steps.doubt(relative.error, 1)
        sure = np.where(rise < 0, -np.inf, advantage - doubt)
        sure[policy] = 0
        if not (sure > 0).any():
            return Gains(policy, run, gain, relative, advantage, noise, doubt)
        policy, _ = improved(steps, 1, sure, policy, next(sweeps))
    raise Uncertain


def _rise(steps: Steps, gain: Bounded) -> np.ndarray:
    """[rows]: the least that the gain can be expected to change by, or 0 where rounding can account for it."""
    error = gain.error + EPSILON * np.abs(gain.value)
    change, doubt = gain.value[steps.target] - gain.value[steps.source], error[steps.target] + error[steps.source]
    real = np.abs(change) > doubt
    rise, margin = steps.expected(change * real), steps.expected(doubt * real)
    return np.where(np.abs(rise) > margin, rise - margin, 0)
