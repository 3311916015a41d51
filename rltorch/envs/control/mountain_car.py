"""Rock an underpowered car until it climbs out of a valley (Moore, 1990)."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltorch.envs.control.classic import Classic
from rltorch.fuse.numerics import cos
from rltorch.fuse.rng import Random

LEFT, GOAL, RIGHT = -1.2, 0.5, 0.6
FORCE, GRAVITY, MAX_SPEED = 0.001, 0.0025, 0.07

State = tuple[Tensor, Tensor]  # position and velocity


class MountainCar(Classic):
    original = "mountain_car.MountainCarEnv"
    honours = ("goal_velocity",)
    observation_space = Box(np.array([LEFT, -MAX_SPEED], np.float32), np.array([RIGHT, MAX_SPEED], np.float32))
    action_space = Discrete(3)
    time_limit = 200
    bins = 20

    def __init__(self, goal_velocity: float = 0, low: float = -0.6, high: float = -0.4) -> None:
        self.goal_velocity = goal_velocity
        self.starts = low, high

    def reset(self, random: Random) -> tuple[Tensor, float]:
        return random.uniform(*self.starts), 0.0

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, float, Tensor]:
        x, velocity = state
        acceleration = FORCE * (action.float() - 1) - GRAVITY * cos(3 * x)
        velocity = (velocity + acceleration).clamp(-MAX_SPEED, MAX_SPEED)
        x = (x + velocity).clamp(LEFT, RIGHT)
        velocity = torch.where((x == LEFT) & (velocity < 0), 0.0, velocity)
        return (x, velocity), -1.0, (x >= GOAL) & (velocity >= self.goal_velocity)
