"""An `Environment` with numbered states and actions, and checked outputs.

Shapes are checked as its code runs or is traced. A compiled loop cannot raise, so a copy that meets a bad value
carries a *fault* from then on, which `check` turns into an error.
"""

import copy
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function

from rltorch.envs.base import Move, Position
from rltorch.envs.control import numbering
from rltorch.envs.control.environment import Environment
from rltorch.envs.control.states import StateForm, batched
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Bins, Outside
from rltorch.errors import UserError
from rltorch.fuse.rng import Draws, Purpose, Random
from rltorch.fuse.trees import tree_leaves, tree_map, tree_map_only

FAULT = "fault"
BAD_REWARD, DEAD_END, OUTSIDE = 1, 2, 3  # to the last is added the item's place in the observation
SAMPLE = 127  # copies in a trial: a size that no other dimension is likely to have


@dataclass(frozen=True)
class TensorProblem(Problem):
    """Has no model, and is stepped as tensors all the same."""

    environment: Environment = field(default_factory=Environment)
    whole_rewards: bool = False


class Dynamics:
    """It works on a copy of the problem's environment."""

    def __init__(self, problem: TensorProblem, device: torch.device) -> None:
        self.problem, self.name, self.device = problem, problem.name, device
        self.env = _moved(copy.deepcopy(problem.environment), device)
        self.items = numbering.items(problem.observations)
        self.generator = (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )
        self.draws_from_torch = False

        # One trial shows the form of a state, and what the code needs.
        like = torch.arange(SAMPLE, dtype=torch.int32, device=device)
        draws, untouched = Draws(like), self.generator.get_state()
        with self._running(draws):
            start = self.env.reset(Random(draws))
        self.form = StateForm(self.name, start, like)
        hidden = self.form.columns("reset", start, like)
        legal = self._legal(hidden, like)
        action = torch.zeros_like(like) if legal is None else legal.int().argmax(1).int()
        while self.form.widen((outputs := self._step(hidden, action, draws))[0], like):
            hidden = self.form.columns("reset", start, like)
        self.masked = legal is not None
        self.may_terminate = outputs[2] is not False
        self.draws_from_torch = not torch.equal(untouched, self.generator.get_state())
        self.generator.set_state(untouched)

    def start(self, draws: Draws, fault: Tensor | None = None) -> Position:
        with self._running(draws):
            state = self.env.reset(Random(draws, Purpose.RESET))
        hidden = self.form.columns("reset", state, draws.counter)
        row, found = self._observe(hidden, draws.counter)
        return Position(row, hidden | {FAULT: found if fault is None else _first(fault, found)})

    def step(self, position: Position, action: Tensor, draws: Draws) -> Move:
        state, paid, ended = self._step(position.hidden, action, draws)
        hidden = self.form.columns("step", state, action)
        reward = batched(f"The reward that {self.name}.step returns", paid, action).float()
        terminated = batched(f"The `terminated` that {self.name}.step returns", ended, action)
        if terminated.is_floating_point():
            raise UserError(f"{self.name}.step returns floats as `terminated`. Return (state, reward, terminated).")
        terminated = terminated.bool()

        row, fault = self._observe(hidden, action)
        fault = torch.where(terminated, 0, fault)  # nothing is chosen or learned in a terminal state
        fault = torch.where(reward.abs() < 1e38, fault, BAD_REWARD)
        arrived = Position(row, hidden | {FAULT: _first(position.hidden[FAULT], fault)})
        return Move(reward, arrived, terminated, torch.zeros_like(terminated))

    def legal(self, position: Position) -> Tensor | None:
        legal = self._legal(position.hidden, position.state)
        return None if legal is None else legal | ~legal.any(1, keepdim=True)

    def check(self, position: Position) -> None:
        fault = int(position.hidden[FAULT].max())
        if fault == BAD_REWARD:
            raise UserError(f"{self.name}.step gave a reward that is NaN or infinite. Make it a finite number.")
        if fault == DEAD_END:
            raise UserError(
                f"{self.name}.legal allows no action in some state: a dead end. "
                "Allow one, or terminate the episode there."
            )
        if fault:
            item = self.items[fault - OUTSIDE]
            needed = (
                f"a number from {item.floor:.4g} to {item.ceiling:.4g}"
                if isinstance(item, Bins)
                else f"a whole number from {item.start} to {item.start + item.n - 1}"
            )
            raise UserError(
                f"{self.name} gave an observation outside its space, which needs {needed} as item {fault - OUTSIDE}. "
                "Widen observation_space, or mend the environment."
            )

    def _step(self, hidden: dict[str, Tensor], action: Tensor, draws: Draws) -> tuple[Any, Any, Any]:
        state, chosen = self.form.state(hidden), numbering.value(self.problem.actions, action)
        with self._running(draws):
            outputs = self.env.step(state, chosen, Random(draws, Purpose.OUTCOME))
        if not isinstance(outputs, tuple | list) or len(outputs) != 3:
            found = f"{len(outputs)} values" if isinstance(outputs, tuple | list) else f"a {type(outputs).__name__}"
            raise UserError(f"{self.name}.step returns {found}. It must return (state, reward, terminated).")
        return outputs

    def _observe(self, hidden: dict[str, Tensor], like: Tensor) -> tuple[Tensor, Tensor]:
        """The row of the agent's tables, and any fault."""
        what = f"The observation of {self.name}"
        with self._running(None):
            observation = self.env.observe(self.form.state(hidden))
        observation = tree_map(lambda leaf: batched(what, leaf, like, None), observation)
        try:
            values = numbering.columns(self.problem.observations, observation)
        except Outside as error:
            raise UserError(
                f"{what} does not fit observation_space, which needs {error}. Mend the space, or observe(state)."
            ) from None
        fault = torch.zeros_like(like)
        if (legal := self._legal(hidden, like)) is not None:
            fault = torch.where(legal.any(1), fault, DEAD_END)
        for place, (item, x) in enumerate(zip(self.items, values, strict=True)):
            fault = torch.where(numbering.inside(item, x), fault, OUTSIDE + place)
        return numbering.row(self.items, values), fault

    def _legal(self, hidden: dict[str, Tensor], like: Tensor) -> Tensor | None:
        with self._running(None):
            legal = self.env.legal(self.form.state(hidden))
        what = f"The mask that {self.name}.legal returns"
        return None if legal is None else batched(what, legal, like, (self.problem.actions.size,)).bool()

    @contextmanager
    def _running(self, draws: Draws | None) -> Iterator[None]:
        """The user's code makes its tensors on the job's device. What it draws from PyTorch's generator repeats."""
        with ExitStack() as stack:
            if self.device.type != "cpu":
                stack.enter_context(self.device)
            if self.draws_from_torch and draws is not None and not has_torch_function((draws.counter,)):
                stack.callback(self.generator.set_state, self.generator.get_state())
                self.generator.manual_seed(int(draws.bits(Purpose.NOISE).raw.sum()))
            yield


def _first(earlier: Tensor, later: Tensor) -> Tensor:
    """One fault leads to others, so keep the first."""
    return torch.where(earlier != 0, earlier, later)


def _moved(env: Environment, device: torch.device) -> Environment:
    for name, value in inspect.getmembers_static(env):
        if not name.startswith("__") and any(isinstance(leaf, Tensor) for leaf in tree_leaves(value)):
            vars(env)[name] = tree_map_only(Tensor, lambda tensor: tensor.to(device), value)
    return env
