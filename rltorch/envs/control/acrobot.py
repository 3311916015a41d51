"""Swing the tip of two linked rods above a line, with a motor at their joint (Sutton, 1996)."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltorch.envs.control.classic import Classic, wrapped
from rltorch.fuse.numerics import cos, sin, sin_cos
from rltorch.fuse.rng import Random

GRAVITY, DT = 9.8, 0.2
MAX_SPIN_1, MAX_SPIN_2 = 4 * math.pi, 9 * math.pi
BOUNDS = np.array([1, 1, 1, 1, MAX_SPIN_1, MAX_SPIN_2], dtype=np.float32)

State = tuple[Tensor, ...]  # the upper rod's angle from hanging, the lower's from the upper, and their spins


class Acrobot(Classic):
    original = "acrobot.AcrobotEnv"
    observation_space = Box(-BOUNDS, BOUNDS)
    action_space = Discrete(3)
    time_limit = 500
    bins = (2, 1, 2, 1, 20, 20)
    low = (-1, -1, -1, -1, -4, -8)
    high = (1, 1, 1, 1, 4, 8)

    def __init__(self, low: float = -0.1, high: float = 0.1) -> None:
        self.starts = low, high

    def reset(self, random: Random) -> State:
        return tuple(random.uniform(*self.starts) for _ in range(4))

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        torque, now = action.float() - 1, torch.stack(state, 1)
        k1 = _rates(now, torque)  # one step of Runge and Kutta's method
        k2 = _rates(now + DT / 2 * k1, torque)
        k3 = _rates(now + DT / 2 * k2, torque)
        k4 = _rates(now + DT * k3, torque)
        angle_1, angle_2, spin_1, spin_2 = (now + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)).unbind(1)

        angle_1, angle_2 = wrapped(angle_1), wrapped(angle_2)
        spin_1, spin_2 = spin_1.clamp(-MAX_SPIN_1, MAX_SPIN_1), spin_2.clamp(-MAX_SPIN_2, MAX_SPIN_2)
        above = -cos(angle_1) - cos(angle_1 + angle_2) > 1
        return (angle_1, angle_2, spin_1, spin_2), torch.where(above, 0.0, -1.0), above

    def observe(self, state: State) -> State:
        (sin_1, cos_1), (sin_2, cos_2) = sin_cos(state[0]), sin_cos(state[1])
        return cos_1, sin_1, cos_2, sin_2, state[2], state[3]


def _rates(state: Tensor, torque: Tensor) -> Tensor:
    """How fast a [batch, 4] state changes. Each rod has length, mass and moment 1, and its centre half-way."""
    angle_1, angle_2, spin_1, spin_2 = state.unbind(1)
    sin_2, cos_2 = sin_cos(angle_2)
    d1 = 3.5 + cos_2
    d2 = 1.25 + 0.5 * cos_2
    phi_2 = 0.5 * GRAVITY * sin(angle_1 + angle_2)
    phi_1 = -(0.5 * spin_2 + spin_1) * spin_2 * sin_2 + 1.5 * GRAVITY * sin(angle_1) + phi_2
    turning_2 = (torque + d2 / d1 * phi_1 - 0.5 * spin_1 * spin_1 * sin_2 - phi_2) / (1.25 - d2 / d1 * d2)
    turning_1 = -(d2 * turning_2 + phi_1) / d1
    return torch.stack([spin_1, spin_2, turning_1, turning_2], 1)
