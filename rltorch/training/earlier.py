"""What a job takes from elsewhere: a table to start from, or a policy to evaluate."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.config import imports
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Integers, Numbered, Outside, Space
from rltorch.errors import UserError
from rltorch.metrics.grader import Grader
from rltorch.results.result import Result, load

FROM_PYTHON = "from Python: "  # begins what config.yaml holds in place of an array or a Result


@dataclass(frozen=True, eq=False)
class Start:
    """An `init` that config.yaml only names. With no `source`, a checkpoint is about to replace the tables."""

    name: Any
    source: Result | np.ndarray | None = None

    @classmethod
    def of(cls, source: Any) -> "Start":
        if isinstance(source, Result) and source.folder:
            return cls(str(source.folder), source)
        values = _array(source.q[source.best()].nan_to_num() if isinstance(source, Result) else source)
        name = f"{FROM_PYTHON}{'x'.join(map(str, values.shape))}, {hashlib.sha256(values.tobytes()).hexdigest()[:12]}"
        return cls(name, source if isinstance(source, Result) else values)

    def fingerprint(self) -> Any:
        return self.name


def first_values(init: Any, problem: Problem) -> tuple[Tensor, Tensor] | None:
    """Q and V from the best run of a result or its folder, a .npy file, or an array."""
    if init is None:
        return None
    source = init.source if isinstance(init, Start) else _read(init)
    if source is None:
        return torch.zeros(problem.observations.size, problem.actions.size), torch.zeros(problem.observations.size)
    return _learned(source, problem) if isinstance(source, Result) else _given(torch.from_numpy(source), problem)


def _read(init: Any) -> Result | np.ndarray:
    if isinstance(init, list):
        return _array(init)
    if str(init).startswith(FROM_PYTHON):
        raise UserError("This run began with a table from Python, which its folder does not hold. Pass init= again.")
    path = Path(str(init)).expanduser()
    if not path.exists():
        raise UserError(f"init={init} does not exist. It must be a run folder or a .npy file.")
    if path.suffix != ".npy":
        return load(path)
    try:
        return _array(np.load(path))
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"init={init} is not an array of numbers that numpy.save wrote: {error}") from None


def _array(values: Any) -> np.ndarray:
    try:
        return np.asarray(values.numpy(force=True) if isinstance(values, Tensor) else values).astype(np.float32, "C")
    except (ValueError, TypeError):
        raise UserError("init must be a run folder, a Result, a .npy file or an array of numbers.") from None


def _given(q: Tensor, problem: Problem) -> tuple[Tensor, Tensor]:
    """One value for each state stands for all its actions. What an illegal action holds does not matter."""
    states, actions = problem.observations.size, problem.actions.size
    if isinstance(problem.observations, Numbered) and problem.observations.capacity:
        raise UserError("init cannot be an array where observations are numbered as they occur. Give an earlier run.")
    if q.shape not in ((states, actions), (states,)):
        raise UserError(f"init has shape {list(q.shape)}. It must have shape [{states}, {actions}] or [{states}].")
    q = q.view(states, -1).expand(states, actions)
    legal = problem.mdp.legal[:states] if problem.mdp else torch.ones(states, actions, dtype=torch.bool)
    if not q[legal].isfinite().all():
        raise UserError("init must hold finite numbers for all legal actions.")
    best = torch.where(legal, q, -torch.inf).amax(1)
    return q.nan_to_num(0, 0, 0), best.nan_to_num(0, 0, 0)


def _learned(earlier: Result, problem: Problem) -> tuple[Tensor, Tensor]:
    """An observation that the earlier run has no row for starts at 0."""
    if earlier.action_space.size != problem.actions.size:
        raise UserError(
            f"init was learned with {earlier.action_space.size} actions, and {problem.name} has "
            f"{problem.actions.size}. Give this run the same env keys."
        )
    rows, run = _rows(earlier.observation_space, problem), earlier.best()
    q, v = earlier.q[run].float()[rows], earlier.v[run].float()[rows]
    q = torch.where(q.isnan(), v[:, None], q)  # of an agent that learned only V
    q[rows < 0], v[rows < 0] = 0, 0
    return q.nan_to_num(0, 0, 0), v.nan_to_num(0, 0, 0)


def _rows(theirs: Space, problem: Problem) -> Tensor:
    """For each of our states, the earlier row for the same observation, or -1. Bins and numbering may differ."""
    ours = problem.observations
    if isinstance(ours, Numbered) and ours.capacity:
        for row in range(theirs.size):
            ours.index(theirs.value(row))
    elif ours.data() == theirs.data() or (isinstance(ours, Integers) and ours.size == theirs.size):
        return torch.arange(ours.size)
    rows = np.full(ours.size, -1)
    if not isinstance(ours, Integers) or isinstance(theirs, Numbered):  # or else equal numbers mean other things
        for state in range(ours.used):
            with suppress(Outside, TypeError):
                rows[state] = theirs.index(ours.value(state))
    if rows.max() < 0:
        raise UserError(
            f"init was learned on {theirs.size:,} states, which are not the {ours.size:,} of {problem.name}. "
            "Give this run the same env keys."
        )
    return torch.from_numpy(rows)


def policy(source: Any, problem: Problem, grader: Grader) -> Tensor | None:
    """[settings, states] of actions, or None for random play."""
    if source == "random":
        return None
    if source == "optimal":
        return _optimal(problem, grader)
    if isinstance(source, str) and Path(source).exists():
        actions = _of_result(source, load(source), problem)
    elif callable(source) or ":" in source:
        actions = _of_function(source, problem)
    else:
        raise UserError(
            f"algo.policy={source} is not valid: it must be random, optimal, a run folder or module:function."
        )
    return actions.expand(len(grader.settings), -1)


def _optimal(problem: Problem, grader: Grader) -> Tensor:
    if grader.variants is None or len(grader.variants.mdps) > 1 or problem.partial:
        raise UserError(f"algo.policy=optimal needs a model, and just one with no hidden state: {problem.why}.")
    policies = []
    for setting in grader.settings:
        (truth,) = grader.truths[setting["gamma"]]
        if truth.optimum is None:
            raise UserError(f"algo.policy=optimal has no optimum to follow. {truth.refusal}")
        policies.append(truth.optimum.policy[: problem.observations.size])
    return torch.stack(policies)


def _of_result(name: str, earlier: Result, problem: Problem) -> Tensor:
    if earlier.environment != problem.identity:
        raise UserError(f"algo.policy={name} was learned on another environment. Give this run the same env keys.")
    problem.observations.restore(earlier.observation_space.state())
    actions = earlier.actions[earlier.best()]
    return torch.nn.functional.pad(actions, (0, problem.observations.size - len(actions)), value=-1)


def _of_function(source: Any, problem: Problem) -> Tensor:
    """From a function of the raw observation."""
    module, _, name = imports.name_of(source).partition(":")
    function = source if callable(source) else imports.load(module, name, "algo.policy")
    actions = torch.zeros(problem.observations.size, dtype=torch.int32)
    if problem.observations.used < len(actions):
        raise UserError("algo.policy can be a function only where the observations are known before training.")
    for state in problem.mdp.acts[: len(actions)].nonzero()[:, 0].tolist() if problem.mdp else range(len(actions)):
        observation = problem.observations.value(state)
        try:
            actions[state] = problem.actions.index(action := function(observation))
        except Outside as error:
            raise UserError(f"algo.policy gave {action!r} for {observation!r}. It must give {error}.") from None
    return actions
