"""What the driver sees of an environment: one step of many copies at once."""

from typing import NamedTuple, Protocol

from torch import Tensor

from rltorch.fuse.rng import Draws


class Position(NamedTuple):
    """Where each copy is."""

    state: Tensor  # int32 [copies]: the row of the agent's tables
    hidden: dict[str, Tensor]  # each [copies]: what else the environment must know to go on


class Move(NamedTuple):
    """The outcome of one action in each copy."""

    reward: Tensor
    arrived: Position  # the true next state, even where the episode is over
    terminated: Tensor
    truncated: Tensor  # by the environment itself. The driver adds the time limit


class BatchEnv(Protocol):
    n_states: int
    n_actions: int
    whole_rewards: bool  # known to be small integers, which float32 sums without loss

    def first(self, seed: Tensor, draws: Draws) -> Position:
        """Where each copy begins training. `seed` is its run's place among the job's seeds."""

    def step(self, position: Position, action: Tensor, steps: Tensor, draws: Draws) -> Move:
        """`steps` counts those of the copy's whole run, this one included."""

    def reset(self, arrived: Position, draws: Draws) -> Position:
        """Where each copy's next episode would start."""

    def legal(self, position: Position) -> Tensor | None:
        """[copies, actions], or None if every action is always legal. A terminal state allows some action."""

    def legal_in(self, position: Position, state: Tensor) -> Tensor | None:
        """The same for a state that the copy only remembers, as a planner does."""

    def review(self, position: Position) -> None:
        """Between slices: raise an error for any fault that a compiled step could only note."""

    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint must hold, beside the positions."""
