"""Swing a pendulum up and hold it there, with a motor too weak to lift it."""

import math

import numpy as np
from gymnasium.spaces import Box
from torch import Tensor

from rltorch.envs.control.classic import Classic, wrapped
from rltorch.fuse.numerics import sin, sin_cos
from rltorch.fuse.rng import Random

DT, MAX_SPIN, MAX_TORQUE = 0.05, 8.0, 2.0
BOUNDS = np.array([1, 1, MAX_SPIN], dtype=np.float32)

State = tuple[Tensor, Tensor]  # the angle from upright, and the spin


class Pendulum(Classic):
    original = "pendulum.PendulumEnv"
    honours = ("g",)
    options = ("x_init", "y_init")
    whole_rewards = False
    observation_space = Box(-BOUNDS, BOUNDS)
    action_space = Box(-MAX_TORQUE, MAX_TORQUE, (1,))
    time_limit = 200
    bins = (10, 10, 16)
    action_bins = 3

    def __init__(self, g: float = 10.0, x_init: float = math.pi, y_init: float = 1.0) -> None:
        self.gravity = g
        self.first_angle, self.first_spin = x_init, y_init  # at most

    def reset(self, random: Random) -> State:
        angle = random.uniform(-self.first_angle, self.first_angle)
        return wrapped(angle), random.uniform(-self.first_spin, self.first_spin)

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, bool]:
        angle, spin = state
        torque = action[:, 0].clamp(-MAX_TORQUE, MAX_TORQUE)
        cost = wrapped(angle).square() + 0.1 * spin * spin + 0.001 * torque * torque
        spin = (spin + DT * (1.5 * self.gravity * sin(angle) + 3 * torque)).clamp(-MAX_SPIN, MAX_SPIN)
        return (wrapped(angle + DT * spin), spin), -cost, False

    def observe(self, state: State) -> tuple[Tensor, Tensor, Tensor]:
        sine, cosine = sin_cos(state[0])
        return cosine, sine, state[1]
