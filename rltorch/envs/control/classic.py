"""What the classic control tasks share."""

import math
from typing import ClassVar

from torch import Tensor

from rltorch.envs.control.environment import Environment


class Classic(Environment):
    """The twin of one of Gymnasium's tasks. Its state is a tuple, in the order of the original's."""

    original: ClassVar[str]  # the class, in gymnasium.envs.classic_control
    honours: ClassVar[tuple[str, ...]] = ()  # attributes of the original, which `__init__` takes first
    options: ClassVar[tuple[str, ...]] = ("low", "high")  # of the original's reset, which `__init__` takes by name
    whole_rewards: ClassVar[bool] = True


def wrapped(angle: Tensor) -> Tensor:
    """The same angle, from -pi to pi."""
    return angle - 2 * math.pi * (angle * (0.5 / math.pi)).round()
