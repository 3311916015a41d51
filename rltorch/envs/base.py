"""What a learner sees of an environment: one step of many copies at once."""

from typing import NamedTuple, Protocol

from torch import Tensor

from rltorch.fuse.rng import Draws


class Position(NamedTuple):
    """Where each copy is. Both are int32 [copies]."""

    state: Tensor  # the row of the learner's table
    key: Tensor  # the environment's own handle on it


class Move(NamedTuple):
    """The outcome of one action in each copy."""

    reward: Tensor
    arrived: Position  # the true next state, even where the episode is over
    terminated: Tensor
    truncated: Tensor


class BatchEnv(Protocol):
    n_states: int
    n_actions: int
    whole_rewards: bool  # known to be small integers, which float32 sums without loss

    def first(self, draws: Draws) -> Position:
        """Where each copy begins training."""

    def step(self, position: Position, action: Tensor, age: Tensor, draws: Draws) -> Move:
        """Take the `age`-th step of each copy's episode."""

    def reset(self, position: Position, draws: Draws) -> Position:
        """Where each copy's next episode would start."""

    def legal(self, position: Position) -> Tensor | None:
        """[copies, actions], or None if every action is always legal."""
