"""Steps many copies of an `Environment` at once."""

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.envs.base import Move, Position
from rltorch.envs.control.dynamics import FAULT, Dynamics, TensorProblem
from rltorch.fuse.rng import Draws


class TensorEnv:
    """A position hides the columns of the true state, and the steps `left` before its episode can be over. Only
    then is a new start worked out.

    A mask belongs to a true state, and a planner or a stored policy knows only the observation. For them, each run
    notes the actions that have been `allowed` at each observation, and its positions hide their `run`.
    """

    def __init__(self, problem: TensorProblem, runs: int, time_limit: int | None, device: torch.device) -> None:
        """No episode is cut short before `time_limit`."""
        self.time_limit = time_limit
        self.dynamics, self.runs, self.whole_rewards = Dynamics(problem, device), runs, problem.whole_rewards
        self.n_states, self.n_actions = problem.observations.size, problem.actions.size
        self.known_legal = torch.ones(self.n_states, self.n_actions, dtype=torch.bool)  # over all runs
        self.allowed = (
            self.known_legal.new_zeros(runs, *self.known_legal.shape, device=device) if problem.masked else None
        )

    def first(self, seed: Tensor, draws: Draws) -> Position:
        position = self._start(draws, None)
        if self.allowed is not None:
            position.hidden["run"] = torch.arange(len(seed), device=seed.device).int() // (len(seed) // self.runs)
        return position

    def reset(self, arrived: Position, draws: Draws) -> Position:
        def start() -> Position:
            position = self._start(draws, arrived.hidden[FAULT])
            return Position(position.state, arrived.hidden | position.hidden)

        return fuse.rarely(arrived.hidden["left"] <= 0, start, arrived)

    def step(self, position: Position, action: Tensor, steps: Tensor, draws: Draws) -> Move:
        move = self.dynamics.step(position, action, draws)
        left = position.hidden["left"] - 1 if self.time_limit else position.hidden["left"]
        hidden = position.hidden | move.arrived.hidden | {"left": torch.where(move.terminated, 0, left)}
        arrived = Position(move.arrived.state, hidden)
        self._note(position, None)
        self._note(arrived, ~move.terminated)
        return move._replace(arrived=arrived)

    def legal(self, position: Position) -> Tensor | None:
        return self.dynamics.legal(position)

    def legal_in(self, position: Position, state: Tensor) -> Tensor | None:
        return None if self.allowed is None else _or_all(self.allowed[position.hidden["run"], state])

    def tensors(self) -> dict[str, Tensor]:
        return {} if self.allowed is None else {"allowed": self.allowed, "known_legal": self.known_legal}

    def review(self, position: Position) -> None:
        """Between ticks: raise any fault, and bring `known_legal` up to date."""
        self.dynamics.check(position)
        if self.allowed is not None:
            self.known_legal.copy_(_or_all(self.allowed.view(torch.uint8).amax(0).bool()))

    def _start(self, draws: Draws, fault: Tensor | None) -> Position:
        position = self.dynamics.start(draws, fault)
        position.hidden["left"] = torch.full_like(position.state, self.time_limit or 1)
        return position

    def _note(self, position: Position, where: Tensor | None) -> None:
        if self.allowed is not None and (legal := self.legal(position)) is not None:
            cell = position.hidden["run"], position.state
            known = self.allowed[cell]
            news = (legal & ~known).any(1)
            fuse.store(self.allowed, cell, known | legal, news if where is None else news & where)


def _or_all(allowed: Tensor) -> Tensor:
    """Where an observation has not been met, any action may be legal."""
    return allowed | ~allowed.any(1, keepdim=True)
