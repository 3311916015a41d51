"""An environment's wrappers."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

# These only look on.
OBSERVERS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def is_intact(layer: Any, kinds: tuple[type, ...]) -> bool:
    """Whether a wrapper is one of Gymnasium's own kinds, as Gymnasium wrote it."""
    return type(layer) in kinds and not {"step", "reset"} & vars(layer).keys()
