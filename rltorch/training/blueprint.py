"""An agent that has run its `setup`: what it declared and asked for, before anything takes up memory."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts import Agent, Task, Values
from rltorch.agents.parts.arrays import declaring, give_names
from rltorch.agents.parts.numbers import AsNumbers
from rltorch.agents.parts.schedules import Exploration
from rltorch.config.schema import Config
from rltorch.errors import UserError


class Blueprint:
    def __init__(self, config: Config, task: Task) -> None:
        settings, self.task = config.settings(), task
        # By key: one number, or one for each setting.
        self.numbers = {key: _compact([setting[key] for setting in settings]) for key in settings[0]}
        self.agent: Agent = config.algo.code()
        vars(self.agent).update(self._fields(config), task=task, gamma=self.numbers["gamma"])

        as_numbers = AsNumbers(number for number in self.numbers.values() if number.ndim)
        with declaring() as self.tables:
            with as_numbers:
                self.agent.setup(task.states, task.actions)
            self.own_tables = list(self.tables)
            self.exploration = Exploration(config, task.states, task.actions) if config.explore.name else None
        give_names(self.agent, self.tables)
        give_names(self.exploration or [], self.tables, "explore.")

        # The attributes that differ between settings: fields of the grid, and what setup worked out from them.
        self.varying = {
            name: value for name, value in _flat(vars(self.agent)).items() if id(value) in as_numbers.numbers
        }
        if task.time_limit is not None:
            self.numbers["time_limit"] = _compact(task.time_limit, torch.int32)
        settled = {
            name: value if isinstance(value, tuple | dict) else getattr(self.agent, name)
            for name, value in config.algo.fields.items()
        }
        self.config = replace(config, algo=replace(config.algo, fields=settled))
        if config.num_envs > 1 and not self.agent.shares_tables:
            raise UserError(f"algo={config.algo.name} cannot share its tables between copies. Use num_envs=1.")

    def _fields(self, config: Config) -> dict[str, Any]:
        def value_of(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {name: value_of(f"{key}.{name}", each) for name, each in value.items()}
            return self.numbers.get(key, value)

        return {name: value_of(f"algo.{name}", value) for name, value in config.algo.fields.items()}

    def agent_for(self, numbers: dict[str, Tensor]) -> Agent:
        """The agent with a batch's own values of the varying attributes, which `numbers` holds as `self.NAME`."""
        attributes: dict[str, Any] = {}
        for path in self.varying:
            name, _, item = path.partition(".")
            value = numbers[f"self.{path}"]
            attributes[name] = attributes.get(name, getattr(self.agent, name)) | {item: value} if item else value
        return self.agent.with_numbers(attributes)

    def by_setting(self) -> dict[str, Tensor]:
        """All the numbers that differ between settings."""
        own = {f"self.{path}": value for path, value in self.varying.items()}
        return {key: number for key, number in self.numbers.items() if number.ndim} | own

    def estimates(self) -> list[Values]:
        """The tables that hold a row for each state."""
        return [table for table in self.tables if isinstance(table, Values) and table.shape[:1] == (self.task.states,)]


def _compact(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    """A number that is the same in every setting becomes a constant of the compiled loop."""
    numbers = torch.tensor(values, dtype=dtype)
    return numbers.flatten()[0].clone() if (numbers == numbers.flatten()[0]).all() else numbers


def _flat(attributes: dict[str, Any]) -> dict[str, Any]:
    items = {
        f"{name}.{k}": v for name, value in attributes.items() if isinstance(value, dict) for k, v in value.items()
    }
    return attributes | items
