"""Balance a pole on a cart by pushing the cart left or right (Barto, Sutton and Anderson, 1983)."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltorch.envs.control.classic import Classic
from rltorch.fuse.numerics import sin_cos
from rltorch.fuse.rng import Random

GRAVITY, FORCE, DT = 9.8, 10.0, 0.02
POLE_MASS, MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_X, MAX_ANGLE = 2.4, math.radians(12)
BOUNDS = np.array([2 * MAX_X, np.inf, 2 * MAX_ANGLE, np.inf], dtype=np.float32)

State = tuple[Tensor, ...]  # the cart's position and velocity, the pole's angle and spin


class CartPole(Classic):
    original = "cartpole.CartPoleEnv"
    honours = ("_sutton_barto_reward",)
    observation_space = Box(-BOUNDS, BOUNDS)
    action_space = Discrete(2)
    time_limit = 500
    bins = (1, 1, 6, 6)
    low = (-2.4, -2, -0.21, -1.5)
    high = (2.4, 2, 0.21, 1.5)

    def __init__(self, sutton_barto_reward: bool = False, low: float = -0.05, high: float = 0.05) -> None:
        self.sutton_barto_reward = sutton_barto_reward
        self.starts = low, high

    def reset(self, random: Random) -> State:
        return tuple(random.uniform(*self.starts) for _ in range(4))

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor | float, Tensor]:
        x, velocity, angle, spin = state
        sin, cos = sin_cos(angle)
        share = POLE_MASS / MASS
        push = torch.where(action == 1, FORCE / MASS, -FORCE / MASS) + share * HALF_LENGTH * spin * spin * sin
        turning = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - share * cos * cos))
        acceleration = push - share * HALF_LENGTH * turning * cos

        x, velocity = x + DT * velocity, velocity + DT * acceleration
        angle, spin = angle + DT * spin, spin + DT * turning
        fallen = (x.abs() > MAX_X) | (angle.abs() > MAX_ANGLE)
        reward = torch.where(fallen, -1.0, 0.0) if self.sutton_barto_reward else 1.0
        return (x, velocity, angle, spin), reward, fallen
