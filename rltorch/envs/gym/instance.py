"""One real Gymnasium environment, with numbered states and actions and checked outputs."""

import copy
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rltorch.envs.gym.copying import duplicate
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Integers, Outside
from rltorch.errors import UserError

__all__ = ["Instance", "Mask", "duplicate", "seeded_globals"]

Mask = np.ndarray | None


class Instance:
    def __init__(self, env: Any, problem: Problem, time_limit: int | None = None) -> None:
        self.env, self.problem, self.index = env, problem, problem.observations.index
        self.time_limit, self.age, self.state = time_limit or problem.time_limit or math.inf, 0, 0
        self.info: dict[str, Any] = {}  # the latest
        actions = problem.actions
        self.action = (
            range(actions.start, actions.start + actions.n).__getitem__
            if isinstance(actions, Integers)
            else actions.value
        )

    def reset(self, seed: int | None = None) -> tuple[int, Mask]:
        options = {"options": copy.deepcopy(self.problem.options)} if self.problem.options else {}
        try:
            outputs = self.env.reset(seed=seed, **options)
        except TypeError as error:
            if not any(f"unexpected keyword argument '{name}'" in str(error) for name in ("seed", "options")):
                raise
            outputs = None
        if not (isinstance(outputs, tuple) and len(outputs) == 2 and isinstance(outputs[1], dict)):
            raise UserError(
                f"{self.problem.name} needs reset(self, seed=None, options=None), which returns (observation, info)."
            )
        self.age = 0
        return self._observe(*outputs, None, False)

    def step(self, action: int) -> tuple[int, Mask, float, bool, bool]:
        """The next state, its mask, the reward, and whether the episode was terminated or truncated."""
        try:
            outputs = self.env.step(self.action(action))
        except Exception as error:
            if self._forbids(action):
                raise UserError(
                    f"{self.problem.name} raised {error!r} {self._when(action)}, which its info['action_mask'] "
                    "forbids. Set env.action_mask=true."
                ) from error
            raise
        try:
            observation, paid, terminated, truncated, info = outputs
            reward = float(paid)
        except (TypeError, ValueError):
            raise UserError(
                f"The step of {self.problem.name} must return (observation, reward, terminated, truncated, info), "
                "with a number for the reward."
            ) from None
        if not -1e38 < reward < 1e38:
            raise UserError(
                f"{self.problem.name} gave the reward {reward} {self._when(action)}. Make it a finite number."
            )
        self.age += 1
        state, mask = self._observe(observation, info, action, terminated)
        return state, mask, reward, bool(terminated), bool(truncated) or self.age >= self.time_limit

    def _observe(
        self, observation: Any, info: dict[str, Any], action: int | None, terminated: bool
    ) -> tuple[int, Mask]:
        try:
            state = self.index(observation)
        except Outside as error:
            raise UserError(
                f"{self.problem.name} gave the observation {' '.join(str(observation).split())[:80]} "
                f"{self._when(action)}, outside its space, "
                f"which needs {error}. Widen observation_space, or mend the environment."
            ) from None
        mask = None
        if self.problem.masked and not terminated:
            mask = np.asarray(info.get("action_mask", ())) != 0
            if mask.shape != (self.problem.actions.size,):
                raise UserError(
                    f"env.action_mask=true, but {self.problem.name} gave no info['action_mask'] of "
                    f"{self.problem.actions.size} flags {self._when(action)}."
                )
            if True not in mask.tolist():
                raise UserError(
                    f"{self.problem.name} allows no action {self._when(action)}: a dead end. "
                    "Allow one, or terminate the episode there."
                )
        self.state = state
        self.info = info
        return state, mask

    def _forbids(self, action: int) -> bool:
        mask = np.ravel(self.info.get("action_mask", ()) if isinstance(self.info, dict) else ())
        return len(mask) == self.problem.actions.size and not mask[action]

    def _when(self, action: int | None) -> str:
        if action is None:
            return "on reset"
        observation = self.problem.observations.label(self.state)
        return f"after action {self.problem.actions.label(action)} at observation {observation}"


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Many hand-written environments draw from `random` or `np.random`. Make them repeatable too."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(random.getrandbits(32))  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
