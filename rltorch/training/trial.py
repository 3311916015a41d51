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
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.variants import Variants
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.training import estimates, mistakes
from rltorch.training.blueprint import Blueprint
from rltorch.training.driver import Driver
from rltorch.training.loops import SeededEagerLoop

STEPS, TIME_LIMIT = 24, 5
FIRST_VALUES = (0.0, -1e4, 1e4, 1.0, -1.0)  # a run for each. Some code differs only far from 0


def checksum(config: Config, states: int, actions: int) -> str:
    mistakes.check_spelling(config.algo.code)
    # Three digits leave out the rounding that differs between machines.
    changes = _learned(config, states, actions, FIRST_VALUES)[:, :4, :8]
    return hashlib.sha256(" ".join(f"{x + 0.0:.3g}" for x in changes.flatten().tolist()).encode()).hexdigest()[:8]


def mixes_runs(config: Config, states: int, actions: int) -> bool:
    """Whether what one run learns depends on the others' tables. Code that can be fused cannot do that."""
    others = (FIRST_VALUES[0], *(-3 * value for value in FIRST_VALUES[1:]))
    first, again, apart = (
        _learned(config, states, actions, values)[0].nan_to_num() for values in (FIRST_VALUES, FIRST_VALUES, others)
    )
    return torch.equal(first, again) and not torch.equal(first, apart)


def _learned(config: Config, states: int, actions: int, first_values: tuple[float, ...]) -> Tensor:
    """[runs, states, actions]: how far Q has moved. The batch is not as long as a row, so a wrong shape cannot pass."""
    config, model = _toy_config(config, first_values[: 5 if actions == 3 else 3]), _toy_model(states, actions)
    task = Task(
        states, actions, model, False, [0.9] * len(config.q_init), STEPS, 1, False, lambda _: model, lambda _: None
    )
    task.time_limit = TIME_LIMIT
    blueprint, cpu = Blueprint(config, task), torch.device("cpu")
    plain = {name: (x, x._version) for name, x in vars(blueprint.agent).items() if isinstance(x, Tensor)}
    with torch.random.fork_rng(devices=[]), seeded_globals(0), mistakes.explained():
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
    return estimate.q - torch.tensor(config.q_init)[:, None, None]


def _toy_config(config: Config, q_init: tuple[float, ...]) -> Config:
    """The same for every setting, seed and budget."""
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
        q_init=q_init,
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
