"""What a job takes from elsewhere: a table to start from, or a policy to evaluate."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.config import imports
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Outside
from rltorch.errors import UserError
from rltorch.metrics.grader import Grader
from rltorch.results.result import Result, load


def first_values(init: Any, problem: Problem) -> tuple[Tensor, Tensor] | None:
    """Q and V from a run folder's best run, a .npy file, or an array."""
    if init is None:
        return None
    shape = (problem.observations.size, problem.actions.size)
    if isinstance(init, str) and not init.endswith(".npy"):
        earlier = load(init)
        problem.observations.restore(earlier.observation_space.state())
        run, unseen = earlier.best(), max(0, shape[0] - earlier.q.shape[2]) if problem.observations.state() else 0
        q = torch.nn.functional.pad(earlier.q[run].float().nan_to_num(0, 0, 0), (0, 0, 0, unseen))
        v = torch.nn.functional.pad(earlier.v[run].float().nan_to_num(0, 0, 0), (0, unseen))
    else:
        try:
            q = torch.tensor(np.load(Path(init).expanduser()) if isinstance(init, str) else init, dtype=torch.float32)
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"init must be a run folder, a .npy file or an array of numbers: {error}.") from None
        v = q.amax(-1) if q.ndim else q
    if q.shape != shape or not q.isfinite().all():
        raise UserError(f"init has shape {list(q.shape)}. It must be finite numbers of shape {list(shape)}.")
    return q, v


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
