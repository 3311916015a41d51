"""A learned policy as plain data: it acts on raw observations, pickles, and exports itself."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rltorch.envs import spaces
from rltorch.envs.spaces import Outside, Space
from rltorch.errors import UserError
from rltorch.results import storage

EXPORT = '''"""A policy that rltorch learned. It needs only NumPy.

    from {module} import policy

    action = policy(observation)  # or policy(observation, info), where info["action_mask"] matters

Its spaces, with the range and number of any bins, and its table are at the end of this file.
"""

from math import inf, nan

UserError = ValueError

{spaces}

{lookup}

policy = Lookup(
    observation_space=from_data({observation_space!r}),
    action_space=from_data({action_space!r}),
    actions=np.array({actions!r}),
    q={q},
)
'''


@dataclass(frozen=True, eq=False, repr=False)
class Lookup:
    """A function from a raw observation to an action.

    Where masks are not a function of the observation, pass the environment's `info` too.
    """

    observation_space: Space
    action_space: Space
    actions: np.ndarray  # [states]
    q: np.ndarray | None  # [states, actions], where the environment reports masks

    def __call__(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        try:
            state = self.observation_space.index(observation)
        except Outside as error:
            raise UserError(
                f"{observation!r} is not an observation of this environment, which needs {error}."
            ) from None
        if not info or self.q is None:
            return self.action_space.value(int(self.actions[state]))
        allowed = np.flatnonzero(info["action_mask"])
        best = allowed[self.q[state, allowed].argmax()] if len(allowed) else 0
        return self.action_space.value(int(best))


class Policy(Lookup):
    """What `Result.policy` returns."""

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write a Python file whose `policy` acts as this one does, by the same code, with NumPy alone."""
        path = Path(path).expanduser()
        if path.suffix != ".py":
            raise UserError(f"A policy is exported as a Python file, and {path} does not end in .py.")
        _, _, code = inspect.getsource(spaces).split('"""', 2)
        text = EXPORT.format(
            module=path.stem if path.stem.isidentifier() else "policy",
            spaces=code.replace("from rltorch.errors import UserError\n\n", "").lstrip(),
            lookup=inspect.getsource(Lookup),
            observation_space=self.observation_space.data(),
            action_space=self.action_space.data(),
            actions=self.actions.tolist(),
            q=None if self.q is None else f"np.array({self.q.tolist()!r})",
        )
        with storage.writing(path, text=True) as file:
            file.write(text)
        return path

    def __repr__(self) -> str:
        return f"Policy({len(self.actions):,} states, {self.action_space.size:,} actions)"
