"""The class that tensor dynamics derive from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor

from rltorch.fuse.rng import Random

if TYPE_CHECKING:
    from gymnasium import Space


class Environment:
    """Dynamics in batched PyTorch, which are compiled together with the agent.

    A state is a tensor of shape [batch] or [batch, ...], or a tuple, NamedTuple or dict of them. All that changes
    belongs in it. A number stands for itself in every copy.
    """

    observation_space: "Space[Any]"
    action_space: "Space[Any]"
    time_limit: int | None = None

    # Defaults for the keys of these names.
    bins: int | Sequence[int] | None = None
    low: float | Sequence[float] | None = None
    high: float | Sequence[float] | None = None
    action_bins: int | Sequence[int] | None = None

    def reset(self, random: Random) -> Any:
        """The state in which an episode starts."""
        raise NotImplementedError

    def step(self, state: Any, action: Any, random: Random) -> tuple[Any, Tensor | float, Tensor | bool]:
        """The next state, the reward, and whether the episode has terminated."""
        raise NotImplementedError

    def observe(self, state: Any) -> Any:
        """What the agent sees: an element of `observation_space`, with the batch in front."""
        return state

    def legal(self, state: Any) -> Tensor | None:
        """bool [batch, actions], or None if every action is always legal."""
        return None

    def __call__(self) -> Self:
        """An instance may stand wherever its class does."""
        return self
