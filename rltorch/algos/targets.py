"""What each TD method takes the next state to be worth.

Every one of them then moves Q(s, a) toward `reward + gamma * that`. They differ only here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from rltorch.algos.explore import Behaviour, choose, is_best
from rltorch.errors import UserError
from rltorch.fuse.rng import Draws, Purpose


def q_learning(nxt: "NextState") -> Tensor:
    """Value of the best next action (Watkins, 1989)."""
    return nxt.q.amax(-1)


def sarsa(nxt: "NextState") -> Tensor:
    """Value of the action that will really be taken (Rummery and Niranjan, 1994)."""
    return pick(nxt.q, nxt.action)


def expected_sarsa(nxt: "NextState") -> Tensor:
    """Value under the behaviour policy: the sum of pi(a|s') Q(s', a) (van Seijen et al., 2009)."""
    return nxt.behaviour.expected_value()


def double_q(nxt: "NextState") -> Tensor:
    """The other table's value of the action that the updated table likes best (van Hasselt, 2010)."""
    return pick(nxt.other, nxt.argmax(nxt.updated))


Target = Callable[["NextState"], Tensor]
TARGETS: dict[str, Target] = {f.__name__: f for f in (q_learning, sarsa, expected_sarsa, double_q)}


def pick(values: Tensor, action: Tensor) -> Tensor:
    """`values[i, action[i]]` for each i."""
    return values.gather(1, action.long()[:, None])[:, 0]


class Params(dict[str, Tensor]):
    """Each of `algo.params`, by item or by attribute."""

    def __missing__(self, name: str) -> Tensor:
        raise UserError(f"The rule reads params.{name}, which is not set. Add +algo.params.{name}=NUMBER.")

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


@dataclass
class NextState:
    """A batch of next states, as a target sees them."""

    q: Tensor  # [batch, actions]: action values, -inf where illegal
    updated: Tensor  # the same from the table being updated, and from the other one.
    other: Tensor  # With one table, both are `q`.
    params: Params
    behaviour: Behaviour
    draws: Draws

    @cached_property
    def legal(self) -> Tensor:
        """[batch, actions]"""
        return self.q > -math.inf

    @cached_property
    def probs(self) -> Tensor:
        """[batch, actions]: the behaviour policy."""
        return self.behaviour.probs()

    @cached_property
    def action(self) -> Tensor:
        """[batch]: a draw from `probs`. If a target looks at it, the agent goes on to take it."""
        return self.behaviour.sample(self.draws.bits(Purpose.ACTION)).long()

    @property
    def committed(self) -> bool:
        return "action" in vars(self)

    def argmax(self, values: Tensor) -> Tensor:
        """[batch]: a best action, with ties broken at random."""
        return choose(is_best(values), self.draws.bits(Purpose.RULE).again())
