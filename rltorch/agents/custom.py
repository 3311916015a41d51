from collections.abc import Callable
from typing import Annotated, Any

import torch
from torch import Tensor

from rltorch.agents.parts import Agent, Random, Transition, Values
from rltorch.agents.parts.rules import NextState, Rule, named_numbers
from rltorch.config import checks

A_RULE = checks.a(str | Callable, "a function, as in algo.bootstrap=module.function")


class Custom(Agent):
    """Learn toward the worth that your own function gives the next state."""

    bootstrap: Annotated[Any, A_RULE] = ""  # module.function
    params: Annotated[dict[str, Tensor], named_numbers] = {}  # * +algo.params.NAME=NUMBER  # noqa: RUF012

    calls_users_code = True

    def setup(self, states: int, actions: int) -> None:
        self.Q = Values(states, actions)
        self.rule = Rule(self.bootstrap, actions, self.params)
        self.chooses_first = self.rule.reads_action()
        if self.task.masked and self.rule.heeds_illegal():
            self.task.warnings.append(
                "algo.bootstrap seems to count illegal actions, whose q is -inf. Leave them out with nxt.legal."
            )

    def learn(self, t: Transition, random: Random) -> None:
        q = self.Q[t.next_state]
        worth = self.rule(NextState(q, self.behaviour(t.next_state, q), self.params, lambda: t.next_action))
        self.Q.update((t.state, t.action), t.reward + self.gamma * torch.where(t.terminated, 0.0, worth))
