"""A few eager steps of a user's agent on a fixed toy problem.

They show its mistakes before training does, and their outcome tells it apart from an edited version of itself.
"""

import hashlib
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts import Task
from rltorch.agents.parts.arrays import Job
from rltorch.config import plugins
from rltorch.config.schema import Config, Explore, Lr
from rltorch.envs.finite.table_env import TableEnv
from rltorch.envs.variants import Variants
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.training import estimates
from rltorch.training.blueprint import Blueprint
from rltorch.training.driver import Driver
from rltorch.training.loops import SeededEagerLoop

STEPS, TIME_LIMIT = 24, 5
FIRST_VALUES = (0.0, -1e4, 1e4, 1.0, -1.0)  # a run for each. Some code differs only far from 0


def checksum(config: Config, states: int, actions: int) -> str:
    config, model = _toy_config(config, actions), _toy_model(states, actions)
    task = Task(
        states, actions, model, False, [0.9] * len(config.q_init), STEPS, 1, False, lambda _: model, lambda _: None
    )
    task.time_limit = TIME_LIMIT
    blueprint, cpu = Blueprint(config, task), torch.device("cpu")
    plain = {name: (x, x._version) for name, x in vars(blueprint.agent).items() if isinstance(x, Tensor)}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        driver = Driver(blueprint, TableEnv(Variants([model]), states, cpu), Job(config, states, actions, cpu), {})
        SeededEagerLoop(driver, None).advance(STEPS)
        estimate = estimates.estimate(driver, slice(0, driver.runs), model.legal, model, 0.9)
    for name, (tensor, version) in plain.items():
        if tensor._version != version:
            raise UserError(
                f"{config.algo.name} writes to the tensor self.{name}, which all runs would share. "
                "Declare it as an rltorch.Array."
            )
    # Three digits leave out the rounding that differs between machines.
    changes = estimate.q[:, :4, :8] - torch.tensor(config.q_init)[:, None, None]
    return hashlib.sha256(" ".join(f"{x + 0.0:.3g}" for x in changes.flatten().tolist()).encode()).hexdigest()[:8]


def _toy_config(config: Config, actions: int) -> Config:
    """The same for every setting, seed and budget. The batch is not as long as a row, so a wrong shape cannot pass."""
    declared = plugins.fields(config.algo.code)

    def fixed(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return dict.fromkeys(value, (0.7,))
        return (float(declared[name].default or 0.7),) if isinstance(value, tuple) else value

    fields = {name: fixed(name, value) for name, value in config.algo.fields.items()}
    return replace(
        config,
        algo=replace(config.algo, fields=fields, checksum="trial"),
        explore=Explore("epsilon_greedy", epsilon=(0.5,), decay="none") if config.explore.name else config.explore,
        lr=Lr("constant", alpha=(0.5,)),
        gamma=(0.9,),
        q_init=FIRST_VALUES[: 5 if actions == 3 else 3],
        q_spread=None,
        seeds=1,
        seed=0,
        first_run=0,
        num_envs=1,
        steps=STEPS,
        episodes=None,
    )


def _toy_model(states: int, actions: int) -> MDP:
    """Four states at most, with rewards of both signs, and now and then an end."""
    used = min(states, 4)
    pair = torch.arange(used * actions).repeat(2)
    state, action, ends = pair // actions, pair % actions, torch.arange(len(pair)) >= used * actions
    probability = torch.where(ends, 0.125, 0.875)
    return MDP(
        state, action, (state + action + 1) % used, probability, pair % 7 - 3, ends, states=states, actions=actions
    )
