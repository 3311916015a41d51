"""The best reward per step, in the long run."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rltorch.exact import graph
from rltorch.exact.gains import Gains, best_gains
from rltorch.exact.mdp import MDP
from rltorch.exact.model import Model, model_of
from rltorch.exact.optimum import PRECISION, UNDERFLOW, Uncertain, growing
from rltorch.exact.steps import EPSILON, Steps
from rltorch.exact.undiscounted import Rests, leave_or_rest


@dataclass(frozen=True)
class AverageSolution:
    mdp: MDP
    gain: Tensor  # [states]: the best reward per step
    bias: Tensor  # [states]: how much more than its gain `policy` earns from there, in all
    q: Tensor  # [states, actions]: reward - gain + the next state's bias
    policy: Tensor  # [states]
    error: Tensor  # [states]: the true gain is no further than this from `gain`

    @property
    def v(self) -> Tensor:
        return self.bias

    @property
    def value(self) -> float:
        """The mean gain over the start states."""
        return self.mdp.at_start(self.gain).item()


def average_reward(mdp: MDP) -> AverageSolution:
    """The gain may differ between states. An episode that ends is followed at once by a new one."""
    model = model_of(mdp)
    steps = _restarting(model)
    time = np.append(model.acts, False).astype(float)
    best = best_gains(steps, time)
    error = _error(steps, best)
    centred = best.run.centred(best.relative.value)
    q = (steps.reward - best.gain.value[steps.state] + steps.expected(centred[steps.target])) * time[steps.state]
    gain, bias, bound = (torch.from_numpy((x * time)[:-1]) for x in (best.gain.value, centred, error))
    return AverageSolution(mdp, gain, bias, model.by_pair(q[:-1]), model.action(best.policy[:-1]), bound)


def _restarting(model: Model) -> Steps:
    """Every ending leads to one more state, which takes no time and leads to the starts."""
    steps, hub, hub_row = model.steps, model.states, len(model.pairs)
    ends, starts = np.flatnonzero(steps.ending), np.flatnonzero(model.start)
    row = np.concatenate([steps.row, ends, np.full(len(starts), hub_row)])
    target = np.concatenate([steps.target, np.full(len(ends), hub), starts])
    probability = np.concatenate([steps.probability, steps.ending[ends], model.start[starts]])
    order = np.argsort(row, kind="stable")
    return Steps(
        states=hub + 1,
        state=np.append(steps.state, hub),
        reward=np.append(steps.reward, 0),
        stake=np.append(steps.stake, 0),
        ending=np.zeros(hub_row + 1),
        rounding=np.append(steps.rounding, (len(starts) + 3) * EPSILON),
        row=row[order],
        target=target[order],
        probability=probability[order],
    )


def _error(steps: Steps, best: Gains) -> np.ndarray:
    """No loop pays more than its gain plus its largest advantage. The most that any policy gains is then the value of
    choosing the loop to rest in."""
    inside, label = graph.loops(steps, np.ones(len(steps.state), dtype=bool))
    gain, excess = np.full(steps.states, -np.inf), np.zeros(steps.states)
    np.maximum.at(gain, label, best.gain.value)
    np.maximum.at(excess, label[steps.state[inside]], (best.advantage + best.noise)[inside])
    zero = np.zeros(steps.states)
    rests = Rests(inside, label, inside, zero, (gain + 2 * excess)[label], zero)  # twice: a restart may follow a step
    most, _ = leave_or_rest(steps.paying(np.zeros(len(inside))), rests, growing())
    error = np.maximum(most.v - best.gain.value + most.error, best.gain.error) + EPSILON * np.abs(best.gain.value)
    if not (error <= PRECISION * np.abs(best.gain.value) + UNDERFLOW).all():
        # A gain of 0, or one that is small by cancellation, is judged by the rewards in the loops within reach.
        stake = np.zeros(steps.states)
        np.maximum.at(stake, label[steps.state[inside]], (best.noise / steps.rounding)[inside])
        scale, _ = leave_or_rest(steps.paying(np.zeros(len(inside))), rests._replace(worth=stake[label]), growing())
        if not (error <= PRECISION * (np.abs(best.gain.value) + scale.v) + UNDERFLOW).all():
            raise Uncertain
    return np.asarray(error)
