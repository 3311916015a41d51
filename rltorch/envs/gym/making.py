"""From `env.id` and `env.kwargs` to a function that makes the environment."""

import difflib
import inspect
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from rltorch.config import imports
from rltorch.config.schema import Env
from rltorch.envs.gym.wrapping import layers
from rltorch.errors import UserError

OLD_GYM = (
    "is written for the old gym package. Derive it from gymnasium.Env, use gymnasium.spaces, and return "
    "(observation, info) from reset and (observation, reward, terminated, truncated, info) from step."
)


def arguments(config: Env, seed: int) -> dict[str, Any]:
    """`map_name=None` would draw a new lake for every copy, so draw one for all."""
    kwargs = config.kwargs
    if "FrozenLake" in str(config.id) and kwargs.get("map_name", "") is None and not kwargs.get("desc"):
        return kwargs | {"desc": generate_random_map(seed=seed)}
    return kwargs


def factory(config: Env, seed: int) -> Callable[[], Any]:
    source, kwargs, name = config.id, arguments(config, seed), imports.name_of(config.id)
    if isinstance(source, str) and ":" in source:
        module, _, source = source.partition(":")
        package = imports.load(module, None, "env.id")
        if source.isidentifier() and source not in gymnasium.registry:
            source = imports.load(module, source, "env.id")
        else:
            _register(package, source)
    if callable(source):
        try:
            inspect.signature(source).bind(**kwargs)
        except TypeError as error:
            raise UserError(f"Cannot make {name}: {error}. Set its arguments with +env.kwargs.NAME=VALUE.") from None

    def make() -> Any:
        env = source(**kwargs) if callable(source) else _make_registered(source, kwargs)
        if not isinstance(env, gymnasium.Env):
            raise UserError(_not_an_environment(name, type(env)))
        for layer in layers(env):
            if config.time_limit and isinstance(layer, wrappers.TimeLimit):
                layer._max_episode_steps = config.time_limit
        return env

    return make


def _not_an_environment(name: str, kind: type) -> str:
    if any(base.__module__ == "gym.core" for base in kind.__mro__):
        return f"{name} {OLD_GYM}"
    return f"{name} must give an instance of a subclass of gymnasium.Env, and the class {kind.__name__} is not one."


def _register(package: ModuleType, name: str) -> None:
    """Most packages register their ids on import. Some have a function for it, such as `register("gymnasium")`."""
    for attribute, function in vars(package).copy().items():
        if _is_registered(name):
            return
        own = inspect.isfunction(function) and function.__module__.startswith(package.__name__)
        if own and attribute.startswith("register"):
            parameters = inspect.signature(function).parameters
            if "backend" in parameters:
                function(backend="gymnasium")
            elif all(each.default is not each.empty for each in parameters.values()):
                function()
    if not _is_registered(name):
        close = difflib.get_close_matches(name, gymnasium.registry, 1)
        cure = f"Did you mean {close[0]}?" if close else "Name a module of your own that makes the call which does."
        raise UserError(f"env.id: importing {package.__name__} does not register {name}. {cure}")


def _is_registered(name: str) -> bool:
    """In any version: Gymnasium has its own word for a wrong one."""
    unversioned = re.compile(r"-v\d+$")
    return unversioned.sub("", name) in {unversioned.sub("", known) for known in gymnasium.registry}


def _make_registered(name: str, kwargs: dict[str, Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.Error as error:
        hint = (
            " For an id from another package, write env.id=package:Name-v0."
            if isinstance(error, gymnasium.error.UnregisteredEnv)
            else ""
        )
        raise UserError(f"env.id={name}: {' '.join(str(error).split())}{hint}") from None
    except (TypeError, ValueError, LookupError) as error:
        if "gym.core" in str(error) or "Gym is incompatible" in str(error):
            raise UserError(f"{name} {OLD_GYM}") from None
        builtin = str(getattr(gymnasium.registry.get(name), "entry_point", "")).startswith("gymnasium.")
        if not kwargs or not (builtin or "unexpected keyword" in str(error)):
            raise
        raise UserError(
            f"{name} does not accept env.kwargs={kwargs}: {str(error).split(' was raised')[0][:150]}"
        ) from None
