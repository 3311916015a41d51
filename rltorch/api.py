"""The functions that `import rltorch` offers."""

import os
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rltorch import envs, exact
from rltorch.config import compose, overrides, paths, schema, stored
from rltorch.config.overrides import Values
from rltorch.envs.gym.copying import duplicate
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.results import result as results
from rltorch.results.result import Result
from rltorch.training import earlier, job
from rltorch.training import folder as folders

CONFIGS: dict[int, schema.Config] = {}  # by the id of a result that this process made


def train(*words: str, progress: bool = False, **keys: Any) -> Result:
    """Do what the command does. A run folder is made only if `out` or `resume` is given.

        train(algo="sarsa", env="cliff_walking", lr={"alpha": [0.1, 0.5]}, episodes=500)
        train("algo=sarsa", "lr.alpha=[0.1,0.5]")

    `env` also takes a Gymnasium id, an environment, an `MDP`, or a function that makes either. `algo` takes an
    `Agent` class or a target function. If the job is stopped, `load()` gives what it had learned.
    """
    given = as_values(words, keys)
    if "experiment" in given:
        raise UserError("An experiment is several jobs. Run it with rltorch.experiment(NAME).")
    launch = compose.build(given)
    result = job.run(launch, say=print if progress else lambda _: None, warn=warn, progress=progress)
    return remember(result, launch.config)


def remember(result: Result, config: schema.Config) -> Result:
    """Keep its config while the result lives. That may hold Python objects, which the result only names."""
    CONFIGS[id(result)] = config
    weakref.finalize(result, CONFIGS.pop, id(result), None)
    return result


def load(folder: str | os.PathLike[str] | None = None, verify: bool = True, **keys: Any) -> Result:
    """A run folder's result, or a saved one. With no folder, that of the last job that was stopped.

    A folder that has only a checkpoint is rebuilt as `resume` would, and takes the same `keys`.
    """
    if folder is None and job.last_stopped:
        return job.last_stopped
    path = folders.last_spare() if folder is None else Path(folder).expanduser()
    resumable = (path / paths.RUN).is_file() and (path / folders.CHECKPOINT).is_file()
    if resumable and not (path / folders.RESULT).exists():
        return job.recover(compose.build(as_values((), keys | {"resume": path})))
    result = results.load(path, verify)
    if not (path / paths.RUN).is_file() or stored.has_budget_of(path, result.config):
        return result
    if resumable and folders.is_ahead(path, result):
        return job.recover(compose.build(as_values((), keys | {"resume": path})))
    return replace(result, finished=False)


def make_mdp(env: Any = "taxi", **keys: Any) -> MDP:
    """The model of anything that `train` takes as `env`."""
    if "gamma" in keys:
        raise UserError("gamma has no effect on a model. Give it to solve or train.")
    return _model(as_values((), {"env": env, **keys}))[0]


def solve(
    env: Any = "taxi", gamma: float | None = None, method: str | None = None, horizon: int | None = None, **keys: Any
) -> exact.Solution | exact.AverageSolution:
    """Exact Q*, V* and an optimal policy. `gamma` defaults to the one that training would use.

    The method is policy_iteration, or backward_induction for a `horizon`, or if at gamma 1 only the time limit
    keeps the values finite. The others are value_iteration and average_reward.
    """
    if method not in (None, *schema.SOLVERS):
        raise UserError(f"method={method} is not valid: it must be one of {', '.join(schema.SOLVERS)}.")
    if horizon is not None and method not in (None, "backward_induction"):
        raise UserError(f"horizon has no effect with method={method}. It needs method=backward_induction.")
    if gamma is not None and method == "average_reward":
        raise UserError("gamma has no effect with method=average_reward, which does not discount.")
    mdp, config = _model(as_values((), {"env": env, **keys} | ({} if gamma is None else {"gamma": gamma})))
    if len(config.gamma) > 1:
        raise UserError("solve takes one gamma. For several, use train(algo='policy_iteration', gamma=[...]).")
    gamma, limit = config.gamma[0], config.env.time_limit or mdp.time_limit

    if method == "average_reward":
        return exact.average_reward(mdp)
    if horizon is not None or method == "backward_induction":
        horizon = limit if horizon is None else horizon
        if horizon is None:
            raise UserError("backward_induction needs a horizon, since this environment has no time limit.")
        return exact.backward_induction(mdp, horizon, gamma)
    try:
        return (exact.value_iteration if method == "value_iteration" else exact.policy_iteration)(mdp, gamma)
    except exact.Unbounded:
        if method or not limit:
            raise
        return exact.backward_induction(mdp, limit, gamma)


def _model(given: Values) -> tuple[MDP, schema.Config]:
    for key in given:
        if schema.schema_key(key).partition(".")[0] not in ("env", "gamma", "seed"):
            raise UserError(f"{key} has no effect on a model or its solution. Give only the environment's keys.")
    seed = given.pop("seed", 0)  # which draws a random map
    config = compose.build(given | {"algo": schema.SOLVERS[0]}).config
    problem = envs.load(config.env, seed)
    if problem.mdp is None:
        raise UserError(f"{problem.name} has no model to solve: {problem.why}.")
    return problem.mdp, config


def as_values(words: tuple[str, ...], keys: Mapping[str, Any]) -> Values:
    if isinstance(keys.get("env"), Mapping) and not all(isinstance(key, str) for key in keys["env"]):
        raise UserError("env takes a P dict as rltorch.MDP.from_dict(P, start=0).")
    given = overrides.as_values(overrides.parse(words)) | {
        key: _as_value(key, value) for key, value in overrides.flatten(keys).items()
    }
    env, algo = given.get("env"), given.get("algo")
    if isinstance(env, MDP):
        given |= {"env": "mdp", "env.mdp": env}
    elif hasattr(env, "unwrapped") and not isinstance(env, type):
        given |= {"env": "gym", "env.id": _copier(env)}
    elif isinstance(env, str) and ":" not in env and ("-" in env or env[:1].isupper()):
        given |= {"env": "gym", "env.id": env}
    if callable(algo) and not isinstance(algo, type):
        given |= {"algo": "custom", "algo.bootstrap": algo}
    return given


def _as_value(key: str, value: Any) -> Any:
    if key == "init" and not isinstance(value, str | os.PathLike | None):
        return earlier.Start.of(value)
    return value if key.startswith("env.kwargs.") else _builtin(value)


def _copier(env: Any) -> Any:
    def make() -> Any:
        return duplicate(env)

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
