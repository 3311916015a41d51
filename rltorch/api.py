"""The functions that `import rltorch` offers."""

import copy
import os
import warnings
from collections.abc import Mapping
from typing import Any

from rltorch import envs
from rltorch.config import compose
from rltorch.errors import UserError
from rltorch.exact import Solution, policy_iteration, value_iteration
from rltorch.exact.mdp import MDP
from rltorch.results.result import Result
from rltorch.training import job


def train(*overrides: str, progress: bool = False, **keys: Any) -> Result:
    """Do what the command does. Files are written only if `out` or `resume` is given.

        train(algo="sarsa", env="cliff_walking", lr={"alpha": [0.1, 0.5]}, episodes=500)
        train("algo=sarsa", "lr.alpha=[0.1,0.5]")

    `env` also takes a Gymnasium id, a function that makes an environment, or an `MDP`, and `algo`
    takes a target function.
    """
    given = as_values(overrides, keys)
    if "experiment" in given:
        raise UserError("An experiment is several jobs. Run it with rltorch.experiment(NAME).")
    return job.run(compose.build(given), say=print if progress else lambda _: None, warn=warn, progress=progress)


def make_mdp(env: Any = "taxi", **keys: Any) -> MDP:
    """The model of anything that `train` takes as `env`."""
    return _model(as_values((), {"env": env, **keys}))[0]


def solve(env: Any = "taxi", gamma: float | None = None, method: str = "policy_iteration", **keys: Any) -> Solution:
    """Exact Q*, V* and an optimal policy. `gamma` defaults to the one that training would use."""
    solvers = {solver.__name__: solver for solver in (policy_iteration, value_iteration)}
    if method not in solvers:
        raise UserError(f"method={method} is not valid: it must be {' or '.join(solvers)}.")
    mdp, gammas = _model(as_values((), {"env": env, **keys} | ({} if gamma is None else {"gamma": gamma})))
    if len(gammas) > 1:
        raise UserError("solve takes one gamma. For several, use train(algo='policy_iteration', gamma=[...]).")
    return solvers[method](mdp, gammas[0])


def _model(given: compose.Values) -> tuple[MDP, tuple[float, ...]]:
    config = compose.build(given).config
    problem = envs.load(config.env, config.seed)
    if problem.mdp is None:
        raise UserError(f"{problem.name} has no model to solve: {problem.why}.")
    return problem.mdp, config.gamma


def as_values(overrides: tuple[str, ...], keys: Mapping[str, Any]) -> compose.Values:
    if isinstance(keys.get("env"), Mapping) and not all(isinstance(key, str) for key in keys["env"]):
        raise UserError("env takes a P dict as rltorch.MDP.from_dict(P, start=0).")
    given = compose.as_values(compose.parse(overrides)) | {
        k: v if k.startswith("env.kwargs.") else _builtin(v) for k, v in compose.flatten(keys).items()
    }
    env, algo = given.get("env"), given.get("algo")
    if isinstance(env, MDP):
        given |= {"env": "mdp", "env.mdp": env}
    elif hasattr(env, "unwrapped") and not isinstance(env, type):
        given |= {"env": "gym", "env.id": _copier(env)}
    elif callable(env) or (isinstance(env, str) and ("-" in env or ":" in env or env[:1].isupper())):
        given |= {"env": "gym", "env.id": env}
    if callable(algo) and not isinstance(algo, type):
        given |= {"algo": "custom", "algo.bootstrap": algo}
    return given


def _copier(env: Any) -> Any:
    def make() -> Any:
        return copy.deepcopy(env)

    make.__module__, make.__name__ = type(env.unwrapped).__module__, type(env.unwrapped).__name__
    return make


def _builtin(value: Any) -> Any:
    """Paths, ranges, tuples, arrays and tensors as strings, lists and numbers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return [_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") and not callable(value) else value


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
