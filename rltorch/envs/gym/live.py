"""Steps real copies of an environment, for the same agent code that tensor environments serve.

Before each tick `play` steps the real copies and leaves the outcomes in an inbox. To the driver,
`step` and `reset` are then look-ups like any other, so its tick can be fused.
"""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from rltorch.envs.base import Move, Position
from rltorch.envs.gym.instance import Instance, Mask
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.fuse.rng import Draws, Purpose

MAX_COPIES = 10_000


class LiveEnv:
    """Copy i has two keys: 2i for where its step arrived, and 2i + 1 for where its last reset put it."""

    whole_rewards = False

    def __init__(self, problem: Problem, copies: int, time_limit: int | None, device: torch.device) -> None:
        assert problem.make is not None
        if copies > MAX_COPIES:
            raise UserError(
                f"{copies:,} live copies are too many: the limit is {MAX_COPIES:,}. "
                "Use fewer seeds, settings or num_envs."
            )
        self.n_states, self.n_actions, self.device = problem.observations.size, problem.actions.size, device
        self.envs = [Instance(problem.make(), problem, time_limit) for _ in range(copies)]
        if len({id(real.env.unwrapped) for real in self.envs}) < copies:
            raise UserError(f"{problem.name} returns the same environment on every call. Make a new one each time.")
        self.inbox = torch.zeros(2 * copies, 4, dtype=torch.int32)  # state, terminated, truncated, the reward's bits
        self.masks = torch.ones(2 * copies, self.n_actions, dtype=torch.int32) if problem.masked else None
        self.known_legal = torch.ones(self.n_states, self.n_actions, dtype=torch.bool)  # in any of a state's masks
        self.reported = torch.zeros(self.n_states, dtype=torch.bool)  # whether it has had one
        self._reported = self.reported.numpy()
        self._integers = self.inbox.numpy().reshape(-1).data
        self._floats: Any = self.inbox.view(torch.float32).numpy().reshape(-1).data
        self._masks, self._known = None if self.masks is None else self.masks.numpy(), self.known_legal.numpy()

    def play(self, playing: list[bool], actions: list[int]) -> None:
        envs, integers, floats = self.envs, self._integers, self._floats
        for copy in compress(range(len(envs)), playing):
            at = 8 * copy
            state, mask, floats[at + 3], terminated, truncated = envs[copy].step(actions[copy])
            integers[at], integers[at + 1], integers[at + 2] = state, terminated, truncated
            if mask is not None:
                self._post(2 * copy, state, mask)
            if terminated or truncated:
                self._post(2 * copy + 1, *envs[copy].reset())

    def _post(self, key: int, state: int, mask: Mask) -> None:
        self._integers[4 * key] = state
        if self._masks is not None and mask is not None:
            self._masks[key] = mask
            self._known[state] = mask | self._known[state] if self._reported[state] else mask
            self._reported[state] = True

    def _read(self, table: Tensor, key: Tensor) -> Tensor:
        return table.to(self.device)[key]

    def _position(self, key: Tensor) -> Position:
        return Position(self._read(self.inbox, key)[:, 0], {"key": key})

    def first(self, seed: Tensor, draws: Draws) -> Position:
        for copy, number in enumerate(seeds(draws)):
            self._post(2 * copy + 1, *self.envs[copy].reset(number))
        return self._position(torch.arange(1, len(self.inbox), 2, dtype=torch.int32, device=self.device))

    def reset(self, arrived: Position, draws: Draws) -> Position:
        return self._position(arrived.hidden["key"] | 1)

    def step(self, position: Position, action: Tensor, steps: Tensor, draws: Draws) -> Move:
        key = position.hidden["key"] & ~1
        state, terminated, truncated, reward = self._read(self.inbox, key).unbind(-1)
        return Move(reward.view(torch.float32), Position(state, {"key": key}), terminated > 0, truncated > 0)

    def legal(self, position: Position) -> Tensor | None:
        return None if self.masks is None else self._read(self.masks, position.hidden["key"]) > 0

    def legal_in(self, position: Position, state: Tensor) -> Tensor | None:
        return None if self.masks is None else self._read(self.known_legal, state)

    def review(self, position: Position) -> None:
        """Each real step is checked as it is taken."""

    def tensors(self) -> dict[str, Tensor]:
        return {} if self.masks is None else {"known_legal": self.known_legal, "reported": self.reported}

    def close(self) -> None:
        for real in self.envs:
            real.env.close()


def seeds(draws: Draws) -> list[int]:
    """A seed for each copy's `reset`. 32 bits suit every kind of generator."""
    return [bits % 2**32 for bits in draws.bits(Purpose.OUTCOME).raw.tolist()]
