"""How step sizes and exploration change as training goes on."""

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.batch import Batch
from rltorch.agents.parts.explore import Behaviour, Boltzmann, EpsilonGreedy, UpperConfidence
from rltorch.config.schema import Config
from rltorch.fuse import numerics

# float32 rounds off steps below 2^-24 of a value. That biases an average at a small rate, and stalls a bootstrapped
# value at 2^-24 / (rate (1 - gamma)) of its size from the truth. These are the limits for the rate and that product.
SMALL_RATE = 1e-3, 5e-5
LEVELS = {"epsilon_greedy": "explore.epsilon", "boltzmann": "explore.temperature", "ucb": "explore.c"}


def takes_small_steps(config: Config) -> bool:
    if config.lr.name != "constant":
        return True
    rate, gamma = min(config.lr.alpha), max((gamma for gamma in config.gamma if gamma < 1), default=0)
    return rate < SMALL_RATE[0] or rate * (1 - gamma) < 1.01 * SMALL_RATE[1]  # float32 decides, run by run


def is_small(schedule: str, rate: Tensor, gamma: Tensor, count: Tensor) -> Tensor:
    """Whether rounding would matter. Under a falling rate, a value cannot stall before it has had time to settle."""
    if schedule == "harmonic":  # under which it never has had
        return rate < SMALL_RATE[0]
    stalls = (gamma < 1) & (rate * (1 - gamma) < SMALL_RATE[1])
    if schedule != "constant":
        stalls = stalls & (count * rate * (1 - gamma) > 1)
    return (rate < SMALL_RATE[0]) | stalls


def step_size(schedule: str, b: Batch, samples: Tensor, count: Tensor | None) -> Tensor:
    """For a cell that gets these samples, which bring its count to `count`."""
    if schedule == "constant":
        return b.numbers["lr.alpha"]
    if schedule == "inverse_time":
        return (b.numbers["lr.a"] / (b.clock.steps + b.numbers["lr.b"])).clamp(max=1)
    assert count is not None
    return samples / count if schedule == "harmonic" else numerics.power(samples / count, b.numbers["lr.power"])


class Exploration:
    """The job's `explore` keys, and the counts that they need."""

    def __init__(self, config: Config, states: int, actions: int) -> None:
        self.config, self.keys = config, config.explore
        self.visits = Array(states, dtype=torch.int32) if self.keys.decay == "visits" else None
        self.tried = Array(states, actions, dtype=torch.int32) if self.keys.name == "ucb" else None

    def count(self, state: Tensor, action: Tensor) -> None:
        if self.visits is not None:
            self.visits.add(state, 1)
        if self.tried is not None:
            self.tried.add((state, action), 1)

    def level(self, state: Tensor) -> Tensor:
        """Epsilon, the temperature or the weight of the bonus, for a choice in this state."""
        b, keys = batch.current(), self.keys
        level = b.numbers[LEVELS[keys.name]]
        progress = b.clock.episodes if self.config.episodes else b.clock.steps
        if keys.decay == "linear" and keys.until:
            left = (1 - progress * (self.config.num_envs / keys.until)).clamp(min=0)
            return left * level + (1 - left) * b.numbers["explore.final"]
        if keys.decay == "exponential":
            factor = numerics.power(b.numbers["explore.rate"], (b.clock.episodes * self.config.num_envs).float())
            return torch.maximum(level * factor, b.numbers["explore.final"])
        if keys.decay == "inverse_time":
            return level / (progress + 1)
        if self.visits is not None:
            return level * numerics.power((self.visits[state] + 1).float(), -b.numbers["explore.power"])
        return level

    def behaviour(self, state: Tensor, q: Tensor, legal: Tensor | None) -> Behaviour:
        if self.tried is not None:
            return UpperConfidence(q, self.tried[state], self.level(state))
        if self.keys.name == "boltzmann":
            return Boltzmann(q, self.level(state))
        return EpsilonGreedy(q, legal, self.level(state))
